"""Sparse and simple principal components against R's packages and brute force."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, lars_path_gram
from sklearn.pipeline import make_pipeline

import lacunar as lc
from lacunar.analysis.pca import simple_weights
from lacunar.compute.linalg.lasso import solve_lasso

METHODS = ["pmd", "scotlass", "elastic-net"]
SEEDS = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def pitprops(reference):
    given = reference("spca_pitprops")["input"]
    return pd.DataFrame(given["G"], given["columns"], given["columns"])


def assert_same_axes(found, expected, atol):
    found, expected = np.asarray(found), np.asarray(expected)
    np.testing.assert_allclose(found * np.sign(np.sum(found * expected, 0)), expected, atol=atol)


def measurements(n_rows=80, n_columns=12, seed=0):
    random = np.random.default_rng(seed)
    mixing = random.normal(size=(3, n_columns)) * (random.random((3, n_columns)) < 0.5)
    return 5 + random.normal(size=(n_rows, 3)) @ mixing + random.normal(0, 0.5, (n_rows, n_columns))


@pytest.mark.parametrize(("case", "name"), [(1, "penalty"), (3, "n_nonzero")])
def test_elastic_net_matches_r(reference, pitprops, case, name):
    expected = reference("spca_pitprops")["cases"][case]
    pca = lc.SparsePCA(method="elastic-net", n_components=6, **{name: expected["para"]})

    pca.fit_covariance(pitprops)

    assert_same_axes(pca.loadings_, expected["loadings"], 1e-6)
    np.testing.assert_allclose(pca.adjusted_variance_, expected["adjusted_variance"], atol=1e-7)
    assert f"{pca.adjusted_variance_.sum():.1%}" == "75.8%"
    assert list(pca.loadings_.index) == list(pitprops)


@pytest.mark.parametrize("case", range(6))
def test_pmd_matches_pma(reference, case):
    table, expected = (part := reference("spc_mtcars"))["input"]["X"], part["cases"][case]
    # Later axes match where PMA deflates as we do, and its one start finds the best optimum.
    n = 3 if expected["orth"] and expected["sumabsv"] > 1.5 else 1

    pca = lc.SparsePCA(n_components=3, bound=expected["sumabsv"]).fit(np.array(table))

    assert_same_axes(pca.loadings_.iloc[:, :n], np.array(expected["v"])[:, :n], 1e-6)
    np.testing.assert_allclose(pca.singular_values_[:n] * np.sqrt(31), expected["d"][:n])


@pytest.mark.parametrize(
    ("bound", "share"), [(2.25, 26.80), (2, 23.21), (1.75, 19.65), (1.5, 16.2)]
)
def test_scotlass_keeps_its_bound_and_is_orthogonal(pitprops, bound, share):
    pca = lc.SparsePCA(method="scotlass", n_components=4, bound=bound).fit_covariance(pitprops)

    loadings = pca.loadings_.to_numpy()

    assert 100 * pca.explained_variance_[0] == pytest.approx(share, abs=0.005)
    np.testing.assert_allclose(loadings.T @ loadings, np.eye(4), atol=1e-9)
    assert np.abs(loadings).sum(axis=0).max() <= bound + 1e-9


@pytest.mark.parametrize("count", [2, 4, 7])
def test_a_count_finds_the_best_subset(pitprops, count):
    matrix = pitprops.to_numpy()
    best = max(np.linalg.eigvalsh(matrix[np.ix_(s, s)])[-1] for s in combinations(range(13), count))

    pca = lc.SparsePCA(n_components=1, n_nonzero=count).fit_covariance(matrix)

    assert pca.adjusted_variance_[0] == pytest.approx(best / 13)


@given(SEEDS, st.integers(1, 12), st.floats(0.01, 1.1))
def test_the_lasso_matches_scikit_learns_path(seed, n, share):
    random = np.random.default_rng(seed)
    design = random.normal(size=(n + 2, n)) + random.normal(size=(n + 2, 1))
    gram, target = design.T @ design, design.T @ random.normal(size=n + 2)
    level = share * np.abs(target).max()
    path = lars_path_gram(target, gram, n_samples=1, alpha_min=level, method="lasso")[2]

    cold, _ = solve_lasso(gram, target, level, n, np.zeros(n))
    guessed = [solve_lasso(gram, target, level, n, guess)[0] for guess in (cold, np.ones(n))]

    np.testing.assert_allclose([cold, *guessed], [path[:, -1]] * 3, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_with_no_limit_it_is_pca(method):
    table = measurements()
    values, vectors = np.linalg.eigh(np.cov(table.T))

    pca = lc.SparsePCA(method=method, n_components=3, n_nonzero=12).fit(table)

    assert_same_axes(pca.loadings_, vectors[:, :-4:-1], 1e-6)
    np.testing.assert_allclose(pca.adjusted_variance_, values[:-4:-1] / values.sum())
    assert pca.optimality_ == pytest.approx(1)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_sparse_table_gives_what_its_covariance_does(method, scale):
    random = np.random.default_rng(0)
    topics = random.gamma(0.1, 3, (700, 3)) @ (random.random((3, 350)) ** 25 * [[3], [2], [1]])
    table = sp.csr_array(random.poisson(0.02 + topics) * 0.5)
    model = lc.SparsePCA(method=method, n_nonzero=[8, 5], scale=scale)
    dense = table.toarray()

    pca, twin = model.clone().fit(table), model.fit_covariance(np.cov(dense.T))

    assert list(pca.n_nonzero_) == [8, 5]
    np.testing.assert_allclose(pca.loadings_, twin.loadings_, atol=1e-6)
    scores = (dense - dense.mean(0)) / (dense.std(0, ddof=1) if scale else 1) @ pca.loadings_
    np.testing.assert_allclose(pca.scores_, scores, atol=1e-9)
    np.testing.assert_allclose(pca.transform(table[:9]), scores[:9], atol=1e-9)
    np.testing.assert_allclose(pca.correlations_, np.corrcoef(scores.T), atol=1e-9)


def test_a_penalty_on_a_wide_table_gives_what_its_covariance_does():
    table = measurements(60, 400)
    covariance = np.cov(table.T)

    loadings = lc.SparsePCA(penalty=60, ridge=100).fit(table).loadings_
    twin = lc.SparsePCA(penalty=60, ridge=100).fit_covariance(covariance).loadings_

    assert 5 < np.count_nonzero(loadings) < 300
    np.testing.assert_allclose(loadings, twin, atol=1e-6)


def test_a_large_sparse_table_is_never_made_dense():
    table = sp.random_array((100_000, 50_000), density=4e-5, rng=0).tolil()
    table[:300, :4] = 1

    pca = lc.SparsePCA(n_components=1, n_nonzero=4).fit(table.tocsr())

    assert list(np.flatnonzero(pca.loadings_)) == [0, 1, 2, 3]


@pytest.mark.parametrize("criterion", [None, "bic"])
@pytest.mark.parametrize("method", METHODS)
def test_a_criterion_finds_planted_groups(method, criterion):
    random = np.random.default_rng(0)
    table = random.normal(size=(300, 30))
    table[:, :5] += 3 * random.normal(size=(300, 1))
    table[:, 5:8] += 3 * random.normal(size=(300, 1))

    pca = lc.SparsePCA(method=method, criterion=criterion).fit(table)

    assert [list(np.flatnonzero(axis)) for axis in pca.loadings_.T.to_numpy()] == [
        [0, 1, 2, 3, 4],
        [5, 6, 7],
    ]
    assert list(pca.tuning_.query("chosen").n_nonzero) == [5, 3]


def test_nearly_identical_components_are_not_counted_twice():
    random = np.random.default_rng(0)
    table = random.normal(size=(200, 1)) + random.normal(0, 0.01, (200, 4))

    pca = lc.SparsePCA(method="scotlass", n_nonzero=2).fit(table)

    assert pca.correlations_.iloc[0, 1] > 0.99
    np.testing.assert_allclose(pca.explained_variance_, 0.5, atol=0.01)
    assert pca.adjusted_variance_.sum() == pytest.approx(0.5, abs=0.01)


def test_it_transforms_by_label_saves_and_joins_a_pipeline(tmp_path):
    frame = pd.DataFrame(measurements(), columns=list("abcdefghijkl"))
    pca = lc.SparsePCA(n_nonzero=3, scale=True).fit(frame)
    pca.save(tmp_path / "pca")

    pd.testing.assert_frame_equal(
        lc.load(tmp_path / "pca").transform(frame.iloc[:, ::-1]), pca.scores_
    )
    assert make_pipeline(pca, LinearRegression()).fit(frame, pca.scores_.axis_1).score(
        frame, pca.scores_.axis_1
    ) == pytest.approx(1)
    with pytest.raises(lc.TableError, match="The new rows lack"):
        pca.transform(frame.drop(columns=pca.loadings_.axis_1.idxmax()))


def test_bad_input_is_named(pitprops):
    holed, lopsided = measurements(), pitprops.copy()
    holed[3, 4], lopsided.iloc[0, 1] = np.nan, 0

    for options, message in (
        ({"bound": 2, "n_nonzero": 3}, "one of bound and n_nonzero"),
        ({"method": "pmd", "penalty": 1}, "takes a bound"),
        ({"n_nonzero": [1, 2, 3]}, "3 values"),
        ({"penalty": 100}, "leaves no loading"),
        ({"criterion": "bic"}, "n_observations"),
    ):
        with pytest.raises(lc.ParameterError, match=message):
            lc.SparsePCA(**options).fit_covariance(pitprops)
    for matrix, message in (
        (lopsided, "not symmetric: it differs for 'topdiam', 'length'"),
        (pitprops.iloc[:5].to_numpy(), "square"),
        ([[1, 2], [2, 1]], "no covariance matrix"),
    ):
        with pytest.raises(lc.TableError, match=message):
            lc.SparsePCA().fit_covariance(matrix)
    with pytest.raises(lc.TableError, match="1 empty cell, the first in row 3, column 4"):
        lc.SparsePCA().fit(holed)
    with pytest.raises(lc.TableError, match="No column varies"):
        lc.SparsePCA().fit(np.full((5, 3), 0.1))
    with pytest.raises(lc.TableError, match="no rows"):
        lc.SparsePCA().fit_covariance(pitprops).transform(pitprops)
    with pytest.warns(lc.DataWarning, match="left nothing of 1 component"):
        assert lc.SparsePCA(penalty=[0.1, 50]).fit_covariance(pitprops).n_components_ == 1


@pytest.mark.filterwarnings("ignore::lacunar.runtime.errors.LacunarWarning")
@settings(max_examples=24)
@given(
    SEEDS,
    st.integers(2, 7),
    st.integers(2, 7),
    st.sampled_from([*METHODS, "hausman", "vines", "blocks"]),
)
def test_any_small_table_keeps_no_more_than_pca(seed, n_rows, n_columns, method):
    table = np.random.default_rng(seed).integers(0, 3, (n_rows, n_columns)) * 0.5
    table[:2, 0] = 0, 1
    cls = lc.SparsePCA if method in METHODS else lc.SimpleComponents

    model = cls(method=method, n_components=3).fit(table)

    np.testing.assert_allclose(np.linalg.norm(model.loadings_, axis=0), 1)
    assert 0 < model.optimality_ <= 1 + 1e-9
    assert not model.loadings_[np.ptp(table, axis=0) == 0].to_numpy().any()


@pytest.mark.parametrize(("case", "n_blocks"), [(0, None), (1, 3)])
def test_blocks_match_r(reference, pitprops, case, n_blocks):
    expected = reference("simple_pitprops")["cases"][case]

    model = lc.SimpleComponents(method="blocks", n_components=6, n_blocks=n_blocks)
    model.fit_covariance(pitprops)

    assert_same_axes(model.weights_, expected["integer_loadings"], 0)
    assert model.n_blocks_ == expected["n_blocks"]
    np.testing.assert_allclose(model.explained_variance_, expected["variance_proportion"])
    assert model.adjusted_variance_.sum() == pytest.approx(expected["corrected_total"])
    assert model.optimality_ == pytest.approx(expected["optimality"])
    assert "heuristic" in model.summary()


def test_hausman_on_pitprops(pitprops):
    model = lc.SimpleComponents(n_components=1).fit_covariance(pitprops)

    names = ["topdiam", "length", "ringtop", "ringbut", "bowmax", "bowdist", "whorls"]
    assert model.weights_.axis_1.to_dict() == {name: int(name in names) for name in pitprops}
    assert model.adjusted_variance_[0] == pytest.approx(0.3016, abs=5e-5)
    assert model.is_exact_
    assert "heuristic" not in model.summary()


@given(SEEDS, st.integers(2, 7))
def test_hausman_is_exact_on_few_columns(seed, n):
    table = measurements(30, n, seed)
    vectors = np.array([w for w in product((-1, 0, 1), repeat=n) if any(w)]).T
    scores = (
        (table - table.mean(0)) / table.std(0, ddof=1) @ (vectors / np.linalg.norm(vectors, axis=0))
    )
    first = scores[:, [scores.var(0).argmax()]]
    rest = scores - first @ np.linalg.lstsq(first, scores)[0]

    model = lc.SimpleComponents().fit(table)

    expected = [part.var(0, ddof=1).max() / n for part in (scores, rest)]
    np.testing.assert_allclose(model.adjusted_variance_, expected)


def test_hausmans_heuristic_comes_close_to_the_exact_search(monkeypatch):
    tables = [measurements(50, 12, seed) for seed in range(10)]
    exact = [lc.SimpleComponents(n_components=1).fit(table) for table in tables]
    monkeypatch.setattr(simple_weights, "EXACT_COLUMNS", 5)

    for table, best in zip(tables, exact, strict=True):
        model = lc.SimpleComponents(n_components=1).fit(table)

        assert model.optimality_ > 0.99 * best.optimality_
        assert not model.is_exact_


@pytest.mark.parametrize("complexity", [0, 2])
def test_vines_weights_are_whole_and_orthogonal(pitprops, complexity):
    model = lc.SimpleComponents(method="vines", n_components=13, complexity=complexity)

    weights = model.fit_covariance(pitprops).weights_.to_numpy()

    assert np.count_nonzero(weights.T @ weights) == 13
    assert np.abs(weights).max() <= 1000
    assert model.explained_variance_.sum() == pytest.approx(1)
    if not complexity:
        np.testing.assert_allclose(
            model.explained_variance_[:3], [0.2792, 0.1728, 0.1452], atol=5e-5
        )


def test_opposed_columns_do_not_cancel_in_one_block():
    model = lc.SimpleComponents(method="blocks", n_components=1).fit([[0.0, 1.0], [1.0, 0.0]])

    assert model.adjusted_variance_[0] == pytest.approx(0.5)

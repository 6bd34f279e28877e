"""NMF against its formulas, SciPy and scikit-learn."""

import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import holed_matrices
from scipy.optimize import nnls
from scipy.special import kl_div
from sklearn import decomposition

import lacunar as lc
from lacunar.models.nmf.presets import PRESETS

SOLVERS, LOSSES = ["cd", "mu", "als", "pg"], ["frobenius", "kl"]


def parts(n_rows=40, n_columns=30, rank=4, seed=0):
    random = np.random.default_rng(seed)
    return [random.gamma(0.5, 2, (length, rank)) for length in (n_rows, n_columns)]


def counts(n_rows=40, n_columns=30, rank=4, seed=0, level=0.5):
    w, h = parts(n_rows, n_columns, rank, seed)
    return np.random.default_rng(seed).poisson(level * w @ h.T).astype(float)


def start_for(matrix, rank=4):
    random = np.random.default_rng(7)
    return [random.uniform(0.1, 1, (length, rank)) for length in matrix.shape]


def with_holes(matrix, share=0.3, seed=1):
    return np.where(np.random.default_rng(seed).random(matrix.shape) < share, np.nan, matrix)


def loss_of(loss, x, y, weights=1.0):
    return np.nansum(weights * (kl_div(x, y) if loss == "kl" else (x - y) ** 2 / 2))


def product(model):
    return model.row_factors_.astype(float) @ model.column_factors_.T


def weighing(form, matrix):
    """Return a table in one of the forms that have code of their own, and its weights."""
    random = np.random.default_rng(2)
    if form == "holes":
        return with_holes(matrix), None, 1.0
    if form == "weights":
        weights = random.uniform(0, 3, matrix.shape)
        return matrix, weights, weights
    if form == "some weights":
        listed = sp.random_array(matrix.shape, density=0.2, rng=random) * 3
        return matrix, listed, np.where(listed.toarray() > 0, listed.toarray(), 1)
    return matrix, None, 1.0


@pytest.mark.parametrize("form", ["sparse", "dense", "holes", "weights", "some weights"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_descends_to_a_stationary_point(solver, loss, form):
    x, given_weights, weights = weighing(form, counts(90, 70) if form == "dense" else counts())
    penalties = {"row_l1": 0.2, "row_l2": 0.3, "column_l1": 0.1, "column_l2": 0.5}

    def fitted(**options):
        model = lc.NMF(n_components=4, loss=loss, solver=solver, **penalties, **options)
        model.fit(x, weights=given_weights, start=start_for(x))
        w, h = model.row_factors_, model.column_factors_
        own = 0.2 * w.sum() + 0.15 * np.sum(w**2) + 0.1 * h.sum() + 0.25 * np.sum(h**2)
        assert model.objective_ == pytest.approx(loss_of(loss, x, w @ h.T, weights) + own)
        return model

    values = [fitted(max_iter=n, tol=0).objective_ for n in (1, 2, 3, 5, 10, 30)]
    model = fitted(tol=1e-10, max_iter=20_000)

    assert all(before > after for before, after in pairwise([*values, model.objective_]))
    w, h, y = model.row_factors_, model.column_factors_, product(model)
    slopes = np.nan_to_num(weights * (1 - x / (y + 1e-300) if loss == "kl" else y - x))
    for own, gradient in (w, slopes @ h + 0.2 + 0.3 * w), (h, slopes.T @ w + 0.1 + 0.5 * h):
        assert own.min() == 0
        assert np.abs(np.minimum(own, gradient)).max() < (0.2 if solver == "mu" else 0.05)


@pytest.mark.parametrize("shape", [(40, 30), (500, 400)], ids=["small", "float32"])
@pytest.mark.parametrize("level", [0.05, 2.0], ids=["sparse", "dense"])
@pytest.mark.parametrize(("solver", "loss"), [("cd", LOSSES[0]), ("mu", LOSSES[0]), ("mu", "kl")])
def test_reaches_scikit_learns_objective_from_the_same_start(solver, loss, level, shape):
    x = counts(*shape, level=level)
    w, h = start_for(x, 6)
    options = {"n_components": 6, "solver": solver, "max_iter": 25, "tol": 0}
    beta = "kullback-leibler" if loss == "kl" else loss
    peer = decomposition.NMF(init="custom", beta_loss=beta, **options)
    with warnings.catch_warnings(action="ignore"):
        theirs = peer.fit_transform(x, W=w.copy(), H=h.T.copy()) @ peer.components_

    ours = product(lc.NMF(loss=loss, **options).fit(x, start=(w, h.T)))

    assert 0.95 < loss_of(loss, x, ours) / loss_of(loss, x, theirs) <= 1


def objective_of_preset(name, x, model, weights, groups):
    w, h = model.row_factors_, model.column_factors_
    plain = loss_of("frobenius", x, w @ h.T)
    match name:
        case "brunet" | "KL":
            return loss_of("kl", x, w @ h.T)
        case "ls-nmf":
            return loss_of("frobenius", x, w @ h.T, weights)
        case "offset":
            return loss_of("frobenius", x, w[:, :4] @ h[:, :4].T + w[:, [4]])
        case "pe-nmf":
            return plain + 0.1 / 2 * (np.sum(w.T @ w) - np.sum(w**2)) + 0.1 * h.sum()
        case "snmf/r":
            return plain + np.sum(w**2) / 2 + 0.01 / 2 * np.sum(h.sum(axis=1) ** 2)
        case "snmf/l":
            return plain + np.sum(h**2) / 2 + 0.01 / 2 * np.sum(w.sum(axis=1) ** 2)
        case "nsNMF":
            return loss_of("kl", x, w @ (0.5 * np.eye(4) + 0.5 / 4) @ h.T)
        case "siNMF":
            ratio = np.sum(x[:, groups == 0] ** 2) / np.sum(x[:, groups == 1] ** 2)
            return loss_of("frobenius", x, w @ h.T, np.where(groups, 2 * ratio, 1))
    return plain


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_lowers_its_own_objective(name):
    x, groups = counts(), (np.arange(30) >= 10).astype(int)
    weights = np.random.default_rng(0).random(x.shape) if name == "ls-nmf" else None
    more = {"column_groups": groups, "beta": 2} if name == "siNMF" else {}
    models = [
        lc.NMF.preset(name, n_components=4, **more, **stop).fit(x, weights=weights)
        for stop in (*({"max_iter": n, "tol": 0} for n in (1, 2, 5, 20)), {"tol": 1e-6})
    ]

    values = [objective_of_preset(name, x, model, weights, groups) for model in models]

    assert len(PRESETS) == 11
    assert all(before > after for before, after in pairwise(values))
    np.testing.assert_allclose([model.objective_ for model in models], values, rtol=1e-7)
    if weights is None:
        np.testing.assert_allclose(models[-1].transform(x), models[-1].row_factors_, atol=1e-4)


def test_brunet_stops_on_clusters_and_a_preset_is_named_if_unknown():
    model = lc.NMF.preset("brunet", n_components=3).fit(counts())

    assert model.n_iter_ % 10 == 0
    assert 400 < model.n_iter_ < 5000
    with pytest.raises(lc.ParameterError, match="Did you mean 'brunet'"):
        lc.NMF.preset("brunnet")


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("side", ["row", "column"])
def test_an_l1_penalty_makes_zeros_and_cannot_be_dodged(side, solver, loss):
    x = counts(level=2) + 1
    options = {"n_components": 4, "solver": solver, "loss": loss, "tol": 1e-6, "max_iter": 9000}
    strength = 8 if loss == "frobenius" else 2

    plain, sparse = (lc.NMF(**options, **{f"{side}_l1": l1}).fit(x) for l1 in (0, strength))

    own, other = sparse.row_factors_, sparse.column_factors_
    own, other = (own, other) if side == "row" else (other, own)
    assert np.sum(own == 0) > np.sum(getattr(plain, f"{side}_factors_") == 0) + 5
    np.testing.assert_allclose(np.linalg.norm(other, axis=0), 1, atol=1e-6)
    expected = loss_of(loss, x, product(sparse)) + strength * own.sum()
    assert sparse.objective_ == pytest.approx(expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_factors_are_normalised_and_ordered(loss):
    model = lc.NMF(n_components=4, loss=loss).fit(counts())

    w, h = parts_of(model)
    np.testing.assert_allclose(np.linalg.norm(h, 1 if loss == "kl" else 2, axis=0), 1)
    sums = w.sum(axis=0) * h.sum(axis=0)
    assert list(sums) == sorted(sums, reverse=True)
    np.testing.assert_allclose(model.shares_, sums / sums.sum())


def parts_of(model):
    return model.row_factors_, model.column_factors_


@given(holed_matrices(min_side=3), st.integers(1, 3))
def test_transform_is_non_negative_least_squares_on_the_observed_cells(matrix, rank):
    model = lc.NMF(n_components=rank, row_l2=0.5, column_l2=0.5, max_iter=5, tol=0)
    with warnings.catch_warnings(action="ignore", category=lc.ConvergenceWarning):
        h = model.fit(lc.read(matrix, kind="ratings")).column_factors_

    for row, factors in zip(matrix, model.transform(matrix), strict=True):
        if (seen := ~np.isnan(row)).any():
            design = np.vstack([h[seen], np.sqrt(0.5) * np.eye(rank)])
            expected = nnls(design, np.append(row[seen], np.zeros(rank)))[0]
            np.testing.assert_allclose(factors, expected, atol=1e-8)


@settings(max_examples=24)
@given(holed_matrices(max_side=8), st.sampled_from(SOLVERS), st.sampled_from(LOSSES))
def test_any_small_table_gives_finite_non_negative_factors(matrix, solver, loss):
    model = lc.NMF(
        solver=solver, loss=loss, n_components=min(*matrix.shape, 3), penalty=0, max_iter=40
    )
    with warnings.catch_warnings(action="ignore", category=lc.ConvergenceWarning):
        model.fit(lc.read(matrix, kind="ratings"))

    assert all(np.isfinite(side).all() and side.min() >= 0 for side in parts_of(model))
    assert model.objective_ == pytest.approx(loss_of(loss, matrix, product(model)), abs=1e-6)


def test_weights_of_0_and_1_give_the_masked_problem():
    x = counts()
    holed = with_holes(x)

    masked = lc.NMF(n_components=3, penalty=0.01).fit(holed, start=start_for(x, 3))
    weighted = masked.clone().fit(x, weights=~np.isnan(holed), start=start_for(x, 3))

    np.testing.assert_allclose(product(weighted), product(masked), atol=1e-6)


def test_weights_are_matched_by_label_and_checked():
    frame = pd.DataFrame(counts(8, 6) + 1, list("abcdefgh"), list("uvwxyz"))
    weights = frame * 0 + np.random.default_rng(0).random(frame.shape)
    model = lc.NMF(n_components=2, tol=1e-6)

    expected = model.fit(frame, weights=weights.to_numpy()).objective_

    assert model.fit(frame, weights=weights.iloc[::-1, ::-1]).objective_ == expected
    for bad, message in (
        (-weights, "at least 0"),
        (weights * 0, "nothing to fit"),
        (np.ones((3, 3)), "shape"),
        (weights.rename(index={"a": "q"}), "'q'"),
        (sp.eye_array(8, 6), "Every listed weight is 1"),
    ):
        with pytest.raises(lc.ParameterError, match=message):
            model.fit(frame, weights=bad)


@pytest.mark.parametrize("form", ["counts", "dense", "holes"])
def test_auto_finds_the_rank(form):
    rank = 5
    w, h = parts(200, 60, rank)
    noisy = np.abs(w @ h.T + np.random.default_rng(0).normal(0, 0.1, (200, 60)))
    table = {"counts": counts(200, 60, rank, level=1), "dense": noisy, "holes": with_holes(noisy)}

    model = lc.NMF(loss="kl" if form == "counts" else "frobenius").fit(table[form])

    assert model.n_components_ == rank
    assert list(model.path_["rank"]) == list(range(1, rank + 4))


def test_one_heavy_row_does_not_decide_the_rank():
    x = counts(200, 60, 4, level=1)
    x[::50, 7] = 3000

    model = lc.NMF().fit(x)

    assert model.n_components_ in (4, 5, 6)
    assert model.path_.error.max() < 10


def test_restarts_keep_the_lowest_objective_and_the_survey_sees_clean_clusters():
    blocks = np.kron(np.eye(3), np.ones((12, 8)))
    x = np.random.default_rng(0).poisson(0.3 + 6 * blocks)
    options = {"n_components": 6, "init": "random", "tol": 1e-5}

    once, often = (lc.NMF(n_starts=n, random_state=1, **options).fit(x) for n in (1, 8))
    survey = once.survey([2, 3, 6], n_starts=8).set_index("rank")

    assert often.objective_ < once.objective_
    assert survey.error.idxmin() == 3
    assert tuple(survey.loc[3, ["cophenetic", "dispersion"]]) == pytest.approx((1, 1))
    assert survey.dispersion[6] < 0.95


def test_top_columns_and_new_rows_go_by_label():
    frame = pd.DataFrame(
        [[6, 3, 0, 0], [4, 2, 0, 0], [0, 0, 1, 2], [0, 0, 2, 4]], list("abcd"), list("wxyz")
    )
    model = lc.NMF(n_components=2).fit(frame)

    top = model.top_columns(2)

    assert list(zip(top.factor, top.column, strict=True)) == [
        (1, "w"),
        (1, "x"),
        (2, "z"),
        (2, "y"),
    ]
    pd.testing.assert_frame_equal(model.transform(frame.iloc[:, ::-1]), model.transform())


def test_the_absent_cells_of_a_sparse_matrix_of_fractions_are_zeros():
    matrix = sp.random_array((30, 20), density=0.3, rng=0)

    model = lc.NMF(n_components=3).fit(matrix)

    assert model.objective_ == pytest.approx(loss_of("frobenius", matrix.toarray(), product(model)))


@pytest.mark.parametrize("factor", [1e-12, 1000, 1e20])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_unit_changes_nothing(loss, factor):
    x = with_holes(counts(level=3) + 0.5)
    model = lc.NMF(n_components=3, loss=loss, tol=1e-6)

    np.testing.assert_allclose(model.fit(x * factor).complete() / factor, model.fit(x).complete())


def test_an_empty_row_gets_the_columns_levels_and_a_masked_array_has_holes():
    x = 100 + counts()
    hidden = np.isnan(with_holes(x))
    hidden[3] = True

    with pytest.warns(lc.DataWarning, match="No cell is observed in 1 row"):
        filled = lc.NMF(n_components=3).fit(np.ma.array(x - 50 * hidden, mask=hidden)).complete()

    np.testing.assert_allclose(filled[3], x.mean(axis=0), atol=1.5)


def test_the_classic_check_recovers_rank_4():
    random = np.random.default_rng(0)
    x = np.abs(random.normal(size=(20, 4))) @ np.abs(random.normal(size=(4, 25)))
    holed = with_holes(x, 0.01, seed=3)

    right, low = (lc.NMF(n_components=k, penalty=0).fit(holed).complete() for k in (4, 2))

    assert np.abs(right - x).max() < 1e-4 < 0.05 < np.abs(low - x).max()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_negative_cell_is_named(form):
    x = counts(level=20)
    model = lc.NMF(n_components=2).fit(x)
    x[5, 7] = -2

    for use in model.fit, model.transform:
        with pytest.raises(lc.TableError, match="row 5, column 7 is -2"):
            use(form(x))


def test_a_negative_rating_changes_nothing():
    model = lc.NMF(n_components=2, penalty=0.1).fit(with_holes(counts()))

    with pytest.raises(lc.LacunarError, match="is -1"):
        model.record("new", 3, -1)
    with pytest.raises(lc.LacunarError, match=r"history.* is -1"):
        model.recommend(history={3: -1})
    assert "new" not in model.table_.rows


@pytest.mark.parametrize("loss", LOSSES)
def test_a_zero_row_has_zero_factors(loss):
    x = counts()
    x[2] = 0

    assert not lc.NMF(n_components=3, loss=loss).fit(x).row_factors_[2].any()


def test_impossible_requests_are_refused_and_shortfalls_are_counted():
    x = counts()

    with pytest.raises(lc.ParameterError, match="40 x 30 can have"):
        lc.NMF(n_components=31).fit(x)
    with pytest.raises(lc.ParameterError, match="shapes"):
        lc.NMF(n_components=3).fit(x, start=start_for(x, 2))
    with pytest.raises(lc.ParameterError, match="dodged"):
        lc.NMF(smoothing=0.5, row_l1=1).fit(x)
    with pytest.warns(lc.ConvergenceWarning, match="max_iter=2,"):
        lc.NMF(n_components=4, max_iter=2).fit(x)
    with pytest.warns(lc.ConvergenceWarning, match="Of 8 factors, the penalties left") as w:
        model = lc.NMF(n_components=8, row_l1=10, column_l1=10).fit(x)
    assert f"nothing of {np.sum(~model.row_factors_.any(axis=0))}." in str(w[0].message)


def test_movielens_100k(data):
    folds = [[data / f"ml-100k/u{k}.{part}" for part in ("base", "test")] for k in (1, 2)]

    assert max(-lc.NMF().fit(train).score(test) for train, test in folds) <= 0.930

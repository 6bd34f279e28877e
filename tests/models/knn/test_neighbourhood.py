import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import holed_matrices, purchases, star_ratings
from scipy.stats import rankdata

import lacunar as lc
from lacunar.compute.ranking.cooccurrence import Cooccurrence

SIMILARITIES = [
    "pearson",
    "spearman",
    "centered-cosine",
    "cosine",
    "conditional",
    "jaccard",
    "bm25",
]
TEXTBOOK = {"shrinkage": 0, "n_neighbors": 2, "min_similarity": None}
EXAMPLE = pd.DataFrame(
    [[4, None, 3, 5], [None, 5, 4, None], [5, 4, 2, None]],
    index=list("ABC"),
    columns=["Batman Begins", "Alice in Wonderland", "Dumb and Dumber", "Equilibrium"],
)


def test_the_worked_example():
    table = lc.read(EXAMPLE, layout="wide", kind="ratings")
    users = lc.UserKNN(similarity="pearson", center="mean", **TEXTBOOK).fit(table)
    items = lc.ItemKNN(similarity="cosine", center=None, **TEXTBOOK).fit(table)

    found = [
        users.similarity_between("C", "A"),
        users.similarity_between("C", "B"),
        *users.predict("C", "Equilibrium"),
        items.similarity_between("Equilibrium", "Batman Begins"),
        items.similarity_between("Equilibrium", "Dumb and Dumber"),
        *items.predict("C", "Equilibrium"),
    ]

    assert found == pytest.approx(
        [0.780869, 0.832050, 4.666667, 0.624695, 0.557086, 3.585814], abs=6e-7
    )


def ratio(top, bottom):
    return np.divide(
        top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 1e-9
    )


def row_means(x):
    return ratio(np.nansum(x, axis=1), np.sum(~np.isnan(x), axis=1))[:, None]


def plain_similarity(x, name, centres, shrinkage, exponent=0.0):
    """Between the rows of x, whose holes are NaN."""
    has, values = ~np.isnan(x) * 1.0, np.nan_to_num(x)
    shared, sizes = has @ has.T, has.sum(axis=1)
    if name == "spearman":
        x = rankdata(x, axis=1, nan_policy="omit")
        centres = row_means(x)
    if name in ("pearson", "spearman"):
        z = np.nan_to_num(x - centres).round(10)
        s = ratio(z @ z.T, np.sqrt((z**2 @ has.T) * (has @ z.T**2)))
    elif name in ("cosine", "centered-cosine"):
        values = values if name == "cosine" else np.nan_to_num(x - centres).round(10)
        s = ratio(values @ values.T, np.outer(*[np.linalg.norm(values, axis=1)] * 2))
    elif name == "conditional":
        s = ratio(shared, np.outer(sizes**exponent, sizes))
    elif name == "jaccard":
        s = ratio(shared, sizes[:, None] + sizes - shared)
    else:
        lengths, holders = values.sum(axis=1, keepdims=True), has.sum(axis=0)
        idf = np.log(1 + (len(x) - holders + 0.5) / (holders + 0.5))
        w = idf * values * 2.2 / (values + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
        s = w @ w.T
    return (s * ratio(shared, shared + shrinkage)).round(9)


def voters(x, s, a, j, k, floor):
    """The k rows most like row a of those with a cell in column j, or None at a near tie."""
    able = [b for b in range(len(x)) if b != a and not np.isnan(x[b, j]) and s[a, b] > floor]
    able.sort(key=lambda b: -s[a, b])
    is_close = k is not None and len(able) > k and 0 < s[a, able[k - 1]] - s[a, able[k]] < 1e-6
    return None if is_close else able[:k]


def all_scores(model):
    """Every cell's score, by pairs and by whole rows, with the entities as rows."""
    rows, columns = np.indices(model.table_.shape)
    by_pairs = model.predict(rows.ravel(), columns.ravel(), clip=False).reshape(rows.shape)
    lists = model.recommend(n=10**4, keep_seen=True).query("source == 'model'")
    np.testing.assert_allclose(lists.score, by_pairs[lists.user, lists.item], atol=1e-5)
    return by_pairs if model.between_users else by_pairs.T


@pytest.mark.parametrize("center", ["baseline", "mean", "zscore", None])
@pytest.mark.parametrize("name", SIMILARITIES)
@settings(max_examples=12)
@given(
    holed_matrices(max_side=18),
    st.sampled_from([lc.UserKNN, lc.ItemKNN]),
    st.sampled_from([1, 3, None]),
    st.sampled_from([None, 0.0, 0.33]),
    st.sampled_from([0, 4]),
)
def test_ratings_follow_the_plain_formula(name, center, matrix, cls, k, floor, shrinkage):
    table = lc.read(matrix, kind="ratings")
    options = {"n_neighbors": k, "min_similarity": floor, "shrinkage": shrinkage}
    options |= {"rank_by": "prediction", "damping": 0}
    model = cls(similarity=name, center=center, popularity_exponent=0.5, **options).fit(table)
    rows, columns = np.indices(matrix.shape)
    baseline = lc.Baseline().fit(table).predict(rows.ravel(), columns.ravel(), clip=False)
    x, baseline = (m if cls.between_users else m.T for m in (matrix, baseline.reshape(rows.shape)))
    means = np.where(np.isnan(x).all(axis=1, keepdims=True), np.nanmean(x), row_means(x))
    s = plain_similarity(x, name, baseline if center == "baseline" else means, shrinkage, 0.5)
    centres = {"baseline": baseline, None: 0}.get(center, means) + np.zeros(x.shape)
    spreads = np.sqrt(row_means((x - means) ** 2))[:, 0] if center == "zscore" else np.ones(len(x))
    spreads[spreads < 1e-9] = np.nanstd(x) or 1

    scores = all_scores(model)

    assert model.similarity_between(0, len(x) - 1) == pytest.approx(s[0, -1], abs=1e-5)
    for a, j in np.ndindex(x.shape):
        if (near := voters(x, s, a, j, k, -np.inf if floor is None else floor)) is not None:
            weights, z = s[a, near], (x[near, j] - centres[near, j]) / spreads[near]
            expected = baseline[a, j]
            if weights.any():
                expected = centres[a, j] + spreads[a] * weights @ z / np.abs(weights).sum()
            assert scores[a, j] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", SIMILARITIES[3:])
@given(
    holed_matrices(max_side=18),
    st.sampled_from([lc.UserKNN, lc.ItemKNN]),
    st.sampled_from([2, None]),
)
def test_counts_sum_the_similarities(name, matrix, cls, k):
    plain = {"aggregation": "sum", "max_neighbors": 100} if cls is lc.ItemKNN else {}
    model = cls(similarity=name, n_neighbors=k, **plain).fit(
        lc.read(np.nan_to_num(matrix), kind="counts")
    )
    x = np.where(matrix > 0, matrix if name == "bm25" else 1, np.nan)
    x = x if cls.between_users else x.T
    s = plain_similarity(x, name, None, 0)

    scores = all_scores(model)

    for a, j in np.ndindex(x.shape):
        best = np.sort(s[a, (np.arange(len(x)) != a) & ~np.isnan(x[:, j])])[::-1][:k]
        assert scores[a, j] == pytest.approx(best.sum(), abs=1e-4)


@pytest.mark.parametrize("density", [0.002, 0.1])
def test_truncated_lists_are_the_most_similar(density):
    matrix = sp.random_array((4000, 2500), density=density, rng=0, format="csr") > 0
    model = lc.ItemKNN(max_neighbors=7).fit(lc.read(matrix, kind="counts"))
    shared = (matrix.T.astype(float) @ matrix).toarray()
    cosines = ratio(shared, np.sqrt(np.outer(shared.diagonal(), shared.diagonal())))
    np.fill_diagonal(cosines, 0)

    found = np.maximum(model.similarities_, 0)

    np.testing.assert_allclose(found, -np.sort(-cosines)[:, :7], atol=1e-6)
    np.testing.assert_allclose(
        found, np.take_along_axis(cosines, model.neighbors_, 1) * (found > 0), atol=1e-6
    )


@pytest.mark.parametrize("cls", [lc.UserKNN, lc.ItemKNN])
def test_three_neighbours_count_for_more_than_one(cls):
    baskets = {"me": "abc", "p": "ax", "q": "bx", "r": "cx", "s": "ay"}
    frame = pd.DataFrame([(u, i) for u in baskets for i in baskets[u]], columns=["user", "item"])

    lists = cls().fit(frame).recommend("me")

    assert list(lists.item) == ["x", "y"]
    assert lists.score[0] > 1.5 * lists.score[1]


@pytest.mark.parametrize("cls", [lc.UserKNN, lc.ItemKNN])
@pytest.mark.parametrize("frame", [star_ratings(), purchases()], ids=["ratings", "counts"])
def test_auto_tries_every_size_on_few_passes(cls, frame, monkeypatch):
    passes, nearest = [], Cooccurrence.nearest
    monkeypatch.setattr(
        Cooccurrence, "nearest", lambda *a, **k: passes.append(1) or nearest(*a, **k)
    )

    model = cls(n_neighbors="auto").fit(frame)

    assert len(passes) <= 2 + bool(getattr(model, "aggregation_", None))  # That is chosen too.
    pd.testing.assert_frame_equal(
        model.recommend(), cls(n_neighbors=model.n_neighbors_).fit(frame).recommend()
    )


def test_a_similarity_that_cannot_apply_is_refused():
    with pytest.raises(lc.ParameterError, match="'pearson' needs ratings"):
        lc.ItemKNN(similarity="pearson").fit(purchases())
    with pytest.raises(lc.ParameterError, match="'bm25' needs values of 0 or more"):
        lc.UserKNN(similarity="bm25").fit(star_ratings().eval("rating = rating - 3"))
    with pytest.raises(lc.UnknownLabelError, match="no user 'x'"):
        lc.UserKNN().fit(purchases()).similarity_between("u001", "x")


@pytest.mark.parametrize(("cls", "limit"), [(lc.ItemKNN, 0.920), (lc.UserKNN, 0.925)])
def test_accuracy_on_movielens_100k(data, cls, limit):
    folds = [
        (data / "ml-100k" / f"u{k}.base", data / "ml-100k" / f"u{k}.test") for k in range(1, 6)
    ]

    assert -np.mean([cls().fit(train).score(test) for train, test in folds]) <= limit


def test_averaged_counts_follow_the_formula_for_ratings_with_zeros():
    model = lc.ItemKNN(max_neighbors=5, aggregation="average").fit(purchases())
    x = model.table_.to_scipy().toarray() > 0
    share, s = x.mean(axis=0), np.maximum(model.similarities_, 0)

    expected = share + np.sum(s * (x - share)[:, model.neighbors_], axis=2) / s.sum(axis=1)

    best = model.recommend("u001").iloc[0]
    assert model.explain("u001", best["item"]).contribution.sum() == pytest.approx(best.score)
    np.testing.assert_allclose(np.where(x, expected, model.complete()), expected, atol=1e-6)


@pytest.mark.parametrize("n_items", [20, 250])
def test_counts_have_one_formula_at_every_size(n_items):
    model = lc.ItemKNN(n_neighbors=8, aggregation="root").fit(purchases(n_items=n_items))
    x, s = model.table_.to_scipy().toarray() > 0, np.maximum(model.similarities_, 0)

    expected = x.mean(axis=0) + ratio(
        np.sum(s * x[:, model.neighbors_], axis=2), s.sum(axis=1) ** 0.5
    )

    np.testing.assert_allclose(np.where(x, expected, model.complete()), expected, atol=1e-5)


@pytest.mark.parametrize("cls", [lc.UserKNN, lc.ItemKNN])
def test_damping_follows_the_value_of_the_shrinkage(cls):
    def filled(**parameters):
        return cls(**parameters).fit(star_ratings()).complete()

    pd.testing.assert_frame_equal(filled(shrinkage=100), filled())
    pd.testing.assert_frame_equal(filled(shrinkage=0), filled(shrinkage=0, damping=0))


def test_cosine_reaches_the_published_recall_on_gowalla(data):
    train, test = (
        lc.read(data / "gowalla" / name, layout="baskets", row=1)
        for name in ("train.txt", "test.txt")
    )

    board = lc.evaluate(lc.ItemKNN(similarity="cosine", n_neighbors=100), train, test, n=20)

    assert board.recall.iloc[0] >= 0.1570 - 0.003

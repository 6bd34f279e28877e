"""Sparse item weights, against dense NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.compute.linalg.dense import spread
from lacunar.compute.ranking.sparse_product import Floor, best_of_product, product_among
from lacunar.compute.ranking.top_n import top_of_scores
from lacunar.compute.sparse.assemble import assemble, from_dense
from lacunar.compute.sparse.cells import Cells
from lacunar.data.interactions import without_robots
from lacunar.estimator.histories import Users


def random_cells(random, shape, density):
    """Small whole numbers, so that sums tie and cancel."""
    rows, columns = (side.astype(np.int32) for side in np.nonzero(random.random(shape) < density))
    values = random.choice([-1, 1, 2], len(rows)).astype(np.float32)
    return assemble(rows, columns, values, shape, add=False)


@given(st.integers(0, 10**6), st.sampled_from([1, 10, 100]), st.sampled_from([2, 50, 10**6]))
def test_the_best_of_many_scores_are_those_of_a_full_sort(seed, n, n_values):
    random = np.random.default_rng(seed)
    dense = (random.integers(-n_values // 4, n_values, (3, 900)) ** 3.0).astype(np.float32)
    weights, allowed = from_dense(dense, dense != 0), random.random(900) < 0.9
    hidden = random_cells(random, dense.shape, 0.1)

    top = best_of_product(Cells.identity(3), weights, Floor.of(np.zeros(900)), n, hidden, allowed)

    dense[(spread(hidden) != 0) | ~allowed] = -np.inf
    np.testing.assert_array_equal(top.indices, np.argsort(-dense, kind="stable")[:, :n])


@pytest.mark.parametrize("keep_seen", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        lc.BuyAgain(),
        *(lc.ItemKNN(n_neighbors=8, aggregation=a) for a in ("sum", "average")),
    ],
    ids=repr,
)
def test_lists_by_a_sparse_product_hold_the_highest_scores(model, keep_seen):
    model = model.clone().fit(purchases(n_items=250)).record("u001", "a new item")
    users = Users(model.table_.cells, np.arange(model.table_.shape[0], dtype=np.int32))
    scores, allowed = model.score_rows(users), np.ones(model.table_.shape[1], np.bool_)

    top, _ = model.top_lists(users, 20, allowed, keep_seen)

    scores[(spread(users.histories) > 0) & (not keep_seen)] = -np.inf
    np.testing.assert_allclose(top.scores, -np.sort(-scores)[:, :20], atol=1e-5)
    np.testing.assert_allclose(top.scores, np.take_along_axis(scores, top.indices, 1), atol=1e-5)


@given(st.integers(0, 10**6), st.sampled_from([0.03, 0.1, 0.8]), st.integers(1, 45))
def test_a_sparse_product_ranks_as_the_dense_one(seed, density, n):
    random = np.random.default_rng(seed)
    inputs, hidden = (random_cells(random, (6, 40), density) for _ in "ab")
    weights, floor = random_cells(random, (40, 40), density), random.integers(0, 3, 40) / 2
    allowed, columns = random.random(40) < 0.8, random.integers(0, 40, (6, 5), np.int32)
    dense = spread(inputs) @ spread(weights)

    top = best_of_product(inputs, weights, Floor.of(floor), n, hidden, allowed)
    scores, spreads = product_among(inputs, weights, columns)

    np.testing.assert_array_equal(top, top_of_scores(dense + floor, n, hidden, allowed))
    np.testing.assert_array_equal(scores, np.take_along_axis(dense, columns, 1))
    np.testing.assert_allclose(spreads, dense.std(axis=1), atol=1e-5)


def test_the_walk_matches_numpy():
    model = lc.RP3beta(alpha=0.7, beta=0.4).fit(purchases())
    x = (model.table_.to_scipy().toarray() > 0) * 1.0
    n, d = x.sum(axis=1), x.sum(axis=0)
    weights = (x / d**0.7).T @ (x / n[:, None] ** 0.7) / d**0.4
    np.fill_diagonal(weights, 0)

    np.testing.assert_allclose(spread(model.weights_), weights, rtol=1e-5)
    kept = spread(model.clone(max_neighbors=5).fit(purchases()).weights_)
    np.testing.assert_allclose(np.sort(kept)[:, -5:], np.sort(weights)[:, -5:], rtol=1e-5)
    assert np.count_nonzero(kept, axis=1).max() == 5


def test_a_low_beta_weighs_the_neighbours_of_the_usual_one():
    plain, usual = (
        spread(lc.RP3beta(beta=beta, max_neighbors=5).fit(purchases()).weights_)
        for beta in (0, 0.3)
    )
    whole = spread(lc.RP3beta(beta=0).fit(purchases()).weights_)
    buyers = (lc.read(purchases()).to_scipy().toarray() > 0).sum(axis=0)

    np.testing.assert_allclose(plain, usual * buyers**0.3, rtol=1e-5)
    np.testing.assert_allclose(plain, whole * (usual > 0), rtol=1e-5)


def test_pruned_ease_keeps_each_items_largest_weights():
    exact = lc.EASE(penalty=5, method="items").fit(purchases())
    weights = exact.by_items_.weights
    is_kept = np.abs(weights) >= np.sort(np.abs(weights))[:, [-8]]

    model = exact.clone(max_neighbors=8).fit(purchases())

    x = model.table_.to_scipy().toarray() > 0
    expected = np.where(x, -np.inf, x @ (weights * is_kept)).max(axis=1)
    np.testing.assert_allclose(model.recommend(n=1).score, expected, atol=1e-5)


def test_an_inverse_over_users_is_pruned_to_the_same_weights():
    by_items, by_users = (
        lc.EASE(penalty=5, method=method, max_neighbors=3).fit(purchases()).sparse_weights
        for method in ("items", "users")
    )

    np.testing.assert_allclose(spread(by_users), spread(by_items), atol=1e-4)


def test_items_that_no_walk_reaches_follow_by_popularity():
    baskets = {"ann": "a", "bob": "ab", "cy": "cd", "di": "de", "ed": "de"}
    lines = [(user, item) for user, items in baskets.items() for item in items]

    model = lc.RP3beta().fit(pd.DataFrame(lines, columns=["user", "item"]))

    assert list(model.recommend("ann").item) == ["b", "d", "e", "c"]


def test_rows_that_are_all_long_are_no_robots():
    rows, columns = np.indices((4, 5000), np.int32).reshape(2, -1)
    cells = assemble(rows, columns, np.ones(20_000), (4, 5000), add=False)

    assert without_robots(cells).size == 20_000


def test_only_a_robot_is_thinned():
    rows = np.append(np.zeros(60_000), np.arange(30_000) // 10 + 1).astype(np.int32)
    columns = (np.arange(90_000) % 60_000).astype(np.int32)
    cells = assemble(rows, columns, np.ones(90_000), (3001, 60_000), add=False)

    counts = without_robots(cells).counts

    assert 1000 < counts[0] <= 3000
    assert set(counts[1:]) == {10}


@pytest.mark.parametrize("cls", [lc.ImplicitALS, lc.BayesianMF])
def test_a_fit_from_a_start_is_ahead_of_a_cold_one(cls):
    table = lc.read(star_ratings(n_users=400))
    (fold,) = lc.Split().folds(table)
    start = cls(n_components=6).fit(fold.train)
    short = start.resolved().set_params(max_iter=1, **({"tol": 0} if cls is lc.ImplicitALS else {}))

    warm, cold = (short.clone().fit_table(fold.train, warm=own) for own in (start, None))

    if cls is lc.ImplicitALS:
        assert warm.objective_ < cold.objective_
    else:
        assert warm.noises_[0] < cold.noises_[0]

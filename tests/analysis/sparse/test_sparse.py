from functools import partial
from itertools import combinations

import numpy as np
import pytest
from analysis.oracles import alternate, bisect, keep, residuals, signs, topics
from numpy.testing import assert_allclose

import lacunar as lc

UNLIMITED = partial(bisect, bound=np.inf)


@pytest.mark.parametrize("deflation", ["projected", "hotelling"])
@pytest.mark.parametrize(
    ("limits", "on_rows", "on_columns"),
    [
        (
            {"row_bound": 4.0, "column_bound": 3.0},
            partial(bisect, bound=4),
            partial(bisect, bound=3),
        ),
        ({"sparse": "columns", "n_nonzero_columns": 20}, UNLIMITED, partial(keep, count=20)),
        ({"sparse": "rows", "row_bound": 5.0}, partial(bisect, bound=5), UNLIMITED),
        ({"sparse": "columns", "column_bound": 20.0}, UNLIMITED, partial(bisect, bound=20)),
    ],
    ids=["both", "count", "rows", "too loose for a core"],
)
def test_a_large_table_equals_the_dense_alternation(limits, on_rows, on_columns, deflation):
    counts = topics(150, 1300, 600)

    sca = lc.SparseCA(start="leading", deflation=deflation, **limits).fit(counts)

    y = residuals(counts)
    for axis, ours in enumerate(sca.unit_vectors("columns").T):
        p, d, q = alternate(y, np.linalg.svd(y, full_matrices=False)[2][0], on_rows, on_columns)
        assert sca.singular_values_[axis] == pytest.approx(d, rel=1e-8)
        assert_allclose(ours * signs(ours, q), q, atol=1e-6)
        if deflation == "projected":
            y = y - np.outer(p, p @ y)
            y = y - np.outer(y @ q, q)
        else:
            y = y - d * np.outer(p, q)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_hard_counts_reach_the_exhaustive_optimum(colours, k):
    x = residuals(colours)
    blocks = [
        x[np.ix_(i, j)] for i in combinations(range(10), k) for j in combinations(range(9), k)
    ]

    sca = lc.SparseCA(n_nonzero_rows=k, n_nonzero_columns=k, threshold="hard").fit(colours)

    assert sca.singular_values_[0] == pytest.approx(np.linalg.svd(blocks, compute_uv=False).max())


@pytest.mark.parametrize("threshold", ["soft", "hard"])
@pytest.mark.parametrize("deflation", ["projected", "hotelling", "orthogonal"])
def test_counts_are_exact_for_each_axis_and_side(threshold, deflation):
    sca = lc.SparseCA(n_components=3, n_nonzero_rows=[9, 6, 12], n_nonzero_columns=[7, 15, 10])

    sca.set_params(threshold=threshold, deflation=deflation).fit(topics(30, 40, 300))

    assert (sca.row_weights_ != 0).sum().tolist() == [9, 6, 12]
    assert (sca.column_weights_ != 0).sum().tolist() == [7, 15, 10]


@pytest.mark.parametrize(
    "limits",
    [
        {"row_bound": 2.0, "column_bound": 2.5},
        {"row_bound": 1.2, "column_bound": 1.1},
        {"n_nonzero_rows": 8, "n_nonzero_columns": 5},
        {"sparse": "columns", "n_nonzero_columns": 6, "threshold": "hard"},
        {"grid": [3, 6, 12]},
    ],
)
def test_orthogonal_deflation_keeps_both_promises(limits):
    matrix = residuals(topics(20, 16, 200))

    svd = lc.SparseSVD(n_components=4, deflation="orthogonal", **limits).fit(matrix)

    p, q = svd.row_weights_.to_numpy(), svd.column_weights_.to_numpy()
    assert_allclose(svd.cosines_, [np.eye(4)] * 2, atol=1e-8)
    assert_allclose(np.diag(p.T @ matrix @ q), svd.singular_values_)
    assert np.abs(q).sum(0).max() <= limits.get("column_bound", np.inf) + 1e-9
    assert np.count_nonzero(q, axis=0).max() <= limits.get("n_nonzero_columns", 16)


def test_orthogonality_that_cannot_be_met_is_reported(colours):
    sca = lc.SparseCA(sparse="columns", column_bound=[3.0, 1.0], deflation="orthogonal")

    with pytest.warns(
        lc.ConvergenceWarning, match="Axis 2 could not be made orthogonal on the col"
    ):
        sca.fit(colours)

    assert sca.n_nonzero_columns_.tolist() == [9, 1]


@pytest.mark.parametrize("side", ["rows", "columns"])
def test_one_sided_axes_are_uncorrelated(colours, side):
    sca = lc.SparseCA(n_components=3, sparse=side).fit(colours)

    free = sca.unit_vectors("rows" if side == "columns" else "columns")
    assert_allclose(free.T @ free, np.eye(3), atol=1e-8)
    assert_allclose(sca.adjusted_inertia_, sca.explained_inertia_)


@pytest.mark.parametrize(
    ("sparse", "shape"), [("both", (12, 9)), ("both", (400, 300)), ("rows", (400, 300))]
)
def test_the_default_search_takes_the_best_point_of_its_grid(sparse, shape):
    counts = topics(*shape, 200)
    x, (n_rows, n_columns) = residuals(counts), counts.shape

    sca = lc.SparseCA(n_components=1, sparse=sparse).fit(counts)

    surface = sca.tuning_
    best = surface[surface["chosen"]].iloc[0]
    p, q = sca.unit_vectors("rows")[:, 0], sca.unit_vectors("columns")[:, 0]
    zeros = np.mean(np.concatenate([p, q] if sparse == "both" else [p]) == 0)
    assert (surface["row_level"].min(), surface["row_level"].max()) == (2, min(50, n_rows))
    assert best["is"] == pytest.approx(surface["is"].max())
    assert best["is"] == pytest.approx((p @ x @ q / np.linalg.norm(x, 2)) ** 4 * zeros, rel=1e-4)
    assert_allclose(keep(x @ q, int(best["row_level"])), p, atol=1e-7)
    assert_allclose(keep(x.T @ p, int(min(best["column_level"], n_columns))), q, atol=1e-7)


def test_a_grid_too_loose_for_cores_is_solved_point_by_point():
    counts = topics(150, 1300, 600)
    model = lc.SparseCA(n_components=1, sparse="columns", start="leading")

    values = model.clone(grid=[3.0, 12.0, 25.0]).fit(counts).tuning_["singular_value"]

    alone = [model.clone(column_bound=b).fit(counts).singular_values_[0] for b in (3.0, 12.0, 25.0)]
    assert_allclose(values, alone)


def test_selection_frequencies_match_a_plain_bootstrap(colours):
    counts = 3 * colours.to_numpy()
    sca = lc.SparseCA(n_components=1, n_nonzero_rows=4, n_nonzero_columns=3).fit(counts)
    random, start = np.random.default_rng(0), sca.unit_vectors("columns")[:, 0]
    steps = partial(keep, count=4), partial(keep, count=3)
    draws = random.multinomial(counts.sum(), counts.ravel() / counts.sum(), 300)
    plain = [alternate(residuals(draw.reshape(10, 9)), start, *steps) for draw in draws]

    rows, columns = sca.selection_frequencies(300)

    assert_allclose(rows["axis_1"], np.mean([p != 0 for p, _, _ in plain], axis=0), atol=0.12)
    assert_allclose(columns["axis_1"], np.mean([q != 0 for *_, q in plain], axis=0), atol=0.12)
    assert columns["axis_1"].between(0.1, 0.9).any()


@pytest.mark.parametrize("sparse", ["both", "rows", "columns"])
@pytest.mark.parametrize("deflation", ["projected", "orthogonal"])
def test_selection_is_certain_with_enough_observations(colours, sparse, deflation):
    sca = lc.SparseCA(sparse=sparse, deflation=deflation, grid=[4]).fit(colours * 10**7)

    rows, columns = sca.selection_frequencies(4)

    assert_allclose(rows, sca.row_weights_ != 0)
    assert_allclose(columns, sca.column_weights_ != 0)


def test_stopping_short_warns(colours):
    with pytest.warns(lc.ConvergenceWarning, match="still moving"):
        lc.SparseCA(row_bound=2.0, column_bound=2.0, max_iter=2).fit(colours)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"row_bound": 0.5}, "at least 1"),
        ({"row_bound": 2, "n_nonzero_rows": 3}, "not both"),
        ({"sparse": "columns", "n_nonzero_rows": 3}, "limits the rows"),
        ({"column_bound": [2, 2, 2]}, "3 values, and n_components is 2"),
        ({"grid": []}, "not empty"),
        ({"deflation": "hoteling"}, "Did you mean 'hotelling'"),
    ],
)
def test_impossible_parameters(colours, parameters, message):
    with pytest.raises(lc.ParameterError, match=message):
        lc.SparseCA(**parameters).fit(colours)


def test_sparse_svd_refuses_holes_and_nothing():
    with pytest.raises(lc.TableError, match="it is unknown"):
        lc.SparseSVD().fit({"user": ["a", "a", "b"], "film": ["x", "y", "x"], "rating": [2, 5, 4]})
    with pytest.raises(lc.TableError, match="nothing to decompose"):
        lc.SparseSVD().fit(np.zeros((3, 3)))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import cells_of, holed_matrices

from lacunar.compute.linalg import dense
from lacunar.compute.row_solvers.regression import Regression
from lacunar.compute.simd import aligned_zeros, padded


def weights_and_targets(matrix, confidence):
    observed, values = ~np.isnan(matrix), np.nan_to_num(matrix)
    if confidence is None:
        return observed * 1.0, values
    return 1 + confidence * values, observed * 1.0


def problem(matrix, rank, confidence, dtype):
    other = np.random.default_rng(rank).normal(size=(matrix.shape[1], rank))
    other = padded(other @ np.linalg.eigh(other.T @ other)[1], dtype)
    base = 0.0 if confidence is None else np.sum(other**2, axis=0)
    cells = cells_of(matrix, np.float32)
    return cells, Regression(other, cells.T.counts, base, confidence=confidence)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-3), (np.float64, 1e-8)])
@given(holed_matrices(), st.sampled_from([1, 7, 16, 21, 64]), st.sampled_from([None, 0.0, 2.0]))
def test_solves_the_normal_equations(dtype, tolerance, matrix, rank, confidence):
    cells, regression = problem(matrix, rank, confidence, dtype)
    factors, y = aligned_zeros(len(matrix), rank, dtype), regression.other.astype(float)

    regression.solve(cells, factors, 0.7)

    for x, c, t in zip(factors, *weights_and_targets(matrix, confidence), strict=True):
        expected = np.linalg.solve((y.T * c) @ y + 0.7 * np.eye(y.shape[1]), y.T @ (c * t))
        np.testing.assert_allclose(x, expected, atol=tolerance)


@given(holed_matrices(), st.sampled_from([None, 2.0]), st.sampled_from([1.0, 1.6]))
def test_a_few_steps_lower_the_objective_that_they_report(matrix, confidence, relaxation):
    cells, regression = problem(matrix, 9, confidence, np.float64)
    factors = padded(np.random.default_rng(0).normal(size=(len(matrix), 9)))
    weights, targets = weights_and_targets(matrix, confidence)

    def objective():
        errors = targets - factors @ regression.other.T
        return np.sum(weights * errors**2) + 0.7 * np.sum(factors**2)

    before = objective()
    reported = regression.improve(cells, factors, 0.7, relaxation=relaxation)

    assert reported == pytest.approx(objective())
    assert reported < before


@pytest.mark.parametrize("confidence", [None, 2.0])
def test_a_long_row_takes_one_step_and_a_short_one_two(confidence):
    matrix = np.random.default_rng(0).integers(1, 5, (2, 200)).astype(float)
    matrix[1, 20:] = np.nan
    cells, regression = problem(matrix, 8, confidence, np.float64)
    factors = {steps: aligned_zeros(2, 8, np.float64) for steps in (None, 1, 2)}

    for steps, own in factors.items():
        regression.improve(cells, own, 0.7, steps=steps)

    np.testing.assert_array_equal(factors[None], [factors[1][0], factors[2][1]])
    assert (factors[1] != factors[2]).all()


def test_factors_that_have_overflowed_end_the_steps():
    cells, regression = problem(np.ones((2, 5)), 8, None, np.float64)

    assert np.isnan(regression.solve(cells, padded(np.full((2, 8), np.inf)), 0.7))


@given(holed_matrices(), st.sampled_from([1, 50]))
def test_a_full_gram_matrix_stands_for_the_absent_cells(matrix, steps):
    random = np.random.default_rng(0)
    cells, other = cells_of(matrix), padded(random.normal(size=(matrix.shape[1], 9)))
    factors = padded(random.normal(size=(len(matrix), 9)))
    gram = (other.T @ other)[:9, :9]
    weights, targets = weights_and_targets(matrix, 2.0)

    reported = Regression(other, cells.T.counts, gram, confidence=2.0).improve(
        cells, factors, 0.7, steps=steps
    )

    errors = targets - factors @ other.T
    assert reported == pytest.approx(np.sum(weights * errors**2) + 0.7 * np.sum(factors**2))
    if steps > 1:
        np.testing.assert_allclose(weights * errors @ other, 0.7 * factors, atol=1e-7)


@pytest.mark.parametrize("confidence", [None, 2.0])
@pytest.mark.parametrize("steps", [1, 2, 60])
@pytest.mark.parametrize("n_tiles", [2, 5, 1000])
def test_rows_in_step_over_tiles_end_where_single_rows_do(monkeypatch, confidence, steps, n_tiles):
    random = np.random.default_rng(0)
    shares = np.r_[0, 0.002, 1, random.random(20), 0][:, None]
    matrix = np.where(random.random((24, 900)) < shares, random.random((24, 900)), np.nan)
    cells, regression = problem(matrix, 9, confidence, np.float64)
    start = random.normal(size=(24, 9))

    def improved():
        factors = padded(start)
        return regression.improve(cells, factors, 0.7, steps=steps, tol=1e-9), factors

    objective, factors = improved()
    monkeypatch.setattr("lacunar.compute.row_solvers.regression._OUTER_CACHE", 0)
    monkeypatch.setattr(
        "lacunar.compute.row_solvers.regression._TILE", regression.other.nbytes // n_tiles
    )
    tiled_objective, tiled = improved()

    assert not np.array_equal(tiled, factors), "The sums should have run in another order."
    assert tiled_objective == pytest.approx(objective, rel=1e-10)
    np.testing.assert_allclose(tiled, factors, atol=1e-7)


def test_an_infinite_shape_holds_a_factor():
    other = padded(np.array([[1.0, 10], [1, 20]]))
    factors, shape = padded(np.array([[0.0, 1]])), np.r_[0, np.inf, np.ones(6)]

    Regression(other, np.ones(2, int), shape=shape).solve(
        cells_of(np.array([[12.0, 24]])), factors, 1
    )

    np.testing.assert_allclose(factors[0, :2], [3, 1])


@pytest.mark.parametrize("true_rank", [0, 3, 8])
def test_balancing_keeps_the_product_and_finds_its_singular_values(true_rank):
    random = np.random.default_rng(0)
    left = random.normal(size=(30, true_rank)) @ random.normal(size=(true_rank, 8))
    right = random.normal(size=(20, 8)) * 100

    a, b, values = dense.balance(left, right)

    np.testing.assert_allclose(left @ a @ (right @ b).T, left @ right.T, atol=1e-6)
    np.testing.assert_allclose(values, np.linalg.svd(left @ right.T)[1][:8], atol=1e-3)

import numpy as np
import pytest
from scipy.optimize import minimize

import lacunar as lc
from lacunar.models.biases import Biases


def holed(row_spread, column_spread, shape=(40, 25)):
    random = np.random.default_rng(0)
    rows, columns = random.normal(size=(shape[0], 1)), random.normal(size=shape[1])
    matrix = row_spread * rows + column_spread * columns + random.normal(size=shape)
    return np.where(random.random(shape) < 0.5, matrix, np.nan)


def design(matrix):
    """Return the rows' and the columns' indicators for each cell, and the centred values."""
    rows, columns = np.nonzero(~np.isnan(matrix))
    values = matrix[rows, columns]
    return np.eye(len(matrix))[rows], np.eye(matrix.shape[1])[columns], values - values.mean()


def fitted(matrix, shrinkage):
    table = lc.read(matrix, kind="ratings")
    return Biases.fit(table.cells, table.scale, shrinkage)


def test_a_given_shrinkage_gives_the_ridge_solution_with_an_empty_row_and_column():
    matrix = holed(1, 2)
    matrix[3], matrix[:, 5] = np.nan, np.nan
    *sides, values = design(matrix)
    both = np.hstack(sides)

    effects = fitted(matrix, 0.01)

    expected = np.linalg.solve(both.T @ both + 0.01 * np.eye(both.shape[1]), both.T @ values)
    np.testing.assert_allclose(np.r_[effects.rows, effects.columns], expected, atol=1e-8)


@pytest.mark.parametrize("spreads", [(1, 0.5), (0.5, 2)])
def test_automatic_shrinkages_are_near_those_of_maximum_likelihood(spreads):
    rows, columns, values = design(matrix := holed(*spreads))

    def deviance(logs):
        noise, by_row, by_column = np.exp(logs)
        covariance = by_row * rows @ rows.T + by_column * columns @ columns.T
        covariance += noise * np.eye(len(values))
        return np.linalg.slogdet(covariance)[1] + values @ np.linalg.solve(covariance, values)

    effects = fitted(matrix, "auto")

    noise, *variances = np.exp(minimize(deviance, np.zeros(3), method="L-BFGS-B", tol=1e-6).x)
    shrinkages = effects.row_shrinkage, effects.column_shrinkage
    np.testing.assert_allclose(shrinkages, noise / np.array(variances), rtol=0.1)


def test_rows_that_do_not_differ_get_no_effect():
    matrix = holed(0, 1)
    matrix -= np.nanmean(matrix - np.nanmean(matrix, axis=0), axis=1, keepdims=True) / 2

    assert np.abs(fitted(matrix, "auto").rows).max() < 1e-4


def test_a_large_constant_table_has_no_spread_and_no_effects():
    table = lc.read(np.full((701, 311), 3.0), kind="ratings")

    effects = Biases.fit(table.cells, table.scale)

    assert (table.scale.mean, table.scale.spread) == (3, 0)
    assert not effects.rows.any()
    assert not effects.columns.any()

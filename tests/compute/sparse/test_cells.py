import copy

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from samples import cells_of, dense_of, holed_matrices

from lacunar.compute.sampling import pick_cells
from lacunar.compute.sparse.cells import PerRow, Written
from lacunar.compute.sparse.margins import margin, row_moments, standardised, sum_of_squares
from lacunar.compute.sparse.pairs import ABSENT, locate, products, residuals

assert_equal, assert_close = np.testing.assert_array_equal, np.testing.assert_allclose


@given(holed_matrices())
def test_transposing_selecting_and_copying(matrix):
    cells, rows = cells_of(matrix), np.arange(len(matrix), dtype=np.int32)[::-2].copy()

    assert_equal(dense_of(cells.T), matrix.T)
    assert_equal(dense_of(cells.T.T), matrix)
    assert_equal(dense_of(cells.take(rows)), matrix[rows])
    assert_equal(dense_of(cells.part(slice(1, len(matrix)))), matrix[1:])
    assert_equal(dense_of(cells.where(lambda v: v > 2)), np.where(matrix > 2, matrix, np.nan))
    assert_equal(dense_of(cells.apply(np.square).T), matrix.T**2)
    assert_equal(dense_of(copy.copy(cells)), matrix)
    assert_equal(cells.column_counts(), cells.T.counts)


def test_blocks_of_a_large_table_stack_and_sum_in_order():
    matrix = sp.random_array((3000, 900), density=0.3, rng=0, format="csr")
    cells, out = cells_of(matrix), np.zeros(3000)

    def task(indptr, indices, values, numbers, out):
        out[:] = numbers * np.diff(indptr)
        return [numbers[0]]

    firsts = cells.run(task, PerRow(np.arange(3000)), Written(out))

    assert len(firsts) > 4
    assert firsts == sorted(firsts)
    assert_equal(out, np.arange(3000) * np.diff(matrix.indptr))
    assert (cells.T.to_scipy() != matrix.T).nnz == 0


@given(holed_matrices())
def test_margins_match_numpy(matrix):
    random, cells = np.random.default_rng(0), cells_of(matrix)
    (a, f), (b, g) = (random.normal(size=(2, length)) for length in matrix.shape)
    centred = (matrix - a[:, None] - b) * g

    z = standardised(cells, margin(len(a), a, f), margin(len(b), b, g), np.float64)
    weights, sums, squares = row_moments(cells, a, margin(len(b), b, g))

    assert_close(dense_of(z), centred * f[:, None], atol=1e-12)
    assert_close(dense_of(z.T), (centred * f[:, None]).T, atol=1e-12)
    assert_close(weights, ~np.isnan(matrix) @ g, atol=1e-12)
    assert_close([sums, squares], np.nansum([centred, centred**2], axis=2), atol=1e-10)
    assert_close(sum_of_squares(cells), np.nansum(matrix**2))


@given(holed_matrices())
def test_pairs_match_numpy(matrix):
    random, cells = np.random.default_rng(0), cells_of(matrix)
    left, right = (random.normal(size=(length, 11)) for length in matrix.shape)
    rows, columns = np.indices(matrix.shape, np.int32).reshape(2, -1)
    found = locate(cells, rows, columns)

    assert_close(products(left, right, rows, columns), (left @ right.T).ravel(), atol=1e-12)
    assert_close(dense_of(residuals(cells, left, right).T).T, matrix - left @ right.T, atol=1e-12)
    assert_equal(np.where(found == ABSENT, np.nan, cells.values[found]), matrix.ravel())


def test_picks_are_exact_in_number_and_even():
    cells, wanted = cells_of(np.ones((4000, 10))), np.arange(4000) % 5

    picked = pick_cells(cells, wanted, seed=1).reshape(4000, 10)

    assert_equal(picked.sum(axis=1), wanted)
    assert_close(picked.mean(axis=0), 0.2, atol=0.025)

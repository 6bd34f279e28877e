"""Small seeded tables for the tests."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import strategies as st

from lacunar.compute.sparse.cells import Cells


def star_ratings(n_users=80, n_items=40, density=0.4, seed=0):
    """A long frame of ratings from 1 to 5, with tastes of rank 3."""
    random = np.random.default_rng(seed)
    tastes = random.normal(size=(n_users, 3)) @ random.normal(size=(3, n_items)) / 2
    stars = 3.2 + tastes + random.normal(0, 0.5, n_items) + random.normal(0, 0.3, tastes.shape)
    users, items = np.nonzero(random.random(tastes.shape) < density)
    return pd.DataFrame(
        {
            "user": [f"u{k:03}" for k in users],
            "item": [f"i{k:03}" for k in items],
            "rating": np.clip(stars[users, items].round(), 1, 5),
        }
    )


def purchases(**options):
    """A long frame of counts: the same users buy what they would rate well."""
    frame = star_ratings(**options).query("rating >= 3")
    return frame.assign(quantity=2 ** (frame.pop("rating") - 3)).reset_index(drop=True)


def cells_of(matrix, dtype=np.float64):
    """Cells from a sparse matrix, or from the entries of an array that are not NaN."""
    if not sp.issparse(matrix):
        rows, columns = np.nonzero(~np.isnan(matrix))
        matrix = sp.coo_array((matrix[rows, columns], (rows, columns)), matrix.shape)
    matrix = sp.csr_array(matrix)
    matrix.sort_indices()
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return Cells(indptr, indices, matrix.data.astype(dtype), matrix.shape[1])


def dense_of(cells, absent=np.nan):
    matrix = np.full(cells.shape, absent, float)
    matrix[cells.row_indices(), cells.indices] = cells.values
    return matrix


@st.composite
def holed_matrices(draw, max_side=25, min_side=1):
    """Arrays of 0 to 5 with NaN holes, so with ties, zeros, and constant and empty rows."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(min_side, max_side)), draw(st.integers(min_side, max_side))
    matrix = random.integers(0, 6, shape).astype(float)
    matrix[random.random(shape[0]) < 0.15] = 3
    matrix[random.random(shape) > draw(st.sampled_from([0.2, 0.5, 0.9]))] = np.nan
    matrix[0, 0] = 5
    return matrix

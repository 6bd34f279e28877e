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


DAY = 86_400
START = pd.Timestamp("2023-01-02")


def orders(n_users=300, n_days=280, seed=0):
    """A shop's dated lines. Users have a shelf and a staple, and items have a season.

    Item k is on shelf k % 3, and from i010 on, sells best around day 6 k - 40.
    """
    random, n_items = np.random.default_rng(seed), 60
    peaks, lines = 6.0 * np.arange(n_items) - 40, []
    for user in range(n_users):
        staple = random.integers(10)
        for day in np.unique(random.integers(0, n_days, 2 + random.poisson(random.gamma(2, 3)))):
            chances = np.where(np.arange(n_items) < 10, 0.1, np.exp(-(((day - peaks) / 25) ** 2)))
            chances *= np.where(np.arange(n_items) % 3 == user % 3, 5, 1)
            items = random.choice(n_items, 2, replace=False, p=chances / chances.sum())
            lines += [(user, item, day) for item in {*items, *[staple] * (random.random() < 0.7)}]
    users, items, days = np.array(lines).T
    return pd.DataFrame(
        {
            "user": [f"u{k:03}" for k in users],
            "item": [f"i{k:03}" for k in items],
            "quantity": 1,
            "date": START + pd.to_timedelta(days, "D"),
        }
    )


def sequences(n_users=300, seed=0):
    """Visits in which item k is mostly followed by k + 1. `time` is only an order."""
    random, lines = np.random.default_rng(seed), []
    for user in range(n_users):
        item = random.integers(40)
        for step in range(random.integers(3, 7)):
            lines.append((f"u{user:03}", f"i{item:03}", step))
            item = (item + 1) % 40 if random.random() < 0.85 else random.integers(40)
    return pd.DataFrame(lines, columns=["user", "item", "time"])

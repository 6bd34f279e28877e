import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import cells_of

from lacunar.compute.ranking.heap import EMPTY
from lacunar.compute.ranking.top_n import ItemIndex, top_of_scores


def sorted_plainly(scores, n, excluded):
    order = np.argsort(np.where(excluded, np.inf, -scores), axis=1, kind="stable")[:, :n]
    return np.where(np.take_along_axis(excluded, order, 1), EMPTY, order)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(
    n_rows=st.sampled_from([1, 5, 70, 600]),
    n_columns=st.sampled_from([1, 17, 128, 700]),
    rank=st.sampled_from([0, 1, 6]),
    n=st.sampled_from([1, 10, 200]),
    seed=st.integers(0, 99),
)
def test_lists_equal_a_stable_sort(dtype, n_rows, n_columns, rank, n, seed):
    # Small whole numbers make every sum exact, and ties common. Uneven lengths make it prune.
    random, n = np.random.default_rng(seed), min(n, n_columns)
    queries = random.integers(-2, 3, (n_rows, rank)).astype(dtype)
    lengths = random.choice([0, 1, 9], (n_columns, 1), p=[0.2, 0.7, 0.1])
    vectors = (random.integers(-2, 3, (n_columns, rank)) * lengths).astype(dtype)
    offsets = random.integers(-3, 3, n_columns) + 1000.0
    seen, allowed = random.random((n_rows, n_columns)) < 0.3, random.random(n_columns) < 0.8
    scores, hidden = queries @ vectors.T + offsets, cells_of(np.where(seen, 1, np.nan))
    expected = sorted_plainly(scores, n, seen | ~allowed)

    for top in (
        ItemIndex(vectors, offsets, 2.0).top(queries, n, hidden, allowed),
        top_of_scores(scores.astype(dtype), n, hidden, allowed),
    ):
        np.testing.assert_array_equal(top.indices, expected)
        rows, places = np.nonzero(expected != EMPTY)
        np.testing.assert_array_equal(
            top.scores[rows, places], scores[rows, expected[rows, places]]
        )

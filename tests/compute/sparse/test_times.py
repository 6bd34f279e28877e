"""Each line keeps its time through every operation."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Times
from lacunar.validation.hold_out import pick

SIDE = st.integers(0, 3)
LINES = st.lists(st.tuples(SIDE, SIDE, st.integers(1, 3), st.integers(0, 9)), max_size=20)
EVEN = np.arange(4) % 2 == 0

# Each operation, and what it does to a line's (row, column). None drops the line.
OPERATIONS = {
    "T": (lambda c: c.T, lambda i, j: (j, i)),
    "T twice": (lambda c: c.T.T, lambda i, j: (i, j)),
    "take": (
        lambda c: c.take(np.array([3, 1], np.int32)),
        lambda i, j: i % 2 and ((3 - i) // 2, j),
    ),
    "part": (lambda c: c.part(slice(1, 4)), lambda i, j: i and (i - 1, j)),
    "keep": (lambda c: c.keep(c.indices > 0), lambda i, j: j and (i, j)),
    "apply": (lambda c: c.apply(np.positive).T, lambda i, j: (j, i)),
    "restricted": (
        lambda c: c.restricted(EVEN, ~EVEN),
        lambda i, j: not i % 2 and j % 2 and (i // 2, j // 2),
    ),
    "stacked": (
        lambda c: Cells.stacked([c.part(slice(2, 4)), c.part(slice(0, 2))]),
        lambda i, j: ((i + 2) % 4, j),
    ),
    "pickled": (lambda c: pickle.loads(pickle.dumps(c)), lambda i, j: (i, j)),
}


def cells_from(lines, timed=True):
    rows, columns, values, times = np.array(lines, float).reshape(-1, 4).T
    sides = rows.astype(np.int32), columns.astype(np.int32)
    return assemble(*sides, values, (4, 4), add=True, times=times if timed else None)


def lines_of(cells):
    return sorted(zip(*(field.tolist() for field in cells.lines()), strict=True))


@pytest.mark.parametrize("name", OPERATIONS)
@given(LINES)
def test_lines_follow_their_cells(name, lines):
    operation, move = OPERATIONS[name]
    expected = [(*place, value, time) for i, j, value, time in lines if (place := move(i, j))]

    assert lines_of(operation(cells_from(lines))) == sorted(expected)
    assert not operation(cells_from(lines, timed=False)).has_times


@given(LINES)
def test_a_hold_out_shares_out_the_lines(lines):
    cells = cells_from(lines)
    held = pick(cells, cells.counts // 2, np.random.default_rng(0))

    assert sorted(lines_of(cells.keep(held)) + lines_of(cells.keep(~held))) == sorted(lines)


@given(LINES)
def test_the_latest_time_is_each_cells_last(lines):
    latest = {(i, j): time for i, j, _, time in sorted(lines, key=lambda line: line[3])}

    assert cells_from(lines).times.latest.tolist() == [latest[pair] for pair in sorted(latest)]


def test_parts_share_one_working_out_of_their_whole(monkeypatch):
    rows, times = np.arange(100, dtype=np.int32), np.arange(100.0)
    cells = assemble(rows, rows, np.ones(100), (100, 100), add=True, times=times).take(rows[::-1])
    lengths, take = [], Times.take
    monkeypatch.setattr(Times, "take", lambda *a: lengths.append(len((t := take(*a)).when)) or t)

    found = [cells.part(slice(k, k + 10)).times.when for k in range(0, 100, 10)]

    assert list(np.concatenate(found)) == list(times[::-1])
    assert sum(lengths) == 200


@pytest.mark.parametrize("add", [False, True])
def test_merging_in_pieces_splits_no_cell(add, monkeypatch):
    random = np.random.default_rng(0)
    rows, columns = np.minimum(random.integers(0, [[12], [9]], (2, 500)), 5).astype(np.int32)
    values, times = np.where(rows == 2, 0.1, 1.0) * random.integers(1, 9, 500), random.random(500)
    whole = assemble(rows, columns, values, (6, 6), add=add, times=times)
    monkeypatch.setattr("lacunar.compute.sparse.assemble._PIECE", 3)

    pieced = assemble(rows, columns, values, (6, 6), add=add, times=times)

    for found, expected in zip(
        pieced.arrays + pieced.times, whole.arrays + whole.times, strict=True
    ):
        np.testing.assert_array_equal(found, expected, strict=True)

"""The stored cells of a table, and the block interface through which models reach them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets, kernel
from lacunar.compute.simd import at
from lacunar.compute.sparse.times import Lines, Times, spanned
from lacunar.runtime.threads import parallel_map, parallel_sum

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Blocks are large enough to repay their dispatch, and small enough to share out and to interrupt.
_SMALLEST_BLOCK, _LARGEST_BLOCK, _USUAL_BLOCKS = 24_000, 250_000, 16
_CELLS_A_COLUMN = 8  # In a wide table a block may grow, so that what it fetches is used again.
_ROW_COST = 4  # In most kernels, a row costs about as much as so many cells.
_LONG_ROW = 100  # Such a row is quicker to copy as a slice than cell by cell.


@dataclass(frozen=True)
class PerRow:
    """Marks an argument of `Cells.run` with one entry a row: each block gets its own slice."""

    array: NDArray[Any]


class Written(PerRow):
    """A `PerRow` argument that the kernel writes to. The blocks' slices stack up in it."""


Rewrite = Callable[["Cells", slice], "Cells"]


class Cells:
    """Compressed sparse rows: row i has `indices[indptr[i]:indptr[i + 1]]`, in rising order.

    While fitting, use only `run`, `run_pairs`, `each`, `rewrite`, `map`, `apply`, `where`, `count`,
    `restricted`, `reblocked`, `take`, `T`, the counts, `shape`, `size` and `dtype`. They make no
    assumption about where the cells live: this class runs them on the thread pool, and
    `SparkCells` on a cluster. No method changes the cells.

    Cells may have `times`, which every method carries along. They are worked out only when read.
    """

    is_local = True
    _times: Callable[[], Times] | None = None

    def __init__(
        self,
        indptr: Offsets,
        indices: Indices,
        values: Floats,
        n_columns: int,
        transpose: Callable[[], "Cells"] | None = None,
        times: Times | Callable[[], Times] | None = None,
    ) -> None:
        self.indptr, self.indices, self.values = indptr, indices, values
        self.shape = (len(indptr) - 1, int(n_columns))
        self.size = len(indices)
        self.dtype = values.dtype
        self._transpose = transpose
        self._times = (lambda: times) if isinstance(times, Times) else times

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> "Cells":
        """Return a table with no cells."""
        indptr = np.zeros(n_rows + 1, np.int64)
        return cls(indptr, np.empty(0, np.int32), np.empty(0, np.float32), n_columns)

    @classmethod
    def identity(cls, n: int) -> "Cells":
        """Return the table with ones on its diagonal."""
        return cls(np.arange(n + 1), np.arange(n, dtype=np.int32), np.ones(n, np.float32), n)

    @classmethod
    def stacked(cls, parts: Sequence["Cells"]) -> "Cells":
        """Return the rows of `parts`, one after another."""
        indptr = np.cumsum(np.concatenate([[0], *(part.counts for part in parts)]))
        indices = np.concatenate([part.indices for part in parts])
        values = np.concatenate([part.values for part in parts])
        any_timed = any(part.has_times for part in parts)
        times = [part.times or Times(np.full(part.size, np.nan)) for part in parts if any_timed]
        joined = Times.stacked(times, [part.values for part in parts]) if times else None
        return Cells(indptr, indices, values, parts[0].shape[1], times=joined)

    @property
    def has_times(self) -> bool:
        """Whether the cells know when their lines happened."""
        return self._times is not None

    @property
    def times(self) -> Times | None:
        """When the lines behind each cell happened."""
        return self._times and self._times()

    @cached_property
    def memo(self) -> dict[str, Any]:
        """Small results that others have worked out from these cells, by name."""
        return {}

    def without_times(self) -> "Cells":
        """Return the same cells with no times."""
        return Cells(*self.arrays, self.shape[1]) if self.has_times else self

    def lines(self) -> Lines:
        """Return a line for each occasion, or with no times for each cell."""
        rows, times = self.row_indices(), self.times
        if times is None or times.amounts is None:
            return Lines(rows, self.indices, self.values, times and times.when)
        counts = times.counts
        return Lines(rows.repeat(counts), self.indices.repeat(counts), times.amounts, times.when)

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """Call `task(indptr, indices, values, *arguments)` on each block of rows.

        `indptr` covers the block's rows and points into `indices` and `values`. Arguments are
        shared by all blocks, except `PerRow` and `Written` ones. What the calls return is added
        up in block order.
        """

        def run_block(rows: slice) -> Any:
            local = [a.array[rows] if isinstance(a, PerRow) else a for a in arguments]
            return task(self.indptr[rows.start : rows.stop + 1], self.indices, self.values, *local)

        return parallel_sum(run_block, self._blocks)

    def run_pairs(
        self, task: Callable[["Cells", slice, "Cells", slice], Any]
    ) -> Iterator[list[Any]]:
        """Call `task(first, its rows, second, its rows)` on every pair of large blocks.

        For each second block in order, yield the results of the first blocks, in order.
        """
        rows = slice(0, self.shape[0])
        yield [task(self, rows, self, rows)]

    def each(self, task: Callable[["Cells", slice], Any]) -> list[Any]:
        """Return `task(block, its rows)` for each large block of rows, in order."""
        return [task(self, slice(0, self.shape[0]))]

    def rewrite(self, step: Rewrite) -> "Cells":
        """Return the cells that `step(block, its rows)` makes of each large block of rows."""
        return step(self, slice(0, self.shape[0]))

    def map(
        self,
        task: Callable[..., None],
        per_row: NDArray[Any],
        per_column: NDArray[Any],
        *shared: Any,
        dtype: DTypeLike,
    ) -> "Cells":
        """Return the same cells with the values that `task` writes.

        It is called as `task(indptr, indices, values, out, per_row, per_column, *shared)`, and
        must treat the two sides alike: `T` of the result calls it with them exchanged.
        """
        out = np.empty(self.size, dtype)
        self.run(task, out, PerRow(per_row), per_column, *shared)
        return self._with(out, lambda: self.T.map(task, per_column, per_row, *shared, dtype=dtype))

    def apply(self, function: Callable[[Floats], Floats]) -> "Cells":
        """Return the same cells with an element-wise `function` of their values."""
        return self._with(function(self.values), lambda: self.T.apply(function))

    def astype(self, dtype: DTypeLike) -> "Cells":
        """Return the cells with values of another precision."""
        return self if self.dtype == dtype else self.apply(lambda values: values.astype(dtype))

    def where(self, test: Callable[[Floats], Flags]) -> "Cells":
        """Return the cells whose values pass an element-wise `test`."""
        return self.keep(test(self.values))

    def count(self, test: Callable[[Floats], Flags]) -> int:
        """Return how many cells pass an element-wise `test`."""
        return int(self.run(_count_passing, test))

    def keep(self, kept: Flags) -> "Cells":
        """Return the cells that `kept` flags, in the order of `values`."""
        if kept.all():
            return self
        times = self._times_at(lambda: np.flatnonzero(kept))
        arrays = self._indptr_of(kept), self.indices[kept], self.values[kept]
        return Cells(*arrays, self.shape[1], times=times)

    def has_any(self, flags: Flags) -> Flags:
        """Flag the rows that have one of the flagged cells."""
        indptr = self._indptr_of(flags)
        return indptr[1:] > indptr[:-1]

    def restricted(self, rows: Flags, columns: Flags) -> "Cells":
        """Return only the flagged rows and columns."""
        kept = self.keep(np.repeat(rows, self.counts) & columns[self.indices])
        positions = np.cumsum(columns, dtype=np.int32) - 1
        indptr, n_columns = kept.indptr[np.append(rows, True)], int(np.count_nonzero(columns))
        return Cells(indptr, positions[kept.indices], kept.values, n_columns, times=kept._times)

    def reblocked(self, *, row_cost: int = _ROW_COST, smallest: int = _SMALLEST_BLOCK) -> "Cells":
        """Return the same cells in other blocks: for a task whose rows are dear, or cells cheap."""
        cells = Cells(*self.arrays, self.shape[1], times=self._times)
        cells._blocks = self._even_blocks(row_cost, smallest)
        return cells

    def gathered(self) -> "Cells":
        """Return the cells in this process."""
        return self

    def for_saving(self) -> "Cells":
        """Return what a model file keeps of the cells."""
        return self

    @cached_property
    def T(self) -> "Cells":
        """The same cells by column, computed once."""
        transposed = self._transpose() if self._transpose else self._sort_by_column()
        # The way back shares our arrays but not `self`: a cycle would delay freeing both.
        arrays, n_columns = self.arrays, self.shape[1]
        transposed._transpose = partial(Cells, *arrays, n_columns, times=self._times)
        transposed._times = self._times_at(lambda: np.argsort(arrays[1], kind="stable"))
        self._transpose = None
        return transposed

    @property
    def is_small(self) -> bool:
        """Whether float64 and a fine tolerance cost too little to do without."""
        return self.size <= 20_000

    @property
    def arrays(self) -> tuple[Offsets, Indices, Floats]:
        """`indptr`, `indices` and `values`, as kernels take them."""
        return self.indptr, self.indices, self.values

    @cached_property
    def counts(self) -> Offsets:
        """The number of cells in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    def column_counts(self) -> Offsets:
        """Return the number of cells in each column, without transposing."""
        counts = np.zeros(self.shape[1], np.int64)
        _count_indices(self.indices, counts)
        return counts

    def row_indices(self) -> Indices:
        """Return the row of each cell, in the order of `values`."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts)

    def take(self, rows: Indices) -> "Cells":
        """Return the given rows, in the given order."""
        if len(rows) == 1:
            return self.part(slice(rows[0], rows[0] + 1))
        starts, stops = self.indptr[rows], self.indptr[rows + 1]
        indptr = np.concatenate([[0], np.cumsum(stops - starts)])
        if indptr[-1] > _LONG_ROW * len(rows):
            runs = list(map(slice, starts.tolist(), stops.tolist()))
            indices = np.concatenate([self.indices[run] for run in runs])
            values = np.concatenate([self.values[run] for run in runs])
        else:
            positions = spanned(starts, stops)[1]
            indices, values = self.indices[positions], self.values[positions]
        times = self._times_at(lambda: spanned(starts, stops)[1])
        return Cells(indptr, indices, values, self.shape[1], times=times)

    def compacted(self) -> tuple["Cells", Indices]:
        """Return the cells without their empty columns, and the columns that are left."""
        if self.size > self.shape[1]:
            return self, np.arange(self.shape[1], dtype=np.int32)
        used, indices = np.unique(self.indices, return_inverse=True)
        arrays = self.indptr, indices.astype(np.int32), self.values
        return Cells(*arrays, len(used), times=self._times), used

    def part(self, rows: slice) -> "Cells":
        """Return a run of rows, sharing their memory."""
        if rows.start == 0 and rows.stop == self.shape[0]:
            return self
        indptr = self.indptr[rows.start : rows.stop + 1]
        cells = slice(indptr[0], indptr[-1])
        arrays = indptr - indptr[0], self.indices[cells], self.values[cells]
        return Cells(*arrays, self.shape[1], times=self._times_at(lambda: cells))

    def to_scipy(self) -> "csr_array":
        """Return a copy as a SciPy array. A stored zero stays stored."""
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32) if self.size < 2**31 else self.indptr
        return csr_array((self.values, self.indices, indptr), self.shape, copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """Let joblib and `copy` take the arrays without the cached transpose."""
        return Cells, (*self.arrays, self.shape[1], None, self.times)

    def _indptr_of(self, kept: Flags) -> Offsets:
        indptr = np.zeros(len(self.indptr), np.int64)
        _count_kept(self.indptr, kept, indptr)
        return indptr

    def _times_at(self, positions: Callable[[], Offsets | slice]) -> Callable[[], Times] | None:
        """Return how to find the times of some of the cells, without keeping `self` alive."""
        source = self._times
        # Each part of these cells will ask for all of their times.
        return source and cache(lambda: source().take(positions()))

    def _with(self, values: Floats, transpose: Callable[[], "Cells"]) -> "Cells":
        cells = Cells(self.indptr, self.indices, values, self.shape[1], transpose, self._times)
        cells._blocks = self._blocks
        return cells

    @cached_property
    def _blocks(self) -> list[slice]:
        return self._even_blocks(_ROW_COST, _SMALLEST_BLOCK)

    def _even_blocks(self, row_cost: int, smallest: int) -> list[slice]:
        n_rows = self.shape[0]
        work = self.size + row_cost * n_rows
        largest = max(_LARGEST_BLOCK, _CELLS_A_COLUMN * self.shape[1])
        per_block = min(max(work // _USUAL_BLOCKS, smallest), largest)
        n_blocks = work // per_block
        if n_blocks <= 1:
            return [slice(0, n_rows)]
        if 2 < n_blocks < _USUAL_BLOCKS:  # An odd one out would leave the other threads idle.
            n_blocks = 1 << round(math.log2(n_blocks))
        return self._split(n_blocks, self.indptr + row_cost * np.arange(n_rows + 1))

    def _split(self, n_blocks: int, work: Offsets) -> list[slice]:
        if n_blocks <= 1:
            return [slice(0, self.shape[0])]
        cuts = np.searchsorted(work, np.linspace(0, work[-1], n_blocks + 1)[1:-1])
        return [slice(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), self.shape[0]}))]

    def _sort_by_column(self) -> "Cells":
        """Counting sort. Each block of rows gets its own stretch of every column to fill."""
        n_rows, n_columns = self.shape
        n_blocks = min(self.size // max(4 * n_columns, _LARGEST_BLOCK), 32)
        blocks = list(enumerate(self._split(n_blocks, self.indptr)))
        cursors = np.zeros((len(blocks), n_columns), np.int64)
        indices, values = np.empty_like(self.indices), np.empty_like(self.values)

        def count(block: tuple[int, slice]) -> None:
            number, rows = block
            cells = slice(self.indptr[rows.start], self.indptr[rows.stop])
            _count_indices(self.indices[cells], cursors[number])

        def scatter(block: tuple[int, slice]) -> None:
            number, rows = block
            source = self.indptr, self.indices, self.values
            _scatter_by_column(rows.start, rows.stop, *source, cursors[number], indices, values)

        parallel_map(count, blocks)
        indptr = np.zeros(n_columns + 1, np.int64)
        _start_cursors(cursors, indptr)
        parallel_map(scatter, blocks)
        return Cells(indptr, indices, values, n_rows)


def _count_passing(
    indptr: Offsets, indices: Indices, values: Floats, test: Callable[[Floats], Flags]
) -> int:
    return int(np.count_nonzero(test(values[indptr[0] : indptr[-1]])))


@kernel
def _count_kept(indptr: Offsets, kept: Flags, out: Offsets) -> None:
    n_kept = 0
    for i in range(1, len(out)):
        for p in range(indptr[i - 1], indptr[i]):
            n_kept += kept[np.uint64(p)]
        out[i] = n_kept


@kernel
def _count_indices(indices: Indices, counts: Offsets) -> None:
    for index in indices:
        counts[np.uint32(index)] += 1


@kernel
def _start_cursors(counts: Offsets, indptr: Offsets) -> None:
    """Turn each block's count in each column into the place at which it starts to write."""
    place = 0
    for j in range(counts.shape[1]):
        for block in range(len(counts)):
            counts[block, j], place = place, place + counts[block, j]
        indptr[j + 1] = place


@kernel
def _scatter_by_column(
    start: int,
    stop: int,
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    cursors: Offsets,
    out_indices: Indices,
    out_values: Floats,
) -> None:
    for i in range(start, stop):
        for p in range(indptr[i], indptr[i + 1]):
            j = np.uint32(at(indices, p))
            position = np.uint64(cursors[j])
            cursors[j] += 1
            out_indices[position] = i
            out_values[position] = at(values, p)

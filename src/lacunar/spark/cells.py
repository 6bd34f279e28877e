"""The block interface on Spark."""

import copy
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, reduce
from operator import add
from typing import Any, NoReturn, cast

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray
from pyspark.sql import DataFrame
from pyspark.sql.functions import broadcast

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells, PerRow, Rewrite, Written
from lacunar.compute.sparse.remote_cells import AbsentCells, RemoteCells
from lacunar.compute.sparse.times import Times
from lacunar.runtime.errors import TableError
from lacunar.runtime.memory import require_memory
from lacunar.spark.blocks import Blocks, Triples, cells_in
from lacunar.spark.shipping import Parcel, as_batch, lines_of, on_worker, raising_ours

_MOST_SAVED = 20_000_000

CHANGED = (
    "Spark lost a part of the table, and its source has changed since it was read. "
    "Read it again, or write it to Parquet and read that."
)


class SparkCells(RemoteCells):
    """Cached blocks, and the steps that turn each into these cells.

    A derived table stores nothing: its steps run again in each job, on the block in hand. So
    lineages never grow, and `T` shuffles at most once for all tables that share their blocks.
    Each `run` is one Spark job, with one broadcast that is released when it ends.
    """

    def __init__(
        self,
        blocks: Blocks,
        shape: tuple[int, int],
        dtype: "np.dtype[Any]",
        steps: tuple[Rewrite, ...] = (),
        transpose: Callable[[], Cells] | None = None,
        has_times: bool = False,
    ) -> None:
        self.blocks, self.shape, self.dtype = blocks, shape, dtype
        self._steps, self._transpose, self._has_times = steps, transpose, has_times

    @classmethod
    def of(cls, blocks: Blocks, shape: tuple[int, int], has_times: bool) -> "SparkCells":
        """Build and cache the blocks, and learn their sizes and precision, in one job."""
        found = cls(blocks, shape, np.dtype(np.float64)).each(
            lambda block, _: (block.counts, block.dtype, _sums(block))
        )
        counts, dtypes, sums = zip(*found, strict=True)
        dtype, first_sums = np.result_type(*dtypes), dict(zip(blocks.starts, sums, strict=True))

        def checked(block: Cells, rows: slice) -> Cells:
            # A lost worker's blocks are built again from the source, which may have moved on.
            if not np.allclose(_sums(block), first_sums[rows.start], rtol=1e-12, atol=0):
                raise TableError(CHANGED)
            return (block if has_times else block.without_times()).astype(dtype)

        cells = cls(blocks, shape, dtype, (checked,), None, has_times)
        vars(cells)["counts"] = np.concatenate(counts)
        return cells

    def each(self, task: Callable[[Cells, slice], Any]) -> list[Any]:
        """Return `task(block, its rows)` for every block, in order."""
        opened = self.opener()
        return _collect(self.blocks.frame, lambda line: task(*opened(line)))

    def opener(self) -> Callable[[list[Any]], tuple[Cells, slice]]:
        """Return the function that turns a line of the blocks' frame into these cells."""
        steps, n_columns = self._steps, self.blocks.n_columns

        def opened(line: list[Any]) -> tuple[Cells, slice]:
            block, rows = cells_in(line, n_columns)
            return reduce(lambda cells, step: step(cells, rows), steps, block), rows

        return opened

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """As `Cells.run`."""

        def run_block(block: Cells, rows: slice) -> tuple[slice, Any, list[NDArray[Any]]]:
            local = [_sliced(argument, rows) for argument in arguments]
            return rows, block.run(task, *local), [a.array for a in local if isinstance(a, Written)]

        outputs, results = [a.array for a in arguments if isinstance(a, Written)], []
        for rows, result, written in self.each(run_block):
            results.append(result)
            for output, part in zip(outputs, written, strict=True):
                output[rows] = part
        return None if results[0] is None else reduce(add, results)

    def run_pairs(self, task: Callable[[Cells, slice, Cells, slice], Any]) -> Iterator[list[Any]]:
        """As `Cells.run_pairs`, with one job for each second block."""
        opened, frame = self.opener(), self.blocks.frame
        for start in self.blocks.starts:
            second = frame.where(frame.start == start).toDF(
                *(f"other_{name}" for name in frame.columns)
            )
            yield _collect(
                frame.crossJoin(broadcast(second)),
                lambda line: task(*opened(line[: len(line) // 2]), *opened(line[len(line) // 2 :])),
            )

    def rewrite(self, step: Rewrite, transpose: Callable[[], Cells] | None = None) -> "SparkCells":
        """As `Cells.rewrite`. Nothing runs until the result is used."""
        times = Times(np.empty(0)) if self.has_times else None
        empty = Cells(*Cells.empty(0, 0).arrays, self.shape[1], times=times)
        sample, steps = step(empty.astype(self.dtype), slice(0, 0)), (*self._steps, step)
        return SparkCells(self.blocks, self.shape, sample.dtype, steps, transpose, sample.has_times)

    @property
    def has_times(self) -> bool:
        """Whether the blocks know when their lines happened."""
        return self._has_times

    def without_times(self) -> Cells:
        """As `Cells.without_times`."""
        return self._same_cells(lambda block, _: block.without_times(), None)

    def map(
        self,
        task: Callable[..., None],
        per_row: NDArray[Any],
        per_column: NDArray[Any],
        *shared: Any,
        dtype: DTypeLike,
    ) -> Cells:
        """As `Cells.map`."""
        mine, theirs = per_row.copy(), per_column.copy()
        return self._same_cells(
            lambda block, rows: block.map(task, mine[rows], theirs, *shared, dtype=dtype),
            lambda: self.T.map(task, theirs, mine, *shared, dtype=dtype),
        )

    def apply(self, function: Callable[[Floats], Floats]) -> Cells:
        """As `Cells.apply`."""
        return self._same_cells(
            lambda block, _: block.apply(function), lambda: self.T.apply(function)
        )

    def where(self, test: Callable[[Floats], Flags]) -> Cells:
        """As `Cells.where`."""
        kept = self.rewrite(lambda block, _: block.where(test), lambda: self.T.where(test))
        return self if kept.size == self.size else kept

    def restricted(self, rows: Flags, columns: Flags) -> Cells:
        """As `Cells.restricted`. It shuffles."""
        at_rows, at_columns = (np.cumsum(kept, dtype=np.int32) - 1 for kept in (rows, columns))

        kept = self.rewrite(
            lambda block, span: block.keep(rows[span].repeat(block.counts) & columns[block.indices])
        )
        return kept._shuffled(
            lambda i, j: (at_rows[i], at_columns[j]), self.counts[rows], int(columns.sum())
        )

    def take(self, rows: Indices) -> Cells:
        """Bring some rows to the driver."""
        require_memory(
            24 * int(self.counts[rows].sum()), "Fetching these rows", "Use lacunar.spark."
        )
        distinct, order = np.unique(rows, return_inverse=True)

        def own(block: Cells, span: slice) -> Cells:
            return block.take(
                distinct[(distinct >= span.start) & (distinct < span.stop)] - span.start
            )

        return Cells.stacked(self.each(own)).take(order.astype(np.int32))

    def gathered(self) -> Cells:
        """Bring all the cells to the driver. Only small, held-out tables need it."""
        return Cells.stacked(self.each(lambda block, _: block))

    def for_saving(self) -> Cells:
        """Return the cells if they are few, and otherwise a record that they were left out."""
        return self.gathered() if self.size <= _MOST_SAVED else self._absent()

    @property
    def size(self) -> int:  # type: ignore[override]
        """The number of cells."""
        return int(self.counts.sum())

    @cached_property
    def counts(self) -> Offsets:
        """The number of cells in each row."""
        return np.concatenate(self.each(lambda block, _: block.counts))

    def column_counts(self) -> Offsets:
        """Return the number of cells in each column, without shuffling."""
        return self._column_counts

    @cached_property
    def T(self) -> Cells:
        """The same cells by column."""
        if self._transpose is not None:
            return self._transpose()
        by_column = self._shuffled(lambda i, j: (j, i), self._column_counts, self.shape[0])
        twin = copy.copy(self)  # The way back shares our blocks but not `self`, to avoid a cycle.
        by_column._transpose = lambda: twin
        return by_column

    def __copy__(self) -> "SparkCells":
        twin = SparkCells(
            self.blocks, self.shape, self.dtype, self._steps, self._transpose, self.has_times
        )
        vars(twin)["counts"] = self.counts
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self._absent().__reduce__()

    def refuse(self) -> NoReturn:
        """Say what to do instead."""
        raise TableError(
            "This needs all the cells on one machine, and they are on Spark. For everyone's lists "
            "use lacunar.spark.recommend. The manual's page on scale says what runs there."
        )

    @cached_property
    def _column_counts(self) -> Offsets:
        counts: Offsets = reduce(add, self.each(lambda block, _: block.column_counts()))
        return counts

    def _absent(self) -> AbsentCells:
        return AbsentCells(self.counts, self._column_counts)

    def _same_cells(self, step: Rewrite, transpose: Callable[[], Cells] | None) -> "SparkCells":
        cells = self.rewrite(step, transpose)
        vars(cells).update(
            {k: v for k, v in vars(self).items() if k in ("counts", "_column_counts")}
        )
        return cells

    def _shuffled(
        self,
        move: Callable[[Indices, Indices], tuple[Indices, Indices]],
        sizes: Offsets,
        n_columns: int,
    ) -> "SparkCells":
        opened = self.opener()

        def to_triples(batches: Iterable[pa.RecordBatch]) -> Iterator[Triples]:
            for block, rows in map(opened, lines_of(batches)):
                i, j, amounts, when = block.lines()
                moved = move(i + np.int32(rows.start), j)
                if (times := block.times) is None or times.amounts is None:
                    yield Triples(*moved, amounts, when, None, None if when is None else amounts)
                else:
                    yield Triples(*moved, block.values.repeat(times.counts), when, None, amounts)

        blocks = Blocks(self.blocks.frame, to_triples, sizes, n_columns, parent=self.blocks)
        cells = SparkCells.of(blocks, (len(sizes), n_columns), self.has_times).astype(self.dtype)
        return cast(SparkCells, cells)


def _sums(block: Cells) -> list[float]:
    return [part.sum(dtype=np.float64) for part in (block.indptr, block.indices, block.values)]


def _sliced(argument: Any, rows: slice) -> Any:
    if isinstance(argument, Written):  # A copy, so that a task that runs again starts afresh.
        return Written(argument.array[rows].copy())
    return PerRow(argument.array[rows]) if isinstance(argument, PerRow) else argument


def _collect(frame: DataFrame, task: Callable[[list[Any]], Any]) -> list[Any]:
    """Return `task` of each line, in the order of the lines' first field."""
    parcel = Parcel(frame, task)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for line in lines_of(batches):
            with on_worker():
                result = parcel.open()(line)
            yield as_batch(start=line[0], result=pickle.dumps(result, protocol=5))

    try:
        with raising_ours():
            results = frame.mapInArrow(run, "start long, result binary").toArrow()
    finally:
        parcel.release()
    return [
        pickle.loads(result)
        for _, result in sorted(lines_of(results.to_batches()), key=lambda line: line[0])
    ]

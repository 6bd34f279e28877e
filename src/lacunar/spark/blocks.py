"""Shuffling (row, column, value) triples, once, into cached blocks of compressed rows."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.functions import col

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Times
from lacunar.spark.shipping import Parcel, as_batch, lines_of, on_worker

_BLOCK_CELLS = 2_500_000
_PIECE = (
    "block long, source long, number long, "
    "rows binary, columns binary, values binary, times binary, places binary, "
    "amounts binary"
)
_BLOCK = "start long, indptr binary, indices binary, values binary, " + ", ".join(
    f"{name} binary" for name in Times._fields
)


class Triples(NamedTuple):
    """Cells in any order, and perhaps repeated. `places` give their true order, if not this.

    With `amounts`, these are the lines of cells that exist already, and `values` are the cells'.
    """

    rows: Indices
    columns: Indices
    values: Floats
    times: Floats | None = None
    places: Offsets | None = None
    amounts: Floats | None = None


class Blocks:
    """A cached frame with one line, and one partition, for each run of rows.

    Its lineage is one shuffle, which Spark repeats for any block that a lost worker held. The
    cache is dropped when nothing refers to it any more.

    Parameters
    ----------
    source, to_triples
        A frame, and the function that turns one partition's Arrow batches into triples.
    sizes
        About how many triples each row has.
    add
        Repeated cells add up. Otherwise the latest wins.
    parent
        What `source` depends on, to be kept as long as this is.
    """

    def __init__(
        self,
        source: DataFrame,
        to_triples: Callable[[Iterable[pa.RecordBatch]], Iterable[Triples]],
        sizes: Offsets,
        n_columns: int,
        *,
        add: bool = False,
        parent: object = None,
    ) -> None:
        n_cores, ends = source.sparkSession.sparkContext.defaultParallelism, np.cumsum(sizes + 4)
        n_blocks = n_cores * -(-int(ends[-1]) // (_BLOCK_CELLS * n_cores))
        cuts = np.searchsorted(ends, np.linspace(0, ends[-1], n_blocks + 1)[1:-1])
        edges = np.unique([0, *cuts, len(sizes)])
        parcel = Parcel(source, to_triples)

        def deal(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with on_worker():
                yield from _dealt(parcel.open()(batches), edges)

        def build(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            start, stop = edges[_partition() :][:2].tolist()
            with on_worker():
                cells = _assembled(batches, (stop - start, n_columns), add)
            arrays = dict(zip(("indptr", "indices", "values"), cells.arrays, strict=True))
            times = (cells.times or Times(np.empty(0)))._asdict()
            yield as_batch(start=start, **arrays, **times)

        pieces = source.mapInArrow(deal, _PIECE).repartitionById(
            len(edges) - 1, col("block").cast("int")
        )
        self.frame = pieces.mapInArrow(build, _BLOCK).persist(StorageLevel.MEMORY_AND_DISK)
        self.starts, self.n_columns, self._parent = edges[:-1].tolist(), n_columns, parent
        weakref.finalize(self, _release, self.frame, parcel).atexit = False


def cells_in(line: list[Any], n_columns: int) -> tuple[Cells, slice]:
    """Return the block that a line of `Blocks.frame` holds, and its rows."""
    start, indptr, indices, values, when, amounts, starts = line
    offsets, columns = (
        np.frombuffer(indptr, np.int64).copy(),
        np.frombuffer(indices, np.int32).copy(),
    )
    times = Times(np.frombuffer(when)) if when.size or not indices.size else None
    if starts.size and times:
        times = Times(
            times.when, _floats(amounts, len(times.when)), np.frombuffer(starts, np.int64)
        )
    cells = Cells(offsets, columns, _floats(values, len(columns)).copy(), n_columns, times=times)
    return cells, slice(start, start + cells.shape[0])


def _floats(buffer: pa.Buffer, length: int) -> Floats:
    return np.frombuffer(buffer, np.float32 if buffer.size == 4 * length else np.float64)


def _partition() -> int:
    context = TaskContext.get()
    return context.partitionId() if context else 0


def _dealt(chunks: Iterable[Triples], edges: Offsets) -> Iterator[pa.RecordBatch]:
    for number, (rows, columns, values, times, places, amounts) in enumerate(chunks):
        blocks = (np.searchsorted(edges, rows, side="right") - 1).astype(
            np.min_scalar_type(len(edges))
        )
        order = np.argsort(blocks, kind="stable")
        for block, ends in enumerate(
            pairwise(np.searchsorted(blocks[order], np.arange(len(edges))))
        ):
            if len(own := order[slice(*ends)]):
                yield as_batch(
                    block=block,
                    source=_partition(),
                    number=number,
                    rows=rows[own] - np.int32(edges[block]),
                    columns=columns[own],
                    values=values[own],
                    times=None if times is None else times[own].astype(np.float64),
                    places=None if places is None else places[own],
                    amounts=None if amounts is None else amounts[own].astype(np.float64),
                )


def _assembled(batches: Iterable[pa.RecordBatch], shape: tuple[int, int], add: bool) -> Cells:
    pieces: list[Any] = [
        (
            *(np.frombuffer(side, np.int32) for side in (rows, columns)),
            _floats(values, rows.size // 4),
            *(np.frombuffer(times), np.frombuffer(amounts), np.frombuffer(places, np.int64)),
        )
        for *_, rows, columns, values, times, places, amounts in sorted(
            lines_of(batches), key=lambda line: line[1:3]
        )
    ]
    if not pieces:
        return Cells.empty(*shape)
    *fields, places = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(places, kind="stable") if len(places) else slice(None)
    rows, columns, values = (field[order] for field in fields[:3])
    times, amounts = (field[order] if len(field) else None for field in fields[3:])
    cells = assemble(rows, columns, values, shape, add=add, times=times)
    if amounts is None:
        return cells
    lines = assemble(rows, columns, amounts, shape, add=add, times=times)
    return Cells(*cells.arrays, shape[1], times=lines.times)


def _release(frame: DataFrame, parcel: Parcel) -> None:
    if frame.sparkSession.sparkContext._jsc is not None:
        frame.unpersist()
        parcel.release()

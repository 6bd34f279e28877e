"""Text or a sheet whose lines are lists of any length, such as baskets."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain, groupby, takewhile

import pyarrow as pa

from lacunar.data.notes import Place, decided
from lacunar.io.formats.dialect import Record, is_filler
from lacunar.io.formats.header_footer import SAMPLE_LINES, skipped_lines
from lacunar.io.grid import Grid
from lacunar.runtime.errors import TableError

# Judgements. With fewer baskets, an entry that never recurs may be chance, and not a title or a
# row's label. With more title lines allowed, real baskets of one item would be skipped.
ENOUGH_BASKETS, _MOST_TITLES = 30, 3


def read_lists(
    lines: Iterable[Record], source: str, place: Callable[[int], Place], header: bool | None
) -> Grid:
    """Return the lines as one field of lists. `place` says where a record starts."""
    runs = groupby(lines, lambda record: is_filler(record.cells))
    paragraphs = [list(run) for is_blank, run in runs if not is_blank]
    if not (records := list(chain.from_iterable(paragraphs))):
        raise TableError(f"{source} is empty.")
    n_set_off = len(paragraphs[0]) if len(paragraphs) == 2 else 0
    titles = [] if header is False else _titles(records, n_set_off)
    records = records[len(titles) :]
    if header is None:
        first = list(filter(None, records[0].cells))
        header = all(re.fullmatch(r"(?i)(item|product)[ _]?\d+", c) for c in first[1:3])
        header = header and len(first) > 1 and _heads_alone(records)
    starts = [record.start for record in records[header:]]
    lists = pa.array([record.cells for record in records[header:]], pa.large_list(pa.string()))
    return Grid(
        source,
        ["items"],
        [pa.chunked_array([lists])],
        lambda line: place(starts[line]),
        notes=(
            decided("The first line is a header" if header else "There is no header", "header"),
            *skipped_lines([record.cells for record in titles], "above"),
        ),
    )


def _heads_alone(records: list[Record]) -> bool:
    """Tell whether no later line has entries like "Item 1", as the first has."""
    stem = records[0].cells[1][:4]
    return not any(c.startswith(stem) for record in records[1:SAMPLE_LINES] for c in record.cells)


def _titles(records: list[Record], n_set_off: int) -> list[Record]:
    """Return the first lines that hold one entry, unlike any other, in a file where that is odd.

    It is odd enough if they are the `n_set_off` lines above the file's only gap.
    """
    lone = list(takewhile(lambda r: sum(map(bool, r.cells)) == 1, records[:_MOST_TITLES]))
    if not lone:
        return []
    uses = Counter(cell for record in records for cell in record.cells)
    titles, rest = list(takewhile(lambda r: uses[r.cells[0]] == 1, lone)), records[len(lone) :]
    if 0 < n_set_off <= len(titles) and len(records) > n_set_off + _MOST_TITLES:
        return titles[:n_set_off]
    n_alike = sum(uses[r.cells[0]] == 1 for r in rest if sum(map(bool, r.cells)) == 1)
    return titles if len(records) >= ENOUGH_BASKETS and n_alike <= len(rest) / 1000 else []

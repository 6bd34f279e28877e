"""The command that shows what was read, and why."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lacunar.cli.escaping import printable
from lacunar.cli.output import OutputOptions
from lacunar.cli.reading import DataPath, ReadOptions, roles_line
from lacunar.data.notes import Decision, changes, flag
from lacunar.runtime.errors import counted, listed

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from lacunar.data.labels import Labels
    from lacunar.data.table import Table

Fact = tuple[str, str, str]
"""A section, what was found, and the option that overrides it, without its dashes."""

_BAR = 24


def describe(
    data: DataPath,
    /,
    *,
    reading: ReadOptions = ReadOptions(),
    writing: OutputOptions = OutputOptions(),
) -> None:
    """Show how a table is read, what is merged and dropped, and what it holds."""
    from lacunar.data.strays import without_strays

    writing.check(data, reading.titles)
    facts = list(_facts(without_strays(reading.read(data))))
    if writing.output or writing.format in ("csv", "json"):
        import pandas as pd

        writing.write(pd.DataFrame(facts, columns=["section", "finding", "option"]))
    else:
        sys.stdout.buffer.write(f"{_page(facts)}\n".encode(errors="replace"))


def _page(facts: list[Fact]) -> str:
    width = min(max((len(finding) for _, finding, option in facts if option), default=0), 76)
    lines, heading = [], None
    for section, finding, option in facts:
        if section != heading:
            lines += ["", heading := section]
        lines.append(f"  {printable(finding):{width}}  {option and f'--{option}'}".rstrip())
    return "\n".join(lines[1:])


def _facts(table: "Table") -> Iterator[Fact]:
    import numpy as np

    n_rows, n_columns = table.shape
    filled = f"{100 * table.n_cells / (n_rows * n_columns):.3g}% filled"
    size = f"{counted(n_rows, 'row')} x {counted(n_columns, 'column')} of {table.kind}"
    yield "Table", f"{size}: {counted(table.n_cells, 'cell')}, {filled}", ""
    yield from (("Table", line, "") for line in filter(None, [roles_line(table)]))
    yield "Table", _side("Rows", table.rows, table.cells.counts), ""
    by_column = np.bincount(table.cells.indices, minlength=n_columns)
    yield "Table", _side("Columns", table.columns, by_column), ""
    yield from (("Table", line, "") for line in _period(table))
    for note in table.notes:
        if isinstance(note, Decision):
            yield "Decisions", note.finding, flag(note.topic)
    yield from (("Notes", note, "") for note in changes(table.notes))
    if table.n_cells:
        yield from (("Values", line, "") for line in _distribution(table))


def _side(name: str, labels: "Labels", counts: "NDArray[Any]") -> str:
    import numpy as np

    empty = f"; {n:,} empty" if (n := np.count_nonzero(counts == 0)) else ""
    cells = f"{counts.min():,} to {counts.max():,} cells each, median {np.median(counts):,g}"
    return f"{name}: {listed(labels, 3)}; {cells}{empty}"


def _period(table: "Table") -> Iterator[str]:
    import numpy as np

    from lacunar.data.clock import Clock, spelled_time

    rows, columns, _, times = table.cells.lines()
    if times is None or np.isnan(times).all():
        return
    clock = Clock.of(table.cells)
    now = clock.now if clock else float(np.nanmax(times))
    yield f"Times: {spelled_time(float(np.nanmin(times)))} to {spelled_time(now)}"
    if len(late := np.flatnonzero(times > now)):
        first = late[:3]
        sides = table.rows.take(rows[first]), table.columns.take(columns[first])
        named = "; ".join(
            f"{spelled_time(time)} in row {row!r}, column {column!r}"
            for time, row, column in zip(times[first], *sides, strict=True)
        )
        more = "; ..." * (len(late) > 3)
        yield f"{counted(len(late), 'line')} dated long after the rest: {named}{more}"


def _distribution(table: "Table") -> Iterator[str]:
    import numpy as np

    values, scale = table.cells.values, table.scale
    yield (
        f"From {scale.lowest:,g} to {scale.highest:,g}, mean {scale.mean:,g}, "
        f"standard deviation {scale.spread:,g}"
    )
    if not scale.is_short:
        shares = 0.01, 0.25, 0.5, 0.75, 0.99
        quantiles = zip(shares, np.quantile(values, shares, method="nearest"), strict=True)
        yield "Percentiles: " + "; ".join(f"{share:.0%} {value:,g}" for share, value in quantiles)
        return
    steps, counts = np.unique(values, return_counts=True)
    for step, count in zip(steps, counts, strict=True):
        bar = "█" * round(_BAR * count / counts.max())
        yield f"{step:>8,g} {count:>12,} {count / len(values):>6.1%}  {bar}".rstrip()

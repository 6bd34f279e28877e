"""The line of totals that exports put below their data."""

from collections.abc import Callable
from dataclasses import replace

from lacunar.data.notes import omitted
from lacunar.io.fields.content import Content
from lacunar.io.fields.names import is_total_name
from lacunar.io.grid import Grid, is_text


def without_total_line(grid: Grid, fields: list[int], confirm: Callable[[], bool]) -> Grid:
    """Drop a last line that says "Total" in one of `fields`.

    Among numbers or dates the word is proof enough. Among labels it may be one of them, and
    `confirm` decides.
    """
    texts = [grid.fields[j] for j in fields if is_text(grid.fields[j])] if len(grid) > 1 else []
    above = [Content(field[:-1]) for field in texts if is_total_name(field[-1].as_py())]
    if not above or not (above[0].is_numeric or above[0].is_date or confirm()):
        return grid
    note = omitted("unused", f"{grid.place(len(grid) - 1)}: it holds totals.")
    return replace(grid, fields=[field[:-1] for field in grid.fields]).noting(note)

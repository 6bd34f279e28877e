"""Refusing once: what the fields hold, and each whole set of options that would settle a doubt."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from lacunar.data.notes import option
from lacunar.io.grid import Grid
from lacunar.io.options import NO_FIELD, ROLES, LayoutError, Options, UndecidedError
from lacunar.runtime.errors import TableError, listed

Choice = Mapping[str, Any]
"""Options that settle a doubt. A role has the position of its field, or None."""

_FIELDS_SHOWN, _CHOICES_SHOWN, _LINES_TRIED = 40, 6, 20_000
_REASONS = {
    "survey": "each line seems to be one respondent's answers, which `lacunar ca --mca` maps",
    "texts": "each line seems to hold a text, which `lacunar ca --text FIELD` maps",
    "list": "there is no field of users: each line has a different item",
    "close": "each line could be one cell, or a row of a matrix",
    "none": "no two fields look like users and items",
}


def undecided(grid: Grid, reason: str, choices: Sequence[Choice]) -> UndecidedError:
    """Word a doubt, with some values of each field."""
    lines = [f"In {grid.source}, {reason}. Its fields are:"]
    names = [grid.called(j).removeprefix("field ") for j in range(len(grid.fields[:_FIELDS_SHOWN]))]
    for name, field in zip(names, grid.fields, strict=False):
        cells = dict.fromkeys(map(str, field[:200].drop_null().to_pylist()))
        shown = [cell if len(cell) <= 24 else f"{cell[:21]}..." for cell in islice(cells, 3)]
        lines.append(f"  {name:{max(map(len, names))}}  {listed(shown) or 'empty'}")
    if n_more := len(grid.fields) - len(names):
        lines.append(f"  and {n_more:,} more")
    if not choices:
        lines.append(
            f"Name the users and the items with {option('row')} and {option('column')}, or pass "
            f"{option('layout', 'wide')} for a matrix."
        )
    named = [{k: _named(grid, v) if k in ROLES else v for k, v in c.items()} for c in choices]
    return UndecidedError(lines, named)


def no_layout(
    grid: Grid, reading: str | None, is_close: bool, pair: tuple[int, int] | None
) -> LayoutError:
    """Word why a grid is no table: another `reading` is ahead, two are close, or none fits."""
    if len(grid.usable(())) < 2:
        return LayoutError(
            f"{grid.source} has only one field. Check {option('separator')}, or pass "
            f"{option('layout', 'baskets')} if each line is a list of items."
        )
    choices: list[Choice] = [{"layout": "wide"}]
    if pair:
        choices.append({"layout": "long", "row": pair[0], "column": pair[1]})
    reason = _REASONS[reading or ("close" if is_close else "none")]
    return undecided(grid, reason, [] if reading == "list" else choices)


def with_whole_choices(
    error: UndecidedError, grid: Grid, options: Options, read: Callable[[Grid, Options], object]
) -> UndecidedError:
    """Try each choice on the first lines, and add what it still needs. One that fails goes."""
    first = replace(grid, fields=[field[:_LINES_TRIED] for field in grid.fields], as_text=None)

    def whole(choice: dict[str, Any]) -> Iterator[dict[str, Any]]:
        try:
            read(first, replace(options, **choice))
        except UndecidedError as doubt:
            for more in doubt.choices:
                if more.keys() - choice.keys():
                    yield from whole(choice | more)
        except TableError:
            return
        else:
            yield choice

    tried = [list(islice(whole(c), _CHOICES_SHOWN)) for c in error.choices[:_CHOICES_SHOWN]]
    share = _CHOICES_SHOWN // max(sum(map(bool, tried)), 1)
    return UndecidedError(
        error.lines, [c for found in tried for c in found[:share]] or error.choices
    )


def _named(grid: Grid, field: int | None) -> str | int:
    if field is None:
        return NO_FIELD
    name = grid.names[field]
    is_safe = grid.has_header and name.isprintable() and name[:1] not in ("", "-")
    return name if is_safe and grid.names.count(name) == 1 else field + 1

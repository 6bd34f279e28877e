"""Naming many fields at once: lists, ranges and patterns."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import partial

from lacunar.io.grid import Grid
from lacunar.io.options import FieldName
from lacunar.runtime.errors import LacunarError, TableError, listed

_RANGE_MARK = re.compile(r":|\.\.|-")


def find_fields(grid: Grid, entries: Iterable[FieldName], role: str) -> list[int]:
    """Return the positions of the fields that the option `role` names, each once.

    An entry is a name, a position from 1, a range such as "Q1:Q9" or "19-36", a pattern such as
    "Q5_*", or several of these with commas between. A field's own name always means that field.
    """
    find = partial(grid.find, role=role)
    return list(dict.fromkeys(j for x in entries for j in expanded(str(x), grid.names, find)))


def expanded(entry: str, names: Sequence[str], find: Callable[[str], int]) -> list[int]:
    """Return the positions among `names` that an entry means. `find` looks up or refuses one."""
    if entry.casefold() in map(str.casefold, names):
        return [find(entry)]
    if "," in entry:
        parts = filter(None, map(str.strip, entry.split(",")))
        return [j for part in parts for j in expanded(part, names, find)]
    if "*" in entry:
        pattern = translate(re.sub(r"[?\[]", r"[\g<0>]", entry))  # Only the star is special.
        if found := [j for j, name in enumerate(names) if re.match(pattern, name, re.IGNORECASE)]:
            return found
        raise TableError(f"Nothing matches {entry!r} among {listed(names, 10)}.")
    halves = [(entry[: m.start()], entry[m.end() :]) for m in _RANGE_MARK.finditer(entry)]
    for pair in halves:  # A name may hold a mark too.
        with suppress(LacunarError):
            first, last = sorted(find(end.strip()) for end in pair)
            return list(range(first, last + 1))
    # A grid would take all of "Q1:Q99" for Q1. Let it word which end is unknown.
    ends = halves[0] if ":" in entry and len(halves) == 1 else [entry]
    return [find(end.strip()) for end in ends]

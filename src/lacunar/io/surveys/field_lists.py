"""Naming many fields at once: lists, ranges and patterns."""

import re
from collections.abc import Iterable
from contextlib import suppress

from lacunar.io.grid import Grid
from lacunar.io.options import FieldName, option
from lacunar.runtime.errors import TableError, listed

_RANGE_MARK = re.compile(r":|\.\.|-")


def find_fields(grid: Grid, entries: Iterable[FieldName], role: str) -> list[int]:
    """Return the positions of the fields that the option `role` names, each once.

    An entry is a name, a position from 1, a range such as "Q1:Q9" or "19-36", a pattern such as
    "Q5_*", or several of these with commas between. A field's own name always means that field.
    """
    return list(dict.fromkeys(j for entry in entries for j in _find(grid, str(entry), role)))


def _find(grid: Grid, entry: str, role: str) -> list[int]:
    if entry.casefold() in map(str.casefold, grid.names):
        return [grid.find(entry, role)]
    if "," in entry:
        return find_fields(grid, filter(None, map(str.strip, entry.split(","))), role)
    if "*" in entry:
        matches = re.compile(".*".join(map(re.escape, entry.split("*"))), re.IGNORECASE).fullmatch
        if found := [j for j, name in enumerate(grid.names) if matches(name)]:
            return found
        raise TableError(
            f"No field of {grid.source} matches {entry!r} ({option(role)}). "
            f"Its fields are {listed(grid.names, 10)}."
        )
    halves = [(entry[: m.start()], entry[m.end() :]) for m in _RANGE_MARK.finditer(entry)]
    for pair in halves:  # A name may hold a mark too.
        with suppress(TableError):
            first, last = sorted(grid.find(end.strip(), role) for end in pair)
            return list(range(first, last + 1))
    # Alone, `find` would take "Q1:Q99" for Q1. Let it word which end is unknown.
    ends = halves[0] if ":" in entry and len(halves) == 1 else [entry]
    return [grid.find(end.strip(), role) for end in ends]

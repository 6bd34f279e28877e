"""Logs of events: the fields that hold each line's kind and its order, and what kinds weigh."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Floats
from lacunar.data.event_kinds import kind_key, known_weights, no_weight
from lacunar.data.notes import Note, option
from lacunar.io.fields.ids import to_ids
from lacunar.io.fields.names import key_of, meaning_of
from lacunar.io.fields.numbers import is_missing
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import Fields, Roles
from lacunar.io.options import NO_FIELD, Options
from lacunar.runtime.errors import TableError, listed

_KIND_NAME = re.compile("(event|action|behaviou?r|interaction|activity)(type|name|kind)?|type")
_ORDER_NAMES = (  # The number of a basket comes before a position within it.
    re.compile("basket|(basket|order|visit|session)(number|num|no|nr|seq|sequence)"),
    re.compile("(position|pos|step|sequence|seq)(number|num|no|nr|index)?"),
)
_STEP = re.compile(r"\d{1,8}(\.0)?")  # A larger number would pass for seconds since 1970.


class NoWeightError(TableError):
    """Some line is of a kind that has no weight."""


def event_roles(fields: Fields) -> Roles:
    """Assign the fields of a long table, with its kinds of event, and its order if undated."""
    event, order, options = _kind_field(fields), _order_field(fields), fields.options
    if event is None and order is None:
        return fields.roles()
    skipped = (*options.skip, *(j + 1 for j in (event, order) if j is not None))
    try:
        roles = Fields(fields.grid, replace(options, skip=skipped)).roles()
    except TableError:
        if options.asks_for_events:
            raise
        return fields.roles()  # The field is needed for the users or the items.
    return replace(roles, event=event, time=order if roles.time is None else roles.time)


def weights_in(grid: Grid, roles: Roles, options: Options) -> tuple[Floats | None, Note | None]:
    """Return each line's weight, unless the kinds go unused, and a note that says which."""
    if (field := roles.event) is None:
        return None, None
    meaning = None if roles.value is None else meaning_of(grid.names[roles.value])
    if (options.kind or (meaning and meaning.kind)) == "ratings":
        fault = (
            f"{grid.source} has ratings, and kinds of event in {grid.called(field)}, which make "
            f"counts. To weigh the events, pass {option('value', NO_FIELD)}, and no kind."
        )
        if options.asks_for_events:
            raise TableError(fault)
    else:
        try:
            weights, used = to_weights(grid.fields[field], lambda k: grid.at(k, field), options)
            return weights, weights_note(grid.called(field), used)
        except NoWeightError as error:
            if options.asks_for_events or options.fitted_weights:
                raise
            fault = str(error)
    return None, Note(f"The kinds of event are not used: {fault}", "unweighed")


def to_weights(
    field: pa.ChunkedArray, at: Callable[[int], str], options: Options
) -> tuple[Floats, dict[str, float]]:
    """Return each line's weight, or NaN where it has no kind, and the weight of each kind."""
    codes, labels = to_ids(field, at)
    known, kinds = known_weights(options.weights), list(map(str, labels.tolist()))
    weights = np.array([*(known.get(kind_key(kind), np.inf) for kind in kinds), np.nan])
    if (unknown := np.isinf(weights)[codes]).any():
        line = int(unknown.argmax())
        others = [k for k, w in zip(kinds, weights, strict=False) if w == np.inf]
        others.remove(kind := kinds[codes[line]])
        also = f" Also without one: {listed(others, 8)}." if others else ""
        raise NoWeightError(f"{at(line)}: {no_weight(kind, options.weights)}{also}")
    found = {kind_key(k): (k, w) for k, w in zip(kinds, weights.tolist(), strict=False)}
    return weights[codes], dict(found.values())


def weights_note(field: str, weights: dict[str, float]) -> Note:
    """Record what the kinds in a field weigh. It is no `Decision`, so every command prints it."""
    each = ", ".join(f"{kind} {weight:g}" for kind, weight in weights.items())
    text = f"The events in {field} weigh: {each}. To change that: {option('event_weights')}."
    return Note(text, "event_weights", weights)


def weighed(quantities: Floats, weights: Floats) -> Floats:
    """Return the lines' counts. A blank quantity is 1, and a return of either sign subtracts."""
    counts = np.where(np.isnan(quantities), 1.0, quantities) * weights
    return np.where(weights < 0, -np.abs(counts), counts)


def _kind_field(fields: Fields) -> int | None:
    grid, options = fields.grid, fields.options
    if options.event not in (None, NO_FIELD):
        if (field := grid.find(str(options.event), "event")) in fields.given.values():
            raise TableError(
                f"In {grid.source}, {grid.called(field)} is given two roles. Each needs its own."
            )
        return field
    named = _unclaimed(fields, _KIND_NAME) if options.event is None else []
    known = known_weights(options.weights)
    counts = {j: sum(kind_key(cell) in known for cell in fields.content[j].cells) for j in named}
    if any(counts.values()) or (named and (options.event_weights or options.fitted_weights)):
        return max(named, key=counts.__getitem__)
    if options.event_weights:
        raise TableError(
            f"{option('event_weights')} needs a field with the kinds of event. Name it with "
            f"{option('event')}: {grid.source} has {listed(grid.names, 10)}."
        )
    return None


def _order_field(fields: Fields) -> int | None:
    for j in (j for names in _ORDER_NAMES for j in _unclaimed(fields, names)):
        name, content = fields.grid.names[j], fields.content[j]
        cells = [cell for cell in content.cells if cell and cell != name and not is_missing(cell)]
        if "time" not in fields.given and cells and all(map(_STEP.fullmatch, cells)):
            with suppress(TableError):
                if not meaning_of(name) or j != fields.pair_roles()["row"]:
                    return j
    return None


def _unclaimed(fields: Fields, names: re.Pattern[str]) -> list[int]:
    free = (j for j in fields.proper if j not in fields.given.values())
    return [j for j in free if names.fullmatch(key_of(fields.grid.names[j]))]

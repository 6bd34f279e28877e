"""Logs of events: what each line's kind weighs."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Floats
from lacunar.data.event_kinds import kind_key, known_weights, no_weight
from lacunar.data.notes import Note, option
from lacunar.io.fields.ids import field_ids, to_ids
from lacunar.io.fields.names import meaning_of
from lacunar.io.grid import Grid
from lacunar.io.layouts.refusal import undecided
from lacunar.io.layouts.roles import Roles
from lacunar.io.options import NO_FIELD, Options
from lacunar.runtime.errors import TableError, listed


class NoWeightError(TableError):
    """Some line is of a kind that has no weight."""


def weights_in(grid: Grid, roles: Roles, options: Options) -> tuple[Floats | None, Note | None]:
    """Return each line's weight, unless the kinds go unused, and a note that says which."""
    if (field := roles.event) is None:
        if options.event_weights:
            raise TableError(
                f"{option('event_weights')} needs a field with the kinds of event. Name it with "
                f"{option('event')}: {grid.source} has {listed(grid.names, 10)}."
            )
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
            _refuse_to_like_dislikes(grid, field, options)
    return None, Note(f"The kinds of event are not used: {fault}", "unweighed")


def _refuse_to_like_dislikes(grid: Grid, field: int, options: Options) -> None:
    """Counting every line alike would turn dislikes into likes, so ask for the missing weights."""
    kinds = list(map(str, field_ids(grid, field).labels.tolist()))
    if "dislike" in map(kind_key, kinds):
        unknown = [kind for kind in kinds if kind_key(kind) not in known_weights({})]
        choices = [{"event_weights": dict.fromkeys(unknown[:20], weight)} for weight in (1, 0)]
        doubt = f"{grid.called(field)} has dislikes, and no weight for {listed(unknown)}"
        raise undecided(grid, doubt, choices)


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

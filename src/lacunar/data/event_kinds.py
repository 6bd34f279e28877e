"""Kinds of event, such as views and purchases, and what each weighs."""

from collections.abc import Mapping

from lacunar.data.notes import option
from lacunar.data.table import Table
from lacunar.runtime.errors import ParameterError, listed, suggestion

# A judgement: five views, or two additions to a cart, tell as much as one purchase.
USUAL_WEIGHTS = {"view": 0.2, "click": 0.2, "cart": 0.5, "purchase": 1.0, "dislike": -1.0}


def weight_of(event: str | None, table: Table) -> float:
    """Return what an event of this kind weighs in `table`. One of no kind weighs 1."""
    if event is None:
        return 1.0
    if table.kind == "ratings":
        raise ParameterError(f"The model holds ratings, so give one, and not the event {event!r}.")
    return find_weight(event, table.event_weights or USUAL_WEIGHTS)


def find_weight(event: str, weights: Mapping[str, float]) -> float:
    """Look a kind up, in any letter case."""
    by_key = {name.strip().casefold(): weight for name, weight in weights.items()}
    if (weight := by_key.get(str(event).strip().casefold())) is None:
        raise ParameterError(
            f"The event {listed([event])} has no weight. These do: {listed(list(weights), 8)}. Give "
            f"it one when reading: {option('event_weights')}.{suggestion(str(event), weights)}"
        )
    return weight

"""Kinds of event, such as views and purchases, and what each weighs."""

import re
from collections.abc import Mapping

from lacunar.data.notes import option
from lacunar.data.table import Table
from lacunar.runtime.errors import ParameterError, listed, suggestion

# A judgement: five views, or two additions to a cart, tell as much as one purchase.
_SPELLINGS = {
    0.2: "view click viewed clicked page_view pv view_item item_view product_view view_product "
    "product_viewed viewed_product view_content detail detail_view detail_page_view select_item "
    "product_click product_clicked read",
    0.5: "cart add_to_cart added_to_cart add_cart cart_add add_to_basket add_to_bag product_added "
    "wishlist add_to_wishlist fav favorite favourite bookmark checkout begin_checkout",
    1.0: "purchase purchased purchase_complete buy bought order ordered order_completed "
    "ordered_product transaction sale like star play",
    -0.5: "remove_from_cart removed_from_cart cart_remove product_removed",
    -1.0: "dislike return returned refund refunded",
}
USUAL_WEIGHTS = {kind: weight for weight, kinds in _SPELLINGS.items() for kind in kinds.split()}


def weight_of(event: str | None, table: Table) -> float:
    """Return what an event of this kind weighs in `table`. One of no kind weighs 1."""
    if event is None:
        return 1.0
    if table.kind == "ratings":
        raise ParameterError(f"The model holds ratings, so give one, and not the event {event!r}.")
    if (weight := known_weights(table.event_weights).get(kind_key(event))) is None:
        raise ParameterError(no_weight(event, table.event_weights))
    return weight


def kind_key(event: object) -> str:
    """Return what all spellings of a kind share: `add_to_cart`, `Add to cart` and `addToCart`."""
    return re.sub(r"\s|(?<=\w)[_-](?=\w)", "", str(event)).casefold()


_USUAL_BY_KEY = {kind_key(kind): weight for kind, weight in USUAL_WEIGHTS.items()}


def known_weights(given: Mapping[str, float]) -> dict[str, float]:
    """Return the usual weights, overridden by the `given` ones, by `kind_key`."""
    return _USUAL_BY_KEY | {kind_key(kind): weight for kind, weight in given.items()}


def share_of_kinds(cells: list[str], given: Mapping[str, float]) -> float:
    """Return the share of `cells` that name a kind of event with a weight."""
    known = known_weights(given)
    return sum(kind_key(cell) in known for cell in cells) / max(len(cells), 1)


def no_weight(event: object, given: Mapping[str, float]) -> str:
    """Say that a kind has no weight, and how to give it one."""
    examples = list(given) or ["view", "click", "cart", "purchase", "return", "dislike"]
    return (
        f"The event {listed([event])} has no weight. These do: {listed(examples, 8)}. Give it one "
        f"when reading, or 0 to drop it: {option('event_weights')}."
        f"{suggestion(str(event), {**USUAL_WEIGHTS, **given})}"
    )

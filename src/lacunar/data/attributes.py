"""What a product file says of each item. It serves rules and display alone."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lacunar.data.labels import UNKNOWN, Labels

TYPES = pa.bool_(), pa.int64(), pa.float64(), pa.large_string()

_YES = "true yes y t ja oui si sí wahr vrai verdadero x ✓ instock available"
_NO = "false no n f nein non falsch faux falso outofstock soldout unavailable"
_TRUTHS = dict.fromkeys([*_YES.split(), "1"], True) | dict.fromkeys([*_NO.split(), "0"], False)
_SPACERS = str.maketrans("", "", " _-")


@dataclass(frozen=True, eq=False, repr=False)
class Attributes:
    """Named fields with a value, or null, for each of some items. It never changes.

    The items need not be a model's: one that is not yet sold has its attributes waiting.
    """

    items: Labels
    names: list[str]
    fields: list[pa.Array]

    def __post_init__(self) -> None:
        is_sound = all(len(f) == len(self.items) and f.type in TYPES for f in self.fields)
        if not is_sound or len(self.names) != len(self.fields):
            raise ValueError("the attributes do not fit their items")

    def of(self, item: Any) -> dict[str, Any]:
        """Return one item's attributes by name. An item that is not listed has none."""
        if (line := int(self.items.find([item])[0])) == UNKNOWN:
            return {}
        return {name: f[line].as_py() for name, f in zip(self.names, self.fields, strict=True)}

    def __repr__(self) -> str:
        return f"<Attributes of {len(self.items):,} items: {', '.join(self.names)}>"


def truth_of(text: str) -> bool | None:
    """Return the yes or no that a cell spells, if it does.

    >>> [truth_of(text) for text in ("TRUE", "n", "Out of stock", "maybe")]
    [True, False, False, None]
    """
    return _TRUTHS.get(text.casefold().translate(_SPACERS)) if text[:1] != "-" else None

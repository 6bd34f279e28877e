"""The options of the reader."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from lacunar.data.notes import flags_of
from lacunar.data.notes import option as option
from lacunar.runtime.errors import ParameterError, TableError, listed, suggestion

Layout = Literal["long", "wide", "baskets"]
FieldName = str | int
"""A field's name, or else its position counted from 1."""

NO_FIELD = "none"
"""Given in place of a field's name, this says that no field has the role."""

ROLES = ("row", "column", "value", "time")

_SYNONYMS = dict.fromkeys(
    ("user", "users", "item", "items", "rating", "timestamp"),
    " Name the users' field with row=, the items' with column=, and others with value= and time=.",
)
_CHOICES = {
    "kind": ("ratings", "counts"),
    "layout": ("long", "wide", "baskets"),
    "decimal": (".", ","),
    "date_order": ("day-first", "month-first"),
    "header": (True, False),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user has settled. `lacunar.read` documents each; None leaves it to the reader.

    `fitted_weights` are a model's `event_weights`, for new lines that may or may not have kinds.
    """

    row: FieldName | None = None
    column: FieldName | None = None
    value: FieldName | None = None
    time: FieldName | None = None
    event: FieldName | None = None
    event_weights: Mapping[str, float] | None = None
    fitted_weights: Mapping[str, float] | None = None
    kind: Literal["ratings", "counts"] | None = None
    layout: Layout | None = None
    titles: Any = None
    title: FieldName | None = None
    row_names: Any = None
    missing: tuple[str | float, ...] = ()
    skip: tuple[FieldName, ...] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    query: str | None = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Check the options that a user passed."""
        known = cls.__dataclass_fields__
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if name not in known:
                hint = _SYNONYMS.get(name.partition("_")[0]) or suggestion(name, known)
                raise ParameterError(f"The reader has no option {name!r}.{hint}")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise ParameterError(
                    f"{option(name)} must be one of {listed(_CHOICES[name])}, not {value!r}."
                )
            if name in ("missing", "skip"):
                many = isinstance(value, Iterable) and not isinstance(value, str)
                given[name] = tuple(value) if many else (value,)
            if name == "event_weights":
                given[name] = _checked_weights(value)
        return cls(**given)

    @property
    def asks_for_events(self) -> bool:
        """Whether the user said that the lines have kinds of event."""
        return self.event not in (None, NO_FIELD) or bool(self.event_weights)

    @property
    def keeps_codes(self) -> bool:
        """Whether the user said that no number stands for a missing value."""
        return NO_FIELD in self.missing

    @property
    def weights(self) -> dict[str, float]:
        """The weights that override the usual ones."""
        return dict(self.event_weights or self.fitted_weights or {})


def _checked_weights(weights: Any) -> dict[str, float]:
    if not hasattr(weights, "items") or not all(
        isinstance(weight, Real) and abs(float(weight)) < 1e15 for _, weight in weights.items()
    ):
        raise ParameterError(
            f"{option('event_weights')} must give a finite number for each kind of event, such as "
            f"{{'view': 0.2}}, not {listed([weights])}."
        )
    return {str(kind): float(weight) for kind, weight in weights.items()}


class LayoutError(TableError):
    """The source does not fit the layout that was tried, or fits two."""


class UndecidedError(LayoutError):
    """No reading is clearly ahead. Each of `choices` has the options of `read` for one."""

    def __init__(self, lines: list[str], choices: list[dict[str, Any]]) -> None:
        super().__init__(lines, choices)
        self.lines, self.choices = lines, choices

    def __str__(self) -> str:
        spelled = [
            f"  {', '.join(f'{name}={value!r}' for name, value in choice.items())}"
            f" / {shlex.join(flags_of(choice))}"
            for choice in self.choices
        ]
        return "\n".join([*self.lines, *["Pass one of:"] * bool(spelled), *spelled])

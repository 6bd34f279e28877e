"""The options of the reader."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from lacunar.data.notes import option as option
from lacunar.runtime.errors import ParameterError, TableError, listed, suggestion

Layout = Literal["long", "wide", "baskets"]
FieldName = str | int
"""A field's name, or else its position counted from 1."""

NO_FIELD = "none"
"""Given in place of a field's name, this says that no field has the role."""

ROLES = ("row", "column", "value", "time")

_CHOICES = {
    "kind": ("ratings", "counts"),
    "layout": ("long", "wide", "baskets"),
    "decimal": (".", ","),
    "date_order": ("day-first", "month-first"),
    "header": (True, False),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user has settled. `lacunar.read` documents each; None leaves it to the reader."""

    row: FieldName | None = None
    column: FieldName | None = None
    value: FieldName | None = None
    time: FieldName | None = None
    kind: Literal["ratings", "counts"] | None = None
    layout: Layout | None = None
    titles: Any = None
    missing: tuple[str | float, ...] = ()
    skip: tuple[FieldName, ...] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Check the options that a user passed."""
        known = cls.__dataclass_fields__
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if name not in known:
                raise ParameterError(f"The reader has no option {name!r}.{suggestion(name, known)}")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise ParameterError(
                    f"{option(name)} must be one of {listed(_CHOICES[name])}, not {value!r}."
                )
            if name in ("missing", "skip"):
                many = isinstance(value, Iterable) and not isinstance(value, str)
                given[name] = tuple(value) if many else (value,)
        return cls(**given)


class LayoutError(TableError):
    """The source does not fit the layout that was tried, or fits two."""

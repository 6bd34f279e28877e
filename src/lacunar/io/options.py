"""The options of the reader, and how messages and notes name them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from lacunar.runtime.errors import ParameterError, listed, suggestion

Layout = Literal["long", "wide", "baskets"]
FieldName = str | int
"""A field's name, or else its position counted from 1."""

NO_FIELD = "none"
"""Given in place of a field's name, this says that no field has the role."""

ROLES = ("row", "column", "value", "time")
_LOG_ROLES = ("arm", "reward", "probability", "context", "target_arm", "target_probability")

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


class Decision(str):
    """A note on how the input was understood, as opposed to one on what was merged or dropped."""

    @property
    def finding(self) -> str:
        """What was decided."""
        return self.rpartition(" [")[0]

    @property
    def flag(self) -> str:
        """The command's option that overrides it, without its dashes."""
        return self.rpartition(" / --")[2].removesuffix("]")


def decided(what: str, name: str) -> Decision:
    """Word a decision, with the option that overrides it."""
    return Decision(f"{what} [{option(name)}]")


def option(name: str, value: object = None) -> str:
    """Spell an option for both Python and the command.

    >>> print(option("row"), option("layout", "wide"), option("header", False), sep="; ")
    row= / --row-field; layout='wide' / --layout wide; header=False / --no-header
    """
    flag = name.replace("_", "-") + "-field" * (name in ROLES + _LOG_ROLES)
    if value is None:
        return f"{name}= / --{flag}"
    if isinstance(value, bool):
        return f"{name}={value} / --{'' if value else 'no-'}{flag}"
    typed = repr(value) if " " in str(value) else value
    return f"{name}={value!r} / --{flag} {typed}"

"""Parameter types with their ranges, and the one check of a value against its type."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from lacunar.runtime.errors import ParameterError, listed, suggestion


@dataclass(frozen=True)
class Range:
    """The bounds on a number, for use in `Annotated`. An `open` range leaves out `lowest`."""

    lowest: float
    highest: float = math.inf
    open: bool = False

    def __contains__(self, value: float) -> bool:
        return self.lowest <= value <= self.highest and not (self.open and value == self.lowest)

    def __str__(self) -> str:
        low = f"above {self.lowest:g}" if self.open else f"of at least {self.lowest:g}"
        return low if self.highest == math.inf else f"{low} and at most {self.highest:,.10g}"


Automatic = Literal["auto"]
Count = Annotated[int, Range(1, 2**31 - 1)]
Level = Annotated[float, Range(0, 0.999999, open=True)]
Natural = Annotated[int, Range(0)]
NonNegative = Annotated[float, Range(0)]
Positive = Annotated[float, Range(0, open=True)]
Share = Annotated[float, Range(0, 1)]

_NAMES = {
    bool: "True or False",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    NoneType: "None",
}


hints: Callable[[type], dict[str, Any]] = cache(partial(get_type_hints, include_extras=True))
"""Return the annotations of a class and its bases, ranges included."""


parameters_of: Callable[[type], dict[str, Any]] = cache(
    lambda cls: {entry.name: entry.default for entry in fields(cls) if entry.init}
)
"""Return the arguments that a dataclass takes, with their defaults."""


def check_fields(record: Any) -> None:
    """Check each argument that a dataclass was given against its annotation."""
    cls = type(record)
    for name, default in parameters_of(cls).items():
        if (value := getattr(record, name)) is not default:
            check_value(f"{cls.__name__}'s {name}", value, hints(cls)[name])


def check_value(name: str, value: Any, hint: Any) -> None:
    """Raise `ParameterError` unless `value` is of the type `hint`, and within its range.

    >>> check_value("penalty", -1, NonNegative | Automatic)
    Traceback (most recent call last):
    lacunar.runtime.errors.ParameterError: penalty must be a finite number of at least 0 or 'auto', not -1.
    """  # noqa: E501
    if not matches(value, hint):
        words = [w for kind in alternatives(hint) for w in get_args(kind) if isinstance(w, str)]
        close = suggestion(value, words) if isinstance(value, str) else ""
        raise ParameterError(f"{name} must be {_describe(hint)}, not {listed([value])}.{close}")


def alternatives(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or the type alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def matches(value: Any, hint: Any) -> bool:
    """Say whether `value` is of the type `hint`. NumPy's scalars and arrays count too."""
    if hint is int:
        return not isinstance(value, bool) and isinstance(value, Integral)
    if hint is float:
        return not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(matches(value, kind) for kind in arguments)
    if origin is Annotated:
        return matches(value, arguments[0]) and all(value in bounds for bounds in arguments[1:])
    if origin is Literal:
        return any(type(value) is type(word) and value == word for word in arguments)
    if origin in (Sequence, list, tuple):
        is_list = np.iterable(value) and hasattr(value, "__len__") and not isinstance(value, str)
        return is_list and all(matches(element, arguments[0]) for element in value)
    if isinstance(value, bool | np.bool_):
        return hint in (bool, Any)
    return hint is Any or isinstance(value, origin or hint)


def _describe(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, arguments))
    if origin is Annotated:
        return f"{_describe(arguments[0])} {arguments[1]}"
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in (Sequence, list, tuple):
        return "a list" if arguments[0] is Any else f"a list (each {_describe(arguments[0])})"
    return _NAMES.get(hint) or f"a {(origin or hint).__name__}"

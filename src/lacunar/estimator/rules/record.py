"""Rules as a plain record, from Python, JSON or the words of a command. It needs no model."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lacunar.data.labels import spelling
from lacunar.estimator.items import as_list, flat_list
from lacunar.runtime.docstrings import documented
from lacunar.runtime.errors import ParameterError, listed

DATE = re.compile(r"\d{4}-\d\d-\d\d")

_OPERATORS = "=", "!=", "<", "<=", ">", ">="
_WORD = re.compile(r"([^!<>=]+)(!=|[<>=]=?+)(.+)", re.DOTALL)
_LARGEST_LIMIT = 2**31 - 1


class Condition(NamedTuple):
    """A test of one attribute. Its values are spelled as text, and None stands for no value.

    Unless it `must_match`, it is no error that no item meets it.
    """

    attribute: str
    operator: str
    values: tuple[str | None, ...]
    must_match: bool = True

    def __str__(self) -> str:
        return f"{self.attribute} {self.operator} {listed(self.values) or '[]'}"


@documented
@dataclass(frozen=True)
class Rules:
    """Rules to use for many lists, as `recommend(rules=...)`. `a & b` holds a list to both.

    Make them with `Rules.of`.

    Parameters
    ----------
    conditions
        What an item's attributes must meet.
    limits
        Attributes, each with the most items of one value that a list may hold.
    allowed
        Sets of ids or titles. An item must be in every one.
    denied
        Ids or titles that are never listed.

    Examples
    --------
    >>> Rules.of(where={"price": {"<": 20}}) == Rules.of(where="price<20")
    True
    """

    conditions: tuple[Condition, ...] = ()
    limits: tuple[tuple[str, int], ...] = ()
    allowed: tuple[frozenset[str], ...] = ()
    denied: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, where: Any = None, max_per: Any = None, allow: Any = None, deny: Any = None
    ) -> "Rules":
        """Check the form of some rules. The arguments are those of `recommend`."""
        return cls(
            () if where is None else tuple(_conditions(where)),
            () if max_per is None else tuple(_limits(max_per)),
            () if allow is None else (_spelled(allow, "allow"),),
            frozenset() if deny is None else _spelled(deny, "deny"),
        )

    def lenient(self) -> "Rules":
        """Return rules that give empty lists, and no error, once no item meets them."""
        return replace(
            self, conditions=tuple(c._replace(must_match=False) for c in self.conditions)
        )

    def __and__(self, other: "Rules") -> "Rules":
        if not (self and other):
            return self or other
        return Rules(
            self.conditions + other.conditions,
            self.limits + other.limits,
            self.allowed + other.allowed,
            self.denied | other.denied if other.denied else self.denied,
        )

    def __bool__(self) -> bool:
        return bool(self.conditions or self.limits or self.allowed or self.denied)


def _spelled(items: Any, name: str) -> frozenset[str]:
    items = flat_list(items, name)
    return frozenset(filter(None, map(spelling, getattr(items, "tolist", lambda: items)())))


def _conditions(where: Any) -> Iterator[Condition]:
    if not isinstance(where, Mapping):
        for word in as_list(where):
            yield from _parsed(word)
        return
    for name, wanted in where.items():
        if not isinstance(wanted, Mapping):
            yield _condition(str(name), "=", wanted)
            continue
        if not wanted or not all(operator in _OPERATORS for operator in wanted):
            raise ParameterError(
                f"where has {listed([wanted])} for {listed([name])}. Its keys must be among "
                f"{' '.join(_OPERATORS)}, as in {{'>=': 5, '<': 20}}."
            )
        for operator, value in wanted.items():
            yield _condition(str(name), operator, value)


def _parsed(word: Any) -> Iterator[Condition]:
    if not isinstance(word, str) or not (found := _WORD.fullmatch(word.strip())):
        raise ParameterError(
            "where takes an attribute and what it must be, such as in_stock=true, "
            f"category=tea,coffee, price=5..20 or 'price<20' in quotes, not {listed([word])}."
        )
    name, operator, text = found[1].strip(), found[2].replace("==", "="), found[3].strip()
    low, dots, high = map(str.strip, text.partition(".."))
    ends = {sign: end for sign, end in ((">=", low), ("<=", high)) if end}
    if operator == "=" and dots and ends and all(map(_is_bound, ends.values())):
        yield from (_condition(name, sign, end) for sign, end in ends.items())
    else:
        yield _condition(name, operator, text)


def _condition(name: str, operator: str, wanted: Any) -> Condition:
    if isinstance(wanted, str | int | float):
        values: tuple[str | None, ...] = (spelling(wanted),)
    else:
        if type(wanted) is tuple and len(wanted) == 2 and any(isinstance(x, Real) for x in wanted):
            raise ParameterError(
                f"where has {wanted} for {name!r}, which could be a range or two values. Write "
                f"{{'>=': {wanted[0]}, '<=': {wanted[1]}}} or {list(wanted)}."
            )
        given = wanted.tolist() if hasattr(wanted, "tolist") else wanted
        given = as_list(given)
        if any(not isinstance(value, str) and np.iterable(value) for value in given):
            raise ParameterError(f"where needs plain values for {name!r}, not {listed([wanted])}.")
        values = tuple(map(spelling, given))
    if operator not in ("=", "!=") and not (len(values) == 1 and _is_bound(values[0] or "")):
        raise ParameterError(
            f"{name} {operator} needs a number such as 2.5 or a date such as 2024-03-01, "
            f"not {listed([wanted])}."
        )
    return Condition(name, operator, values)


def _is_bound(text: str) -> bool:
    with suppress(ValueError):
        return not math.isnan(float(text))
    return bool(DATE.match(text))


def _limits(max_per: Any) -> Iterator[tuple[str, int]]:
    if isinstance(max_per, Mapping):
        pairs = list(max_per.items())
    else:
        words = (str(word).rpartition("=") for word in as_list(max_per))
        pairs = [
            (name.strip(), int(n) if re.fullmatch(r"\s*[0-9]{1,18}\s*", n) else n)
            for name, _, n in words
        ]
    for name, limit in pairs:
        is_whole = isinstance(limit, int | np.integer) and not isinstance(limit, bool)
        if name == "" or not is_whole or limit < 1:
            raise ParameterError(
                "max_per takes an attribute and a whole number from 1 up, such as category=2, "
                f"not {listed([f'{name}={limit}'.lstrip('=')])}."
            )
        yield str(name), min(int(limit), _LARGEST_LIMIT)

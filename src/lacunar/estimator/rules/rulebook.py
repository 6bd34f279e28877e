"""Rules as masks over one model's items, each worked out once."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Indices
from lacunar.compute.ranking.quotas import Quotas
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.times import Lines
from lacunar.data.attributes import Attributes
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.estimator.items import ItemFinder, as_list
from lacunar.estimator.rules.exclusions import Exclusions
from lacunar.estimator.rules.matching import Attribute
from lacunar.estimator.rules.record import Condition, Rules
from lacunar.io.fields.names import find_name
from lacunar.runtime.errors import ParameterError

_MOST_KEPT, _MOST_FLAGS = 256, 1 << 26  # They bound the masks that a server's clients can pile up.


class Terms(NamedTuple):
    """All that a question asks of its lists, in positions."""

    allowed: Flags
    quotas: Quotas | None = None
    exclusions: Exclusions | None = None
    shown: tuple[Attribute, ...] = ()

    def showing(self, fields: dict[str, Any], columns: Indices) -> dict[str, Any]:
        """Add the attributes of `columns` to a list's fields. One named "score" is "item_score"."""
        for attribute in self.shown:
            name = attribute.name
            while name in fields:
                name = f"item_{name}"
            fields = fields | {name: attribute.take(columns)}
        return fields


class Rulebook:
    """Turns rules into `Terms`, for as long as the items and their attributes stay the same."""

    def __init__(self, attributes: Attributes | None, items: Labels, finder: ItemFinder) -> None:
        self._attributes, self._items, self._finder = attributes, items, finder
        self._opened: dict[str, Attribute] = {}
        self._compiled: dict[Rules, Terms] = {}
        self._quotas: dict[tuple[tuple[str, int], ...], Quotas] = {}
        self._most = min(_MOST_KEPT, _MOST_FLAGS // len(items) + 1)

    def changed(self, attributes: Attributes) -> "Rulebook":
        """Return the rulebook of other attributes. It keeps the work on those that are the same."""
        book, old = Rulebook(attributes, self._items, self._finder), self._attributes
        if old is not None and attributes.items is old.items:
            fields = dict(zip(attributes.names, attributes.fields, strict=True))
            book._opened = {k: own for k, own in self._opened.items() if fields.get(k) is own.field}
            book._lines = self._lines
        return book

    def terms(self, rules: Rules) -> Terms:
        """Return what rules come to. The result is shared, and must not be changed."""
        if (terms := self._compiled.get(rules)) is None:
            allowed = self._meeting(rules.conditions) & ~self._among(rules.denied)
            for items in rules.allowed:
                allowed &= self._among(items)
            if len(self._compiled) >= self._most:
                self._compiled, self._quotas = {}, {}
            terms = self._compiled[rules] = Terms(allowed, self._quotas_of(_tightest(rules.limits)))
        return terms

    def shown(self, names: Any) -> tuple[Attribute, ...]:
        """Return the attributes of these names, or with True all of them."""
        if isinstance(names, bool):
            names = self._required().names if names else ()
        return tuple(dict.fromkeys(self._open(str(name)) for name in as_list(names)))

    def _meeting(self, conditions: tuple[Condition, ...]) -> Flags:
        allowed, required = np.ones((2, len(self._items)), np.bool_)
        for condition in conditions:
            allowed &= (met := (attribute := self._open(condition.attribute)).meets(condition))
            if condition.must_match:
                if not met.any():
                    raise ParameterError(f"No item meets {condition}. {attribute.range()}")
                required &= met
        if not required.any():
            together = " and ".join(str(c) for c in conditions if c.must_match)
            raise ParameterError(
                f"No item meets {together} at once. For any of several values, list them in one "
                "rule, such as category=tea,coffee."
            )
        return np.array(allowed)

    def _among(self, items: frozenset[str]) -> Flags:
        flags, columns = np.zeros(len(self._items), np.bool_), self._finder.find(list(items))
        flags[columns[columns != UNKNOWN]] = True
        return flags

    def _quotas_of(self, limits: tuple[tuple[str, int], ...]) -> Quotas | None:
        if (quotas := self._quotas.get(limits)) or not limits:
            return quotas
        parts, sizes = [], np.empty(0, np.int32)
        for name, limit in limits:
            groups = self._open(name).groups
            parts.append(Lines(groups.row_indices(), groups.indices + len(sizes), groups.values))
            sizes = np.append(sizes, np.full(groups.shape[1], limit, np.int32))
        groups = from_lines(Lines.joined(*parts), (len(self._items), len(sizes)), add=False)
        return self._quotas.setdefault(limits, Quotas(groups, sizes))

    def _open(self, given: str) -> Attribute:
        attributes = self._required()
        if (name := find_name(given, attributes.names)) is None:
            from lacunar.io.attributes import no_attribute

            raise ParameterError(no_attribute(given, attributes.names))
        if name not in self._opened:
            field = attributes.fields[attributes.names.index(name)]
            self._opened[name] = Attribute(name, field, self._lines)
        return self._opened[name]

    def _required(self) -> Attributes:
        if self._attributes is None:
            raise ParameterError(
                "The model's items have no attributes. Give it a product file, with "
                "model.set_items or --items."
            )
        return self._attributes

    @cached_property
    def _lines(self) -> Indices:
        return self._required().items.find(self._items.tolist())


def _tightest(limits: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
    """Keep each attribute's lowest limit, since a search is quickest with one."""
    return tuple(dict(sorted(limits, reverse=True)).items())

"""One attribute over a model's items: which of them meet a condition, and their groups."""

import operator
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.data.attributes import truth_of
from lacunar.data.labels import UNKNOWN
from lacunar.estimator.items import title_key
from lacunar.estimator.rules.record import DATE, Condition
from lacunar.runtime.errors import ParameterError, listed, suggestion

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}", re.DOTALL)  # How pandas and SQL write a list.
_QUOTED = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))""")
_MOST_SUGGESTED = 20_000  # A search for a close spelling takes a second at this many.


class Attribute:
    """A test is made once for each distinct value. `lines` are the items' places in `field`."""

    def __init__(self, name: str, field: pa.Array, lines: Indices) -> None:
        encoded = field.dictionary_encode()
        self.name, self.field, self._distinct = name, field, encoded.dictionary
        self._none = len(self._distinct)  # The code of an item with no value.
        codes = np.append(encoded.indices.fill_null(self._none).to_numpy(), self._none)
        self._codes = np.where(lines == UNKNOWN, self._none, codes[lines]).astype(np.int32)
        self._is_text = field.type == pa.large_string()

    def meets(self, condition: Condition) -> Flags:
        """Flag the items that meet a condition. One with no value meets only `!=`, or None."""
        met = np.zeros(self._none + 1, np.bool_)
        if condition.operator in _COMPARISONS:
            met[:-1] = self._compared(condition.operator, str(condition.values[0]))
        else:
            for value in condition.values:
                met[self._none if value is None else self._equal(value, condition.must_match)] = 1
        return (~met if condition.operator == "!=" else met)[self._codes]

    def take(self, columns: Indices) -> pa.Array:
        """Return some items' values."""
        codes = self._codes[columns]
        return self._distinct.take(pa.array(codes, mask=codes == self._none))

    def value_of(self, column: int) -> Any:
        """Return one item's value."""
        return self._values[self._codes[column]]

    def count(self) -> int:
        """Return the number of items that have a value."""
        return int(np.count_nonzero(self._codes != self._none))

    def range(self) -> str:
        """Say in a sentence which values the model's items have."""
        used = np.flatnonzero(np.bincount(self._codes, minlength=self._none + 1)[:-1])
        values = sorted(self._distinct.take(used).to_pylist())
        if not values:
            return f"None of the model's items has a value for {self.name!r}."
        if self._is_text or len(values) <= 2:
            return f"Its values are {listed(values, 8)}."
        return f"It runs from {values[0]:g} to {values[-1]:g}."

    @cached_property
    def groups(self) -> Cells:
        """A row for each item, with a cell for its value, or for each of its tags."""
        tags = [[k] for k in range(self._none)]
        if self._is_text:
            numbers: dict[str, int] = defaultdict(lambda: len(numbers))
            tags = [sorted({numbers[tag] for tag in own}) for own in self._tags]
        indices = np.array([tag for own in tags for tag in own], np.int32)
        indptr = np.cumsum([0, *map(len, tags), 0])
        by_value = Cells(indptr, indices, np.ones(len(indices)), int(indices.max(initial=0)) + 1)
        return by_value.take(self._codes)

    def _equal(self, value: str, must_match: bool) -> Any:
        """Return the codes that a value stands for. Text that is no value may be several."""
        if (codes := self._find(value)) is not None:
            return codes
        if len(parts := _split(value, "|,")) > 1:
            return np.concatenate([self._equal(part, must_match) for part in parts])
        if not must_match:
            return np.empty(0, np.intp)
        close = ""
        if self._is_text and self._none < _MOST_SUGGESTED:
            close = suggestion(value, (tag for text in self._values[:-1] for tag in _split(text)))
        raise ParameterError(
            f"No item has {listed([value])} as {self.name!r}. {self.range()}{close}"
        )

    def _find(self, value: str) -> Any:
        """Return None for what cannot be a value of this attribute."""
        truth = truth_of(value)
        if self._is_text:
            codes = self._by_key.get(title_key(value))
            if value.casefold() in ("true", "false"):
                alike = [k for k, text in enumerate(self._values[:-1]) if truth_of(text) is truth]
                codes = (codes or []) + alike or None
            return codes and np.array(codes)
        if self.field.type != pa.bool_():
            with suppress(ValueError):
                return np.flatnonzero(self._numbers == float(value))
        return None if truth is None else np.flatnonzero((self._numbers > 0) == truth)

    def _compared(self, sign: str, bound: str) -> Flags:
        compare, is_date = _COMPARISONS[sign], DATE.match(bound)
        if is_date:  # A day holds all of its hours.
            texts = [str(value).replace("T", " ") for value in self._values[:-1]]
            usable = np.array([bool(DATE.match(text)) for text in texts], np.bool_)
            met = np.array([compare(text[: len(bound)], bound.replace("T", " ")) for text in texts])
        else:
            usable, met = ~np.isnan(self._numbers), compare(self._numbers, float(bound))
        if self._none and not usable.any():
            kind = "dates such as 2024-03-01" if is_date else "numbers"
            raise ParameterError(f"{self.name} {sign} {bound} needs {kind}. {self.range()}")
        return usable & met.astype(np.bool_)

    @cached_property
    def _values(self) -> list[Any]:
        return [*self._distinct.to_pylist(), None]

    @cached_property
    def _numbers(self) -> Floats:
        if not self._is_text:
            return np.array(self._distinct.to_numpy(zero_copy_only=False), np.float64)
        from lacunar.io.attributes import numbers_among

        return numbers_among(self._distinct, self.name)

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        """A value matches a whole cell, or any of its parts."""
        codes = defaultdict(list)
        for code, text in enumerate(self._values[:-1]):
            for key in {title_key(text), *map(title_key, _split(text))}:
                codes[key].append(code)
        return dict(codes)

    @cached_property
    def _tags(self) -> list[list[str]]:
        """Commas part tags where those recur, and not in names such as "Acme, Inc."."""
        keys = list(map(title_key, self._values[:-1]))
        whole = set(keys)
        parts = {tag for key in keys if len(own := _split(key)) > 1 for tag in own}
        n_split = sum(len(_split(key)) > 1 for key in whole)
        separators = "|;," if len(parts) <= n_split or parts & whole else "|;"
        return [_split(key, separators) for key in keys]


def _split(text: str, separators: str = "|;,") -> list[str]:
    """Cut a cell at the first kind of separator that it has.

    >>> _split("Tea, loose|Gifts"), _split("['tea', 'salt, coarse']"), _split("tea")
    (['Tea, loose', 'Gifts'], ['tea', 'salt, coarse'], ['tea'])
    """
    if found := _BRACKETED.fullmatch(text):
        parts = ["".join(forms) for forms in _QUOTED.findall(found[1] or found[2] or "")]
    else:
        parts = next((text.split(mark) for mark in separators if mark in text), [text])
    return [part.strip() for part in parts if part.strip()]

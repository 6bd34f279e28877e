"""One field of a survey: its answers, and whether they are categories, numbers or neither."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.io.fields.ids import to_ids
from lacunar.io.fields.names import is_id_name, meaning_of
from lacunar.io.fields.numbers import NA_WORDS, cast_numbers, is_number, to_numbers
from lacunar.io.fields.profile import Profile
from lacunar.io.grid import Grid, flags, is_list, is_text
from lacunar.io.options import Options

MISSING = "(missing)"

# Judgements. A field is an id if 6 or more answers all differ, or if it has over 20 values and most
# differ. Lower limits would drop real variables, and higher ones would make categories of ids.
_FEW_LINES, _MANY_VALUES = 6, 20
_MOST_CODES = 12  # A scale from 0 to 10, or the months. More different numbers are a measure.
_MOST_OPTIONS = 200  # A judgement: a field that splits into more parts holds sentences.
_JOINER = "\x1f"  # What the members of a list are joined by. No answer holds it.
_NOT_AN_ANSWER = NA_WORDS - {"none"}  # "None" answers "How much exercise?".
_BESIDE_NORTH_AMERICA = {"EU", "EMEA", "APAC", "LATAM"}
_CODES_FOR_NO_ANSWER = (8, 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9998, 9999)


@dataclass(frozen=True, eq=False)
class Question:
    """A field's different answers, and for each line its position among them, or `UNKNOWN`."""

    grid: Grid
    field: int
    codes: Indices
    labels: Labels
    recased: tuple[str, ...] = ()  # The spellings that were merged into another.

    @classmethod
    def read(cls, grid: Grid, field: int, missing: Sequence[str | float] = ()) -> Self:
        """Factorise a field. The members of a list are joined, to be split like a form's text."""
        cells = grid.fields[field]
        if is_list(cells):
            texts = cells.cast(pa.large_list(pa.large_string()))
            cells = pc.binary_join(texts, pa.scalar(_JOINER, pa.large_string()))
        if pa.types.is_dictionary(cells.type):
            encoded = cells.combine_chunks()
            codes, labels = to_ids(
                pa.chunked_array([encoded.dictionary]), lambda _: grid.called(field)
            )
            places = encoded.indices.cast(pa.int64()).fill_null(len(codes)).to_numpy()
            codes = np.append(codes, np.int32(UNKNOWN))
            used = codes[np.bincount(places, minlength=len(codes)) > 0]
            codes, is_unused = codes.take(places), ~np.isin(np.arange(len(labels)), used)
            question = cls(grid, field, codes, labels)._without(is_unused)
        else:
            question = cls(grid, field, *to_ids(cells, partial(grid.at, field=field)))
        if not missing:
            return question
        words = [*missing, *(float(x) for x in map(str, missing) if re.fullmatch(r"-?\d+", x))]
        words += map(str, words[len(missing) :])  # A file may hold 99 as 99.0.
        return question._without(
            np.isin(np.arange(len(question.labels)), question.labels.find(words))
        )

    def tidied(self, known: Collection[str] = ()) -> Self:
        """Return it with NA as no answer, and "yes" and "YES" as one. `known` categories stay."""
        if not is_text(self.labels.array):
            return self
        prefix = f"{self.name}="
        fitted = dict.fromkeys(c.removeprefix(prefix) for c in known if c.startswith(prefix))
        return self._without_na(fitted)._in_one_case(fitted)

    def _in_one_case(self, fitted: Collection[str]) -> Self:
        """Spell each answer as a fit did, or else as most lines do."""
        if len(self.labels) > _MOST_OPTIONS or self._value_labels:
            return self
        own, counts = self.labels.tolist(), np.bincount(self.codes + 1)[1:]
        spellings: dict[str, list[str]] = {}
        for word in dict.fromkeys([*fitted, *self.labels.take(np.argsort(-counts, kind="stable"))]):
            spellings.setdefault(word.lower(), []).append(word)
        twins = [word for words in spellings.values() if len(words) > 1 for word in words]
        if not twins or not all(map(_has_plain_case, twins)):
            return self
        chosen = [word if word in fitted else spellings[word.lower()][0] for word in own]
        codes, labels = to_ids(pa.chunked_array([chosen], pa.large_string()), lambda _: self.called)
        recased = tuple(word for word in own if word not in labels)
        codes = np.append(codes, np.int32(UNKNOWN))[self.codes]
        return replace(self, codes=codes, labels=labels, recased=recased)

    def _without_na(self, fitted: Collection[str]) -> Self:
        texts = self.labels.array
        is_na = flags(pc.is_in(pc.utf8_lower(texts), pa.array(_NOT_AN_ANSWER, texts.type))).copy()
        for k in np.flatnonzero(is_na):
            word = texts[k].as_py()
            is_region = word == "NA" and any(x in self.labels for x in _BESIDE_NORTH_AMERICA)
            is_na[k] = not is_region and word not in fitted
        return self._without(is_na)

    @property
    def name(self) -> str:
        """The field's name."""
        return self.grid.names[self.field]

    @property
    def called(self) -> str:
        """The field, as a message names it."""
        return self.grid.called(self.field)

    @cached_property
    def values(self) -> list[str]:
        """The different answers as text: where a file labels its codes, by those labels."""
        codes = (str(spelling(label)) for label in self.labels)
        return [self._value_labels.get(code, code) for code in codes]

    @cached_property
    def n_answers(self) -> int:
        """The number of lines with an answer."""
        return int(np.count_nonzero(self.codes != UNKNOWN))

    @property
    def is_constant(self) -> bool:
        """It is the same on every line."""
        return len(self.labels) + (self.n_answers < len(self.codes)) < 2

    @property
    def is_unique(self) -> bool:
        """It tells all lines apart."""
        return len(self.labels) == len(self.codes)

    @cached_property
    def numbers(self) -> Floats | None:
        """Each different answer as a number, if nine in ten are numbers. The others are NaN."""
        distinct = pa.chunked_array([self.labels.array])
        found = cast_numbers(distinct, self.grid.decimal)
        if found is None:
            sample = self.labels[:: len(self.labels) // 200 + 1]
            if not is_text(distinct) or sum(map(is_number, sample)) < 0.9 * len(sample):
                return None
            texts = pa.array([x if is_number(x) else None for x in self.labels], pa.string())
            where = f"{self.grid.source}, {self.called}"
            parsed = to_numbers(
                pa.chunked_array([texts]), lambda _: where, Options(), self.grid.decimal
            )
            found = parsed.values
        return np.where(np.isfinite(found), found, np.nan)

    def by_line(self) -> Floats:
        """Return each line's number, or NaN."""
        numbers = np.full(len(self.labels), np.nan) if self.numbers is None else self.numbers
        return np.append(numbers, np.nan)[self.codes]

    @property
    def is_time(self) -> bool:
        """It holds more dates or times than a survey has waves."""
        if len(self.labels) <= _MOST_CODES and not self._all_differ:
            return False
        profile = Profile(pa.chunked_array([self.labels.array[:100]]), self.name)
        is_named = profile.role == "time"
        return profile.is_date or (is_named and (profile.may_be_time or not profile.is_numeric))

    @property
    def is_id(self) -> bool:
        """Its values tell lines apart, and measure nothing."""
        n_values = len(self.labels)
        is_varied = self._all_differ or (n_values > _MANY_VALUES and 2 * n_values > self.n_answers)
        if not is_varied or self.numbers is None:
            return is_varied and not self.separator
        is_named = is_id_name(self.name) or meaning_of(self.name).role == "row"
        is_serial = self.is_unique and (self.field == 0 or np.ptp(self.numbers) < 2 * n_values)
        return not self.has_fractions and bool(is_named or is_serial)

    @property
    def is_measure(self) -> bool:
        """It holds numbers that are too many, or too fine, to be the codes of answers."""
        is_category = pa.types.is_dictionary(self.grid.fields[self.field].type)
        is_category |= 2 * len(self._value_labels) > len(self.labels)
        if len(self.labels) < _FEW_LINES or is_category or self.numbers is None:
            return False
        if self.has_fractions or self._all_differ:
            return True
        n_codes = len(self.numbers) - codes_for_no_answer(self.numbers).sum()
        return bool(n_codes > _MOST_CODES and not is_id_name(self.name))

    @property
    def has_fractions(self) -> bool:
        """Some of its numbers are not whole."""
        return self.numbers is not None and bool(np.nansum(self.numbers % 1))

    @cached_property
    def separator(self) -> str:
        """What stands between the answers of a question that takes several, or else "".

        "Yes, often" is one answer. A list shows itself by parts that mostly occur alone too, or
        that combine in far more ways than there are parts. The shares are judgements.
        """
        if is_list(self.grid.fields[self.field]):
            return _JOINER
        if not is_text(self.labels.array):
            return ""
        sample = self.labels.array[:: len(self.labels) // 5000 + 1].to_pylist()
        for mark in ";|,":
            if not any(mark in value for value in sample) or (mark == "," and self._has_commas):
                continue
            splits = {frozenset(parts_of(value, mark)) for value in sample}
            alone = {part for parts in splits if len(parts) == 1 for part in parts}
            joined = [part for parts in splits if len(parts) > 1 for part in parts]
            n_parts, needed = len({*alone, *joined}), (0.7 if mark == "," else 0.5) * len(joined)
            is_list_like = len(splits) > 2 * n_parts or (
                len(alone.intersection(joined)) > 1
                and sum(map(alone.__contains__, joined)) >= needed
            )
            if is_list_like and n_parts <= _MOST_OPTIONS:
                return mark
        return ""

    @property
    def _has_commas(self) -> bool:
        """Its commas are those of numbers: 2,5 is not two answers if decimals are so written."""
        return self.grid.decimal == "," and self.numbers is not None

    @property
    def _value_labels(self) -> Mapping[str, str]:
        return self.grid.value_labels.get(self.field, {})

    @property
    def _all_differ(self) -> bool:
        return len(self.labels) == self.n_answers >= _FEW_LINES

    def _without(self, dropped: Flags) -> Self:
        if not dropped.any():
            return self
        positions = np.append(np.where(dropped, UNKNOWN, np.cumsum(~dropped) - 1), UNKNOWN)
        labels = self.labels.take(np.flatnonzero(~dropped))
        return replace(self, codes=positions.astype(np.int32)[self.codes], labels=labels)


def _has_plain_case(word: str) -> bool:
    """Tell a word as people type it from a code in which case counts, as in Aa or AaBb."""
    small = word.lower()
    return len(set(small)) > 1 and word in (small, word.upper(), word.capitalize(), word.title())


def parts_of(answer: str, separator: str) -> list[str]:
    """Split an answer at each separator that is outside brackets.

    >>> parts_of("Desk, Social (Facebook, X), Web,", ",")
    ['Desk', 'Social (Facebook, X)', 'Web']
    """
    if not separator:
        return [answer]
    parts = re.split(rf"{re.escape(separator)}(?![^()]*\))", answer)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def codes_for_no_answer(numbers: Floats) -> Flags:
    """Flag the usual codes for "don't know" and "refused", where they stand apart from a scale.

    >>> codes_for_no_answer(np.array([-1.0, 1, 2, 3, 4, 5, 99])).tolist()
    [True, False, False, False, False, False, True]
    """
    is_usual = np.isin(numbers, _CODES_FOR_NO_ANSWER)
    scale = numbers[~is_usual & (numbers >= 0)]
    if len(scale) < 2:
        return np.zeros(len(numbers), np.bool_)
    is_two_sided = -numbers.min() == scale.max()  # As from -2 to 2.
    codes: Flags = (is_usual & (numbers >= scale.max() + 3)) | ((numbers < 0) & ~is_two_sided)
    return codes

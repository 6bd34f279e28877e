"""What a field holds and how it relates to others, judged from a sample of its lines."""

import re
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Indices
from lacunar.data.labels import spelling
from lacunar.io.fields.dates import is_clock, is_date
from lacunar.io.fields.names import is_id_name, key_of, meaning_of
from lacunar.io.fields.numbers import is_missing, is_number

# These sizes and the shares below are judgements: larger samples are misled less, and are slower.
TELLING = 20  # In fewer lines, a field may be constant or distinct by chance.
MOST_ANSWERS = 20  # More different words are names, sooner than the answers to a question.
_RUNS, _RUN = 8, 1000
_WHOLE = re.compile(r"[0-9]+(\.0)?").fullmatch
_EPOCH = re.compile(r"([89]|1[1-8])\d{8}(\d{3})*(\.\d+)?").fullmatch  # 1995-2001, 2004-30.
_LARGE = re.compile(r"\d{9,19}(\.\d+)?|\d{1,3}([,.\s]\d{3}){2,}|\d\.\d+[eE]\+?(0?[89]|1\d)")
_ABSENT = pa.scalar(-1, pa.int32())
_BINARY = re.compile(r"(?i)[01](\.0)?|true|false").fullmatch


class Profile:
    """The evidence on one field. A stray word does not stop it from being one of numbers.

    If `is_far`, as most of a wide matrix's fields are, a few numbers speak for the whole field.
    """

    def __init__(self, field: pa.ChunkedArray, name: str = "", is_far: bool = False) -> None:
        self.field, self.name, self.meaning = field, name, meaning_of(name)
        self.key, self.is_id, self.role = key_of(name), is_id_name(name), self.meaning.role
        first = (field.drop_null() if field.null_count else field).slice(0, 6 if is_far else 24)
        texts = (c.strip() if isinstance(c, str) else spelling(c) or "" for c in first.to_pylist())
        cells = self.cells = [cell for cell in texts if cell.isdecimal() or not is_missing(cell)]
        numbers = [cell for cell in cells if cell.isdecimal() or is_number(cell)]
        self.is_empty, self.is_numeric = not len(first), 2 * len(numbers) >= len(cells)
        self.is_whole = self.is_numeric and bool(cells) and all(map(_WHOLE, numbers))
        steps = self.steps = list(map(float, numbers)) if self.is_whole else []
        self.is_date = not self.is_numeric and 2 * sum(map(is_date, cells)) > len(cells)
        self.is_clock = not self.is_numeric and all(map(is_clock, cells))
        self.is_time = self.is_date or self.is_clock or all(map(_EPOCH, cells or [""]))
        self.may_be_time = self.is_date or all(map(_LARGE.fullmatch, cells or [""]))
        self.is_text = not (self.is_numeric or self.is_time or pa.types.is_nested(field.type))
        self.n_words = " ".join(["", *cells]).count(" ") / len(cells) if self.is_text else 0

        self.n_values, n_present, n_lines = len(set(cells)), len(cells), len(field)
        if n_lines > 24 and not (is_far and self.is_numeric):
            self.n_values, n_lines = len(self.sample.dictionary), len(self.sample)
            n_present = n_lines - self.sample.null_count
        self.filled = n_present / max(n_lines, 1)
        self.variety = self.n_values / n_present if n_present else 1.0
        self.is_distinct, self.is_telling = self.variety == 1, n_present >= TELLING
        self.is_constant = self.is_telling and self.n_values == 1
        self.is_flag = self.is_telling and self.n_values == 2 and all(map(_BINARY, cells))
        # Codes of answers. Counts would have zeros, or a long tail.
        is_coded = self.is_telling and self.is_whole and min(steps) > 0 and max(steps) < 10
        most_answers = MOST_ANSWERS * self.is_text + 9 * is_coded
        self.is_question = 2 <= self.n_values <= most_answers and self.variety <= 0.5
        self.is_long = self.n_words >= (2 if self.key == "text" else 40)
        self.is_prose = self.is_long or (self.n_words >= 8 and self.variety > 0.5)
        # A position counts from 0 or 1: all lines, or afresh within groups of unequal size.
        counts = len(steps) >= TELLING and steps[0] < 2 < max(steps)
        counts = counts and all(b in (a + 1, steps[0]) for a, b in pairwise(steps))
        counts = counts and np.mean((np.diff(self.codes) == 1) | (self.codes[1:] == 0)) > 0.98
        is_even = counts and not self.is_distinct and np.ptp(np.bincount(self.codes + 1)[1:]) < 2
        self.is_position = counts and not is_even
        self.is_measure = self.is_numeric and not (self.is_time or self.is_constant or counts)

    @cached_property
    def sample(self) -> pa.DictionaryArray:
        """The same lines of each field. Runs keep orders whole, and reach across a sorted file."""
        field, step = self.field, len(self.field) // _RUNS
        runs = (c for k in range(_RUNS) for c in field.slice(k * step, _RUN).chunks)
        cells = pa.chunked_array(runs) if step > _RUN else field
        cells = cells.is_valid() if pa.types.is_nested(field.type) else cells
        return cells.combine_chunks().dictionary_encode()

    @cached_property
    def codes(self) -> Indices:
        """A number for each sampled line's value, and -1 where it has none."""
        return np.asarray(self.sample.indices.fill_null(_ABSENT))

    def determines(self, other: "Profile", unseen: float = 0.0) -> float:
        """Of the lines that repeat a value, return the share that repeat its `other` value too.

        If hardly any line repeats one, that is `unseen`.
        """
        both = (self.codes >= 0) & (other.codes >= 0)
        own, theirs, usual = self.codes[both], other.codes[both], np.full(len(both), -1)
        usual[own] = theirs
        n_repeats = len(own) - np.count_nonzero(usual >= 0)
        return float(unseen if n_repeats < 5 else 1 - np.sum(usual[own] != theirs) / n_repeats)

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
_RUNS, _PARSED = 8, 24  # Runs of lines keep orders whole, and reach across a sorted file.
_WHOLE = re.compile(r"[0-9]+(\.0)?").fullmatch
_EPOCH = re.compile(r"(9|1[1-8])\d{8}(\d{3})*(\.\d+)?").fullmatch  # To 2030, but for round ids.
_LARGE = re.compile(r"\d{9,19}(\.\d+)?|\d{1,3}([,.\s]\d{3}){2,}|\d\.\d+[eE]\+?(0?[89]|1\d)")
_BINARY = {"0", "1", "0.0", "1.0", "true", "false"}


class Profile:
    """The evidence on one field. A stray word does not stop it from being one of numbers."""

    def __init__(self, field: pa.ChunkedArray, name: str = "", n_lines: int = 16_000) -> None:
        self.name, self.key, self.is_id = name, key_of(name), is_id_name(name)
        self.meaning = meaning_of(name)
        self.role, self.is_empty = self.meaning.role, field.null_count == len(field)
        first = (field.drop_null() if field.null_count else field)[:_PARSED].to_pylist()
        texts = (cell if isinstance(cell, str) else spelling(cell) or "" for cell in first)
        cells = self.cells = [cell for cell in map(str.strip, texts) if not is_missing(cell)]
        numbers = list(filter(is_number, cells))
        self.is_numeric = 2 * len(numbers) >= len(cells)
        self.is_whole = self.is_numeric and bool(cells) and all(map(_WHOLE, numbers))
        steps = self.steps = [int(n.split(".")[0][:19]) for n in numbers] if self.is_whole else []
        self.is_date = not self.is_numeric and 2 * sum(map(is_date, cells)) > len(cells)
        self.is_clock = not self.is_numeric and all(map(is_clock, cells))
        self.is_time = self.is_date or self.is_clock or all(map(_EPOCH, cells or [""]))
        self.may_be_time = self.is_date or all(map(_LARGE.fullmatch, cells or [""]))
        is_nested = pa.types.is_nested(field.type)
        self.is_text = not (self.is_numeric or self.is_time or is_nested)
        self.n_words = " ".join(["", *cells]).count(" ") / len(cells) if self.is_text else 0

        if len(field) > n_lines:
            runs = (field[k * (len(field) // _RUNS) :][: n_lines // _RUNS] for k in range(_RUNS))
            field = pa.chunked_array(chunk for run in runs for chunk in run.chunks)
        sample = pa.nulls(len(field), pa.int8()) if is_nested else field.combine_chunks()
        self.sample = sample.dictionary_encode()
        self.n_values, n_present = len(self.sample.dictionary), len(sample) - sample.null_count
        self.filled = n_present / max(len(sample), 1)
        self.variety = self.n_values / n_present if n_present else 1.0
        self.is_distinct, self.is_telling = self.variety == 1, n_present >= TELLING
        self.is_constant = self.is_telling and self.n_values == 1
        is_pair = self.is_telling and self.n_values == 2
        self.is_flag = is_pair and _BINARY.issuperset(map(str.lower, cells))
        # Counts would have zeros, or a long tail.
        is_coded = self.is_telling and self.is_whole and min(steps) > 0 and max(steps) < 10
        most_answers = 20 * self.is_text + 9 * is_coded
        self.is_question = 2 <= self.n_values <= most_answers and self.variety <= 0.5
        self.is_long = self.n_words >= (2 if self.key == "text" else 40)
        self.is_prose = self.is_long or (self.n_words >= 8 and self.variety > 0.5)
        # A position counts from 0 or 1: all lines, or afresh within groups of unequal size.
        counts = len(steps) >= TELLING and steps[0] < 2 < max(steps)
        counts = counts and all(b in (a + 1, steps[0]) for a, b in pairwise(steps))
        is_even = counts and not self.is_distinct and np.ptp(np.bincount(self.codes + 1)[1:]) < 2
        self.is_position = counts and not is_even
        self.is_measure = self.is_numeric and not (self.is_time or self.is_constant or counts)

    @cached_property
    def codes(self) -> Indices:
        """A number for each sampled line's value, and -1 where it has none."""
        return np.asarray(self.sample.indices.fill_null(-1))

    def determines(self, other: "Profile", unseen: float = 0.0) -> float:
        """Of the lines that repeat a value, return the share that repeat its `other` value too.

        If hardly any line repeats one, that is `unseen`.
        """
        both = (self.codes >= 0) & (other.codes >= 0)
        own, theirs, usual = self.codes[both], other.codes[both], np.full(self.n_values, -1)
        usual[own] = theirs
        n_repeats = len(own) - np.count_nonzero(usual >= 0)
        return float(unseen if n_repeats < 5 else 1 - np.sum(usual[own] != theirs) / n_repeats)

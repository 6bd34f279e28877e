"""Tables of frequencies: fields that cross, and one that counts each combination."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Indices, Offsets
from lacunar.io.fields.names import key_of
from lacunar.io.fields.profile import Profile

_FREQUENCY = re.compile("freq(uency|uencies|s)?|counts?|n|n?cases|effectif|anzahl|frecuencia")
_TALLIES = ("size", "proportion", "percent", "value", "0")  # As pandas names what it has counted.
# Judgements. With many fields all lines differ anyway. So lines with a "frequency" must fill a
# twentieth of the cross-table, and those with "votes" or "visits" half.
_SOME, _MOST, _MOST_FIELDS = 0.05, 0.5, 12


class Frequencies(NamedTuple):
    """The field that counts, the `factors` that cross, and with them those that recode one."""

    value: int
    factors: list[int]
    labels: list[int]


def is_frequency_name(name: str) -> bool:
    """Tell whether a name plainly says how many cases a line stands for."""
    return bool(_FREQUENCY.fullmatch(key_of(name)))


def fills_crossing(name: str, n_lines: int, sizes: Sequence[int]) -> bool:
    """Tell whether lines, counted by the field `name`, fill enough of a table of these sizes."""
    return n_lines >= (_SOME if is_frequency_name(name) else _MOST) * math.prod(sizes)


def find_frequencies(fields: Mapping[int, Profile]) -> Frequencies | None:
    """Return the parts of a table of frequencies, whether its labels are words or numbers."""
    if len(fields) > _MOST_FIELDS:
        return None
    named = [j for j, p in fields.items() if p.is_numeric and is_frequency_name(p.name)]
    named = named or [j for j, p in fields.items() if p.is_numeric and p.meaning.kind == "counts"]
    if not named and len(fields) == 3:
        named = [j for j, p in fields.items() if p.is_numeric and p.key in _TALLIES]
    if len(named) != 1:
        return None
    name = fields[value := named[0]].name
    labels = [j for j, p in fields.items() if j != value and _size(p) > 1 and not _is_serial(p)]
    if any(fields[j].variety > 0.5 for j in labels):
        return None
    factors: list[int] = []
    for j in sorted(labels, key=lambda j: -fields[j].n_values):
        pairs = ((fields[k], _repeats([fields[k].codes, fields[j].codes])) for k in factors)
        if all(both.size > _size(finer) for finer, both in pairs):  # Or it recodes that one.
            factors.append(j)
    if len(factors) < 2:
        return None
    sizes, repeats = (
        [_size(fields[j]) for j in factors],
        _repeats([fields[j].codes for j in factors]),
    )
    # Numbers that do not help to tell the lines apart are a second measure.
    for j in (j for j in factors if fields[j].is_numeric):
        if _repeats([fields[k].codes for k in factors if k != j]).size == repeats.size:
            return None
    if repeats.max() > 1:  # A factor may have been left out, from a full table.
        is_crossed = repeats.size == math.prod(sizes) and not np.ptp(repeats)
    else:
        is_plain = len(factors) == 2 and is_frequency_name(name)
        is_crossed = is_plain or fills_crossing(name, repeats.size, sizes)
    return Frequencies(value, sorted(factors), labels) if is_crossed else None


def _repeats(codes: Sequence[Indices]) -> Offsets:
    """Return the number of lines with each combination that occurs."""
    joint = np.zeros(len(codes[0]), np.int64)
    for own in codes:
        joint = np.unique(joint << 32 | own + 1, return_inverse=True)[1]
    return np.bincount(joint)


def _size(field: Profile) -> int:
    return len(np.unique(field.codes))


def _is_serial(field: Profile) -> bool:
    """Tell whether a field numbers the lines."""
    is_run = bool(field.steps) and field.steps[0] < 2 and bool((np.diff(field.steps) == 1).all())
    return is_run and field.is_distinct

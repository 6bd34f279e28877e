"""Writing a new number as the others of its field are written."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats
from lacunar.io.fields.numbers import decimal_mark
from lacunar.io.grid import Grid

# A filled cell has at most this many digits, counted from the first of its column's standard
# deviation. A judgement: far finer than any estimate's error, and still short enough to read.
_DIGITS = 6
_SMALL_DIGITS = 4  # A judgement: a rate among totals still keeps this many of its own.
_DIGIT = re.compile(r"\d")
_UNITS = re.compile(r"([$€£¥] ?)?[^$€£¥%]*?(\s?[$€£¥%])?")


def rounded(numbers: Floats, observed: Floats) -> Floats:
    """Give `numbers` no more decimals than the `observed` ones have, unless those have none."""
    if not len(observed) or (spread := float(observed.std())) <= 1e-12 * np.abs(observed).max():
        return numbers
    most = max(_DIGITS - 1 - int(np.floor(np.log10(spread))), 0)
    finest = max(most, _SMALL_DIGITS)
    needed = next((n for n in range(finest) if np.array_equal(observed.round(n), observed)), finest)
    own = _SMALL_DIGITS - 1 - np.floor(np.log10(np.fmax(np.abs(numbers), 1)))
    scales = 10.0 ** (np.clip(own, min(most, needed), needed) if needed else most)
    return np.asarray((numbers * scales).round() / scales + 0.0)


def written(numbers: Floats, field: pa.ChunkedArray, mark: str) -> NDArray[np.object_]:
    """Spell `numbers` with the decimal `mark`, and the zeros and signs of the `field`'s own."""
    cells = list(_sample(field))
    decimals = {len(re.split(r"\D", cell.partition(mark)[2])[0]) for cell in cells}
    n_most = max(decimals, default=0)
    if (
        len(decimals) == 1
        and np.array_equal(numbers.round(n_most), numbers)
        and np.abs(numbers).max() < 1e15
    ):
        texts = pa.array(np.char.mod(f"%.{n_most}f", numbers))
    else:
        texts = pa.array(numbers).cast(pa.string())
        if n_most != 3:  # 1.234 could be read as 1234, and 1.2340 cannot.
            zeros = pc.if_else(pc.equal(pc.utf8_slice_codeunits(texts, -4, -3), "."), "0", "")
            texts = pc.binary_join_element_wise(texts, zeros, "")
    before, after = _units(cells)
    return np.asarray(before + np.asarray(pc.replace_substring(texts, ".", mark), object) + after)


def mark_of(grid: Grid, fields: list[int]) -> str:
    """Return the decimal mark of the first field that shows one."""
    marks = (decimal_mark(_sample(grid.fields[j])) for j in fields)
    return next(filter(None, marks), grid.decimal or ".")


def _sample(field: pa.ChunkedArray) -> Iterator[str]:
    return map(str.strip, filter(_DIGIT.search, field.drop_null()[:200].to_numpy()))


def _units(cells: list[str]) -> tuple[str, ...]:
    """Return the currency or per cent signs that stand around all of a field's numbers."""
    units = {match.groups("") if match else ("", "") for match in map(_UNITS.fullmatch, cells)}
    return units.pop() if len(units) == 1 else ("", "")

"""From a field of ids to labels and positions."""

import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Indices
from lacunar.data.labels import LONGEST_LABEL, UNKNOWN, Labels, label_array, plain, spelling
from lacunar.io.fields.numbers import NA_WORDS
from lacunar.io.grid import Grid, encode, flags, is_text
from lacunar.runtime.errors import TableError
from lacunar.runtime.threads import spans

_UNKNOWN = pa.scalar(UNKNOWN, pa.int32())  # Making a scalar costs more than a small look-up.
_FEW_LINES = 500
_PIECE = 1 << 16  # NumPy indexes by int64: convert within the cache.


class Ids(NamedTuple):
    """Sorted labels, and for each line its position among them, or `UNKNOWN` if it has none."""

    codes: Indices
    labels: Labels


def to_ids(field: pa.ChunkedArray, at: Callable[[int], str]) -> Ids:
    """Factorise a field. Spellings that differ only in outer spaces or Unicode form are one id."""
    if (ids := _small_whole_ids(field)) is not None:
        return ids
    if (ids := _few_decimal_ids(field)) is not None:
        return ids
    codes, distinct = _tidied(field, at)
    labels = in_order(distinct.drop_null().unique())
    positions = pc.index_in(distinct, labels).fill_null(_UNKNOWN).to_numpy()
    return Ids(_recoded(codes, positions), Labels(labels))


def to_labels(field: pa.ChunkedArray, at: Callable[[int], str]) -> pa.DictionaryArray:
    """Return the label on each line, tidied as `to_ids` does it, or null.

    They stay encoded, so that a look-up works once on each distinct label.
    """
    return pa.DictionaryArray.from_arrays(*_tidied(field, at), safe=False)


def field_ids(grid: Grid, field: int) -> Ids:
    """As `to_ids`, for a field of a grid. Value labels come in the order of their codes."""
    ids = to_ids(grid.fields[field], partial(grid.at, field=field))
    if field not in grid.value_labels:
        return ids
    return Ids(ids.codes, Labels(_labelled(ids.labels.array, grid.value_labels[field])))


def field_labels(grid: Grid, field: int) -> pa.DictionaryArray:
    """As `to_labels`, for a field of a grid."""
    labels = to_labels(grid.fields[field], partial(grid.at, field=field))
    if field not in grid.value_labels:
        return labels
    named = _labelled(labels.dictionary, grid.value_labels[field])
    return pa.DictionaryArray.from_arrays(labels.indices, named)


def tidy_text(texts: pa.Array) -> pa.Array:
    """Strip outer spaces and padding, compose accents, and turn what is empty into null."""
    texts = pc.utf8_trim_whitespace(pc.utf8_trim(texts, "\0\ufeff\u200b"))
    accented = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if accented.true_count:
        composed = [unicodedata.normalize("NFC", t) for t in texts.filter(accented).to_pylist()]
        texts = pc.replace_with_mask(texts, accented, pa.array(composed, texts.type))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _labelled(codes: pa.Array, labels: Mapping[str, str]) -> pa.Array:
    spelled = map(spelling, codes.to_pylist())
    return tidy_text(pa.array([c and labels.get(c, c) for c in spelled], pa.large_string()))


def _small_whole_ids(field: pa.ChunkedArray) -> Ids | None:
    """Factorise through a table with a slot for each number, which needs no hashing."""
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    if not is_number or field.null_count or not len(field):
        return None
    values = field.to_numpy()
    if not (values.min() >= 0 and values.max() < min(4 * len(values), 2**31)):
        return None
    is_used, codes = np.zeros(int(values.max()) + 1, np.bool_), np.empty(len(values), np.int32)
    for piece in spans(len(values), _PIECE):
        codes[piece] = whole = values[piece].astype(np.int64, copy=False)
        if values.dtype.kind == "f" and (whole != values[piece]).any():
            return None
        is_used[whole] = True
    positions = np.cumsum(is_used, dtype=np.int32) - 1
    label_type = field.type if pa.types.is_integer(field.type) else pa.int64()
    labels = pa.array(np.flatnonzero(is_used)).cast(label_type)
    return Ids(_recoded(codes, positions), Labels(labels))


def _few_decimal_ids(field: pa.ChunkedArray) -> Ids | None:
    """Factorise a short field of digits in Python, where Arrow's dozen calls would cost more."""
    cells = field.to_pylist() if is_text(field) and len(field) <= _FEW_LINES else [None]
    if not all(
        cell and cell.isascii() and cell.isdecimal() and len(cell) < 20 for cell in {*cells}
    ):
        return None
    positions = {cell: k for k, cell in enumerate(sorted({*cells}, key=lambda c: (int(c), c)))}
    codes = np.array([positions[cell] for cell in cells], np.int32)
    return Ids(codes, Labels(pa.array(list(positions), pa.large_string())))


def _recoded(codes: Indices, positions: Indices) -> Indices:
    """Overwrite each code with its position."""
    for piece in spans(len(codes), _PIECE):
        codes[piece] = positions.take(codes[piece])
    return codes


def _tidied(field: pa.ChunkedArray, at: Callable[[int], str]) -> tuple[Indices, pa.Array]:
    if pa.types.is_nested(field.type):
        raise TableError(f"{at(0)} holds {field.type}, which cannot serve as a label.")
    codes, distinct = encode(plain(field))
    distinct = label_array(distinct)
    if pa.types.is_floating(distinct.type):
        values = distinct.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if (rounded := np.abs(values) > 2**53).any():
            raise TableError(
                f"{at(int(rounded[codes].argmax()))} holds the id {values[rounded][0]} as a float, "
                "which cannot keep its digits. Load that field as text or as integers."
            )
        distinct = pa.array(values, from_pandas=True)
        return codes, distinct if np.nansum(values % 1) else distinct.cast(pa.int64())
    if not is_text(distinct):
        return codes, distinct
    is_tidy = pc.all(pc.ascii_is_decimal(distinct)).as_py()
    distinct = distinct if is_tidy else tidy_text(distinct)
    if distinct.nbytes > LONGEST_LABEL and (long := _are_too_long(distinct)).any():
        raise TableError(
            f"{at(int(long[codes].argmax()))} holds a label of more than {LONGEST_LABEL:,} "
            "characters, which is the limit. Check the field and its quotes."
        )
    return codes, distinct if is_tidy else _as_numeric_ids(_with_plain_spaces(distinct))


def _are_too_long(texts: pa.Array) -> Flags:
    return flags(pc.greater(pc.utf8_length(texts), LONGEST_LABEL))


def _with_plain_spaces(texts: pa.Array) -> pa.Array:
    """Merge a label with no-break spaces into its twin with plain ones, which looks the same."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    twins = pc.replace_substring(texts, "\xa0", " ")
    return pc.if_else(pc.is_in(twins, texts), twins, texts)


def _as_numeric_ids(texts: pa.Array) -> pa.Array:
    """Undo what exports do to whole-number ids: NA for a missing one, and 17850.0 for 17850."""
    others = pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(NA_WORDS)), None, texts)
    if _all_match(others, r"^-?\d+\.0$"):
        return pc.utf8_slice_codeunits(others, 0, -2)
    return others if _all_match(others, r"^-?\d+$") else texts


def in_order(labels: pa.Array) -> pa.Array:
    """Sort labels, in numeric order if all are digits."""
    if not is_text(labels) or not pc.all(pc.ascii_is_decimal(labels)).as_py():
        return labels.sort()
    digits = pc.ascii_ltrim(labels, "0")  # By length and then by spelling, no number is too long.
    keys = pa.table({"length": pc.binary_length(digits), "digits": digits, "label": labels})
    return labels.take(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]))


def _all_match(texts: pa.Array, pattern: str) -> bool:
    if pc.all(pc.match_substring_regex(texts[:50], pattern)).as_py() is False:
        return False
    return bool(pc.all(pc.match_substring_regex(texts, pattern)).as_py())

"""The user's own names for rows or columns, and their positions."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.compute.kernel import Indices

if TYPE_CHECKING:
    import pandas as pd

LONGEST_LABEL = 10_000  # A judgement: a longer id is far likelier to come from an unclosed quote.

UNKNOWN = -1
"""What `Labels.find` returns for a label that is not there. It must never reach a kernel."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_COMPUTABLE = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.null(): pa.large_string(),
    pa.float16(): pa.float32(),
}


class Labels(Sequence[Any]):
    """Distinct labels in a fixed order. They keep their type and spelling.

    Where events have added labels of another type, `array` is a sparse union.
    A look-up goes by spelling, so that ids match across files, frames and the command line:

    >>> Labels.of(["007", "7"]).find([7, "007", 7.0, "8"]).tolist()
    [1, 0, 1, -1]
    """

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    @classmethod
    def of(cls, labels: Iterable[Any]) -> "Labels":
        """Wrap labels that are known to be distinct."""
        return cls(label_array(labels))

    @classmethod
    def numbered(cls, n: int) -> "Labels":
        """Return the labels 0 to n - 1."""
        return cls(pa.array(np.arange(n)))

    def find(self, labels: Iterable[Any]) -> Indices:
        """Return the position of each label, or `UNKNOWN`."""
        if isinstance(labels, list | tuple) and len(labels) < 1000:
            return self._find_each(labels)
        labels = labels.array if isinstance(labels, Labels) else labels
        is_encoded = isinstance(labels, pa.DictionaryArray)
        encoded: Any = labels if is_encoded else label_array(labels).dictionary_encode()
        distinct = encoded.dictionary
        positions = np.append(self._find_each(distinct.to_pylist()), np.int32(UNKNOWN))
        found: Indices = positions[encoded.indices.fill_null(len(distinct)).to_numpy()]
        return found

    def take(self, positions: NDArray[np.integer[Any]]) -> "Labels":
        """Return the labels at `positions`."""
        return Labels(self.array.take(positions))

    def objects_at(self, positions: NDArray[np.integer[Any]]) -> list[Any]:
        """Return the labels at `positions`, as Python objects."""
        objects = self._objects
        return [objects[position] for position in positions.tolist()]

    def extended(self, others: "Labels") -> "Labels":
        """Return these labels followed by those of `others` that are new."""
        new = others.array.filter(self.find(others) == UNKNOWN)
        return Labels(joined([self.array, typed_like(new, self.array.type)])) if len(new) else self

    def tolist(self) -> list[Any]:
        """Return the labels as Python objects."""
        return list(self._objects)

    def to_pandas(self, name: str | None = None) -> "pd.Index[Any]":
        """Return the labels as the index of a frame."""
        import pandas as pd

        index: pd.Index[Any] = pd.Index(to_frame({"": self.array})[""]).rename(name)
        return index

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> list[Any]: ...
    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):  # Arrow 23 and earlier misread a slice of a union.
            return self.array.take(np.arange(*position.indices(len(self)))).to_pylist()
        if np.ndim(position):
            return np.asarray(self)[position]
        return self.array[int(position)].as_py()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._objects)

    def __contains__(self, label: object) -> bool:
        return bool(self.find([label])[0] != UNKNOWN)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if pa.types.is_union(self.array.type):
            return np.array(self._objects, dtype or object)
        return np.array(self.array.to_numpy(zero_copy_only=False), dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels | list | tuple) and self._objects == list(other)

    def __repr__(self) -> str:
        more = f", ... {len(self):,} in all" if len(self) > 6 else ""
        return f"Labels([{', '.join(map(repr, self[:6]))}{more}])"

    def _find_each(self, labels: Sequence[Any]) -> Indices:
        exact, loose = self._positions, self._find_loosely
        found = [exact[key] if (key := spelling(x)) in exact else loose(x) for x in labels]
        return np.array(found, np.int32)

    def _find_loosely(self, label: Any) -> int:
        if spelling(label) is None:
            return UNKNOWN
        return self._positions.get(unicodedata.normalize("NFC", str(label).strip()), UNKNOWN)

    @cached_property
    def _objects(self) -> list[Any]:
        objects: list[Any] = self.array.to_pylist()
        return objects

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        positions = dict(zip(map(spelling, self._objects), range(len(self)), strict=True))
        if self.array.type == pa.large_string() or pa.types.is_integer(self.array.type):
            return positions
        # A label that was copied from a printed list, such as 7.50, is found too.
        return {str(label): k for k, label in enumerate(self._objects)} | positions


def spelling(label: Any) -> str | None:
    """Return the text by which a label is looked up, or None for a missing one.

    It does not depend on the type that a format stores the label in:

    >>> [spelling(label) for label in (7, 7.0, Decimal("7.00"), b"7", b"\\xff")]
    ['7', '7', '7', '7', '0xff']
    """
    if type(label) is str or label is None:
        return label
    if type(label) is int:
        return str(label)
    if isinstance(label, float | np.floating):  # pandas turns ids into floats beside a NaN.
        if np.isnan(label):
            return None
        if label.is_integer():
            return str(int(label))
    if isinstance(label, Decimal):
        whole, _, fraction = f"{label:f}".partition(".")
        return None if label.is_nan() else f"{whole}.{fraction.rstrip('0')}".rstrip(".")
    if isinstance(label, bytes):
        with suppress(UnicodeDecodeError):
            if (text := label.decode()).isprintable():
                return text
        return f"0x{label.hex()}"
    if isinstance(label, datetime.datetime | np.datetime64):
        import pandas as pd

        return None if pd.isna(label) else str(pd.Timestamp(label)).removesuffix(" 00:00:00")
    return str(label)


def plain(field: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a field in a type that Arrow can hash and sort. A library's own types become text."""
    kind = field.type
    if pa.types.is_union(kind):
        return pa.chunked_array(map(uniform, field.chunks), pa.large_string())
    if pa.types.is_dictionary(kind):
        values = [plain(pa.chunked_array([chunk.dictionary])) for chunk in field.chunks]
        taken = [v.take(c.indices) for v, c in zip(values, field.chunks, strict=True)]
        kind = plain(pa.chunked_array([], kind.value_type)).type
        return pa.chunked_array([chunk for part in taken for chunk in part.chunks], kind)
    if isinstance(kind, pa.BaseExtensionType):
        present = field.drop_null()  # Beside a gap, pandas would turn (0, 5] into (0.0, 5.0].
        is_pandas = kind.extension_name.startswith("pandas.") and len(present)
        texts = map(spelling, present.to_pandas() if is_pandas else present.to_pylist())
        spelled = [next(texts) if is_valid else None for is_valid in field.is_valid().to_pylist()]
        return pa.chunked_array([spelled], pa.large_string())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return field.cast(pa.decimal128(kind.precision, kind.scale))
    return field.cast(_COMPUTABLE[kind]) if kind in _COMPUTABLE else field


def label_array(labels: Iterable[Any]) -> pa.Array:
    """Return any collection of labels as one Arrow array. Mixed types become text."""
    if isinstance(labels, Labels):
        return labels.array
    if hasattr(labels, "__arrow_c_stream__") and not hasattr(labels, "iloc"):
        labels = pa.chunked_array(labels)
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        array = labels
    else:
        values = labels if hasattr(labels, "dtype") else list(labels)
        try:
            array = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            array = None
        if array is None or pa.types.is_nested(array.type) or pa.types.is_null(array.type):
            array = pa.array(map(spelling, values), pa.large_string())
    field = plain(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))
    field = field.cast(pa.large_string()) if field.type == pa.string() else field
    return field.chunk(0) if field.num_chunks == 1 else field.combine_chunks()


def typed_array(labels: Any) -> pa.Array:
    """As `label_array`, but labels of mixed types keep them, in a union."""
    array = label_array(labels)
    if array.type != pa.large_string() or not isinstance(labels, list):
        return array
    kinds = dict.fromkeys(map(type, labels))
    if len(kinds) < 2:
        return array
    return _union([label_array([x if type(x) is kind else None for x in labels]) for kind in kinds])


def typed_like(new: pa.Array, kind: pa.DataType) -> pa.Array:
    """Give new labels the type of the old ones, where that keeps their spelling.

    Events from a log or a request are text, so among integers "54" is 54.
    """
    kind = kind.field(0).type if pa.types.is_union(kind) else kind
    labels = new.to_pylist()
    with suppress(pa.ArrowException):
        if [*map(spelling, (cast := new.cast(kind)).to_pylist())] == [*map(spelling, labels)]:
            return cast
    if not pa.types.is_integer(kind):
        return new
    return typed_array([int(x) if type(x) is str and _INTEGER.fullmatch(x) else x for x in labels])


def joined(parts: list[pa.Array]) -> pa.Array:
    """Concatenate arrays of labels. Those of several types make a union."""
    kinds = list(dict.fromkeys(member.type for part in parts for member in _members(part)))

    def widened(part: pa.Array) -> pa.Array:
        own = {member.type: member for member in _members(part)}
        if list(own) == kinds:
            return part
        return _union([own.get(kind) or pa.nulls(len(part), kind) for kind in kinds])

    return pa.concat_arrays(list(map(widened, parts)))


def uniform(field: Any) -> Any:
    """Turn a union into text, for a format whose fields have one type. Leave anything else."""
    return label_array(map(spelling, field.to_pylist())) if _is_mixed(field) else field


def to_frame(fields: dict[str, Any]) -> "pd.DataFrame":
    """Make a frame of Arrow and NumPy arrays. Labels of several types become Python objects."""
    fields = {name: _narrowed(field) for name, field in fields.items()}
    mixed = {name: field for name, field in fields.items() if _is_mixed(field)}
    gaps = {name: pa.nulls(len(field)) for name, field in mixed.items()}
    frame: pd.DataFrame = pa.table(fields | gaps).to_pandas()
    for name, field in mixed.items():
        frame[name] = np.array(field.to_pylist(), object)
    return frame


def _is_mixed(field: Any) -> bool:
    return isinstance(field, pa.UnionArray)


def _members(array: pa.Array) -> list[pa.Array]:
    return [array.field(k) for k in range(array.type.num_fields)] if _is_mixed(array) else [array]


def _narrowed(field: Any) -> Any:
    """Return the member of a union that holds all of its labels, if one does."""
    members = _members(field) if _is_mixed(field) else []
    return next((member for member in members if not member.null_count), field)


def _union(members: list[pa.Array]) -> pa.Array:
    """Merge arrays of equal length, of which at most one has a label at each position."""
    owners = np.argmax([m.is_valid().to_numpy(zero_copy_only=False) for m in members], axis=0)
    return pa.UnionArray.from_sparse(pa.array(owners, pa.int8()), members)

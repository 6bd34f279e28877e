"""Declaring what a fit learns, so that saving, checking and growing it are written once."""

from collections.abc import Collection
from dataclasses import field, fields, is_dataclass, replace
from itertools import compress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels
from lacunar.runtime.errors import TableError


def learned(
    *axes: str | int, indexes: str | None = None, fill: float = 0, optional: bool = False
) -> Any:
    """Declare an attribute that `fit` sets. Its annotation says how it is saved.

    Parameters
    ----------
    axes
        For an array, `Cells` or `Labels`: the length of each axis, or a name for it. Axes of
        one name must agree when a model is loaded. "rows" and "columns" are the table's.
    indexes
        For an array of positions: the axis that they point into.
    fill
        The value of the entries that `update` adds for a new row or column.
    optional
        A model file may lack it, and then it is None.
    """
    metadata = {"axes": axes, "indexes": indexes, "fill": fill, "optional": optional}
    return field(init=False, repr=False, metadata=metadata)


def shaped(*axes: str | int, indexes: str | None = None, fill: float = 0) -> Any:
    """Declare a field of a plain dataclass that a model holds. The arguments are `learned`'s."""
    return field(metadata=learned(*axes, indexes=indexes, fill=fill).metadata)


_buffers: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


def grown(record: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """Return the declared arrays of a dataclass that must grow for their axes to have `sizes`."""
    changes: dict[str, Any] = {}
    for entry in fields(record):
        value, axes = getattr(record, entry.name), entry.metadata.get("axes")
        if isinstance(value, np.ndarray) and axes:
            shape = tuple(sizes.get(axis, n) for axis, n in zip(axes, value.shape, strict=True))
            if shape != value.shape:
                changes[entry.name] = _enlarged(value, shape, entry.metadata["fill"])
        elif _is_plain_record(value) and (inner := grown(value, sizes)):
            changes[entry.name] = replace(value, **inner)
    return changes


def shrunk(record: Any, kept: Flags, done: Collection[str] = ()) -> dict[str, Any]:
    """Return the fields of a dataclass that have an axis of "rows", with only the `kept` ones.

    Those that are `done` are left out. Any other that seems to be by row, unsaid, is refused.
    """
    changes: dict[str, Any] = {}
    for entry in (entry for entry in fields(record) if entry.name not in done):
        value, axes = getattr(record, entry.name), entry.metadata.get("axes", ())
        is_unsaid = not axes and not entry.init and isinstance(value, np.ndarray | Cells | Labels)
        if entry.metadata.get("indexes") == "rows" or (is_unsaid and len(kept) in _shape(value)):
            raise TableError(
                f"{type(record).__name__}.{entry.name} may hold something of each user. Declare "
                'its axes, as in learned("rows"), or return it from the hook `_forget`.'
            )
        if "rows" in axes and value is not None:
            changes[entry.name] = _compressed(value, kept, axes)
        elif _is_plain_record(value) and (inner := shrunk(value, kept)):
            changes[entry.name] = replace(value, **inner)
        elif isinstance(value, list) and value and all(map(_is_plain_record, value)):
            changes[entry.name] = [replace(own, **shrunk(own, kept)) for own in value]
    return changes


def _compressed(value: Any, kept: Flags, axes: tuple[str | int, ...]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(compress(value, kept))
    if isinstance(value, Labels | pa.Array):
        return value.take(np.flatnonzero(kept))
    sides = zip(axes, value.shape, strict=True)
    flags = [kept if axis == "rows" else np.ones(n, np.bool_) for axis, n in sides]
    if isinstance(value, Cells):
        return value.restricted(*flags)
    return value[kept] if "rows" not in axes[1:] else np.ascontiguousarray(value[np.ix_(*flags)])


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, Labels) else tuple(value.shape)


def _enlarged(array: NDArray[Any], shape: tuple[int, ...], fill: float) -> NDArray[Any]:
    """Leave spare rows behind the result, so that the next few thousand cost no copy."""
    buffer = _buffers.get(id(array.base))
    if buffer is None or len(buffer) < shape[0] or buffer.shape[1:] != shape[1:]:
        n_spare = (shape[0] // 8 + 16) * (shape[1:] == array.shape[1:])
        buffer = np.full((shape[0] + n_spare, *shape[1:]), fill, array.dtype)
        buffer[tuple(map(slice, array.shape))] = array
        _buffers[id(buffer)] = buffer
    return buffer[: shape[0]]


def _is_plain_record(value: Any) -> bool:
    return is_dataclass(value) and all(entry.init for entry in fields(value))

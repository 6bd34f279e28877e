"""Declaring what a fit learns, so that saving, checking and growing it are written once."""

from dataclasses import field, fields, is_dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray


def learned(*axes: str | int, indexes: str | None = None, fill: float = 0) -> Any:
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
    """
    return field(init=False, repr=False, metadata={"axes": axes, "indexes": indexes, "fill": fill})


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

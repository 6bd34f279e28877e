"""Declaring what a fit learns, so that saving, checking and growing it are written once."""

from dataclasses import field, fields, is_dataclass, replace
from typing import Any

import numpy as np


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


def grown(record: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """Return the declared arrays of a dataclass, padded so that named axes have these `sizes`."""
    changes: dict[str, Any] = {}
    for entry in fields(record):
        value = getattr(record, entry.name)
        if isinstance(value, np.ndarray) and (axes := entry.metadata.get("axes")):
            margins = [(0, sizes.get(a, n) - n) for a, n in zip(axes, value.shape, strict=True)]
            changes[entry.name] = np.pad(value, margins, constant_values=entry.metadata["fill"])
        elif _is_plain_record(value) and (inner := grown(value, sizes)):
            changes[entry.name] = replace(value, **inner)
    return changes


def _is_plain_record(value: Any) -> bool:
    return is_dataclass(value) and all(entry.init for entry in fields(value))

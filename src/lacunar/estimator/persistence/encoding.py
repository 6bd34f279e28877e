"""A fitted estimator as a JSON description and flat arrays, and back.

Annotations drive both directions. Decoding builds only the types that they name, and checks
every shape and position, because kernels check none.
"""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import timedelta
from types import NoneType
from typing import Any, Protocol, get_args, get_origin, runtime_checkable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.remote_cells import AbsentCells
from lacunar.compute.sparse.times import Times
from lacunar.data.labels import Labels, uniform
from lacunar.data.notes import Note, from_record, to_record
from lacunar.data.scale import Scale
from lacunar.data.table import Returns, Table
from lacunar.estimator.persistence.columns import to_writable
from lacunar.estimator.persistence.registry import find_class
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import alternatives, hints, matches

_TABLE_AXES = {
    "cells": ("rows", "columns"),
    "rows": ("rows",),
    "columns": ("columns",),
    "titles": ("columns",),
}


@runtime_checkable
class Saveable(Protocol):
    """What a model file asks of an estimator, which is a dataclass too."""

    def get_params(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


class Encoder:
    """Describes values in JSON, and collects their arrays in `arrays`, each once."""

    def __init__(self) -> None:
        self.arrays: list[pa.Array] = []
        self._saved: dict[int, Cells] = {}
        self._numbers: dict[int, int] = {}

    def model(self, model: Any) -> dict[str, Any]:
        """Describe an estimator: its class, parameters and learned state."""
        name = type(model).__name__
        if id(find_class(name, object)) != id(type(model)):
            raise ParameterError(f"This {name} is not the class that is registered by that name.")
        state = {f.name: self._value(getattr(model, f.name)) for f in fields(model) if not f.init}
        return {"class": name, "parameters": _plain(model.get_params()), "state": state}

    def _value(self, value: Any) -> Any:
        if is_dataclass(value) and isinstance(value, Saveable):
            return self.model(value)
        if isinstance(value, np.ndarray):
            return {"array": self._store(value), "shape": value.shape}
        if isinstance(value, Labels):
            return {"array": self._store(value.array)}
        if isinstance(value, Note):
            return to_record(value)
        if isinstance(value, pa.Array):
            return {"array": self._store(value)}
        if isinstance(value, Table):
            names = [f.name for f in fields(value) if f.name not in ("returns", "guess")]
            parts = {name: self._value(getattr(value, name)) for name in (*names, "scale")}
            return {**parts, "returns": self._returns(value.returns)}
        if isinstance(value, Cells):
            if id(value) not in self._saved:
                self._saved[id(value)] = value.for_saving()
            value = self._saved[id(value)]
        if isinstance(value, AbsentCells):
            return {"counts": [self._value(value.counts), self._value(value.column_counts())]}
        if isinstance(value, Cells):
            parts = {n: self._value(getattr(value, n)) for n in ("indptr", "indices", "values")}
            return {**parts, "n_columns": value.shape[1], "times": self._value(value.times)}
        if is_dataclass(value):
            return {f.name: self._value(getattr(value, f.name)) for f in fields(value)}
        if isinstance(value, list | tuple):
            return [self._value(element) for element in value]
        return _plain(value)

    def _returns(self, returns: Returns) -> Any:
        if id(returns) not in self._numbers:
            lines = [
                (i, j, *x) for i, own in returns.items() for j, pair in own.items() for x in pair
            ]
            self._numbers[id(returns)] = len(self.arrays)
            self.arrays += map(pa.array, zip(*lines, strict=True))
        return {"array": self._numbers[id(returns)]} if any(returns.values()) else None

    def _store(self, array: Any) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(pa.array(array.ravel()) if isinstance(array, np.ndarray) else array)
        return self._numbers[id(array)]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(element) for key, element in value.items()}
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, np.generic):
        return _plain(value.item())
    if value is None or isinstance(value, str | int | float):
        return value
    return [_plain(element) for element in value] if np.iterable(value) else str(value)


class Decoder:
    """Rebuilds what `Encoder` described. Anything inconsistent raises `ValueError`."""

    def __init__(self, arrays: list[pa.Array]) -> None:
        self._arrays = arrays
        self._copies: dict[int, NDArray[Any]] = {}
        self._checked_cells: dict[str, Cells] = {}
        self._sizes: dict[str, int] = {}

    def model(self, description: dict[str, Any], base: Any = Saveable) -> Any:
        """Rebuild a fitted estimator."""
        model = find_class(description["class"], base)().set_params(**description["parameters"])
        model.check_params()
        outer = self._sizes
        # A model inside another shares its table, and no other size.
        self._sizes = {axis: outer[axis] for axis in ("rows", "columns") if axis in outer}
        model.restore(self._fields(description["state"], type(model), init=False))
        self._sizes = outer
        return model

    def _fields(self, description: dict[str, Any], cls: Any, *, init: bool) -> dict[str, Any]:
        values = {}
        for entry in (entry for entry in fields(cls) if entry.init == init):
            if cls is Table and entry.name in {"guess", "name"} - description.keys():
                continue
            is_optional = entry.metadata.get("optional")
            stored = description.get(entry.name) if is_optional else description[entry.name]
            value = values[entry.name] = self._value(stored, hints(cls)[entry.name])
            axes = _TABLE_AXES.get(entry.name) if cls is Table else entry.metadata.get("axes")
            if axes and value is not None:
                self._check_shape(entry.name, getattr(value, "shape", None) or (len(value),), axes)
            if (axis := entry.metadata.get("indexes")) and value is not None:
                _require(_all_within(value, self._sizes[axis]), f"{entry.name} is out of range")
        return values

    def _value(self, description: Any, hint: Any) -> Any:
        kinds = [kind for kind in alternatives(hint) if kind is not NoneType]
        kind, origin = kinds[0], get_origin(kinds[0])
        if hint == Returns:
            return self._returns(description)
        if description is None and (hint is Any or NoneType in alternatives(hint)):
            return None
        if (
            np.ndarray in (kind, origin) or origin is NDArray
        ):  # From NumPy 2.5, an alias of its own.
            return self._array(description, kind)
        if origin in (list, tuple):
            return origin(self._value(element, get_args(kind)[0]) for element in description)
        if kind is str and isinstance(description, dict):
            return from_record(description)
        if kind is pa.Array:
            return self._arrays[description["array"]]
        if kind is Labels:
            labels = self._arrays[description["array"]]
            _require(len(uniform(labels).unique().drop_null()) == len(labels), "labels repeat")
            return Labels(labels)
        if kind is Cells:
            if (key := repr(description)) not in self._checked_cells:
                self._checked_cells[key] = self._cells(description)
            return self._checked_cells[key]
        if isinstance(kind, type) and issubclass(kind, Saveable):
            return self.model(description, kind)
        if isinstance(kind, type) and is_dataclass(kind):
            record = kind(**self._fields(description, kind, init=True))
            if not isinstance(record, Table):
                return record
            return record.with_scale(self._value(description["scale"], Scale))
        is_number = float in kinds and isinstance(description, float)
        _require(is_number or matches(description, hint), f"{description!r} is of the wrong type")
        return description

    def _returns(self, description: dict[str, Any] | None) -> Returns:
        returns: Returns = {}
        if description is not None:
            sides = (self._arrays[description["array"] + k].to_pylist() for k in range(4))
            for row, column, amount, time in zip(*sides, strict=True):
                _require(math.isfinite(amount), "a return is not finite")
                returns.setdefault(row, {}).setdefault(column, []).append((amount, float(time)))
        return returns

    def _array(self, description: dict[str, Any], hint: Any) -> NDArray[Any]:
        number, shape = description["array"], description["shape"]
        if number not in self._copies:
            stored = self._arrays[number]
            _require(pa.types.is_primitive(stored.type) and not stored.null_count, "bad array")
            self._copies[number] = to_writable(stored)
        array = self._copies[number]
        scalar = (get_args(hint) or [Any])[-1]
        scalar = get_args(scalar)[0] if get_origin(scalar) is np.dtype else scalar
        is_float = get_origin(scalar) is np.floating
        allowed = (np.float32, np.float64) if is_float else get_args(scalar) or (scalar,)
        _require(scalar is Any or array.dtype in allowed, f"an array is of type {array.dtype}")
        _require(
            min(shape, default=0) >= 0 and array.size == math.prod(shape),
            "an array has the wrong size",
        )
        return array.reshape(shape)

    def _cells(self, description: dict[str, Any]) -> Cells:
        if "counts" in description:
            return AbsentCells(
                *(self._array(side, Offsets).ravel() for side in description["counts"])
            )
        indptr = self._array(description["indptr"], Offsets)
        indices = self._array(description["indices"], Indices)
        values = self._array(description["values"], Floats)
        times = description["times"] and self._times(description["times"], len(values))
        cells = Cells(indptr, indices, values, description["n_columns"], times=times)
        _require(indptr.ndim == 1 and indices.shape == values.shape == (indptr[-1],), "bad cells")
        _require(indptr[0] == 0 and _all_within(indptr, cells.size + 1), "offsets are out of range")
        _require((cells.counts >= 0).all(), "offsets fall")
        _require(_all_within(indices, cells.shape[1]), "a cell is outside the table")
        falls = np.flatnonzero(indices[1:] <= indices[:-1]) + 1
        _require((indptr[np.searchsorted(indptr, falls)] == falls).all(), "cells are out of order")
        _require(np.isfinite(values).all(), "a cell is not finite")
        return cells

    def _times(self, description: list[Any], n_cells: int) -> Times:
        when = self._array(description[0], Floats)
        if description[2] is None:
            _require(when.shape == (n_cells,), "the times are not the cells'")
            return Times(when)
        amounts, starts = self._array(description[1], Floats), self._array(description[2], Offsets)
        _require(starts.shape == (n_cells + 1,) and starts[0] == 0, "the times are not the cells'")
        _require(when.shape == amounts.shape == (starts[-1],), "the times are not the lines'")
        _require((starts[1:] > starts[:-1]).all() and np.isfinite(amounts).all(), "bad lines")
        return Times(when, amounts, starts)

    def _check_shape(self, name: str, shape: tuple[int, ...], axes: tuple[str | int, ...]) -> None:
        expected = tuple(
            self._sizes.setdefault(axis, length) if isinstance(axis, str) else axis
            for axis, length in zip(axes, shape, strict=True)
        )
        _require(shape == expected, f"{name} has shape {shape}, not {expected}")


def _all_within(positions: NDArray[Any], length: int) -> bool:
    return not positions.size or bool(positions.min() >= 0 and positions.max() < length)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)

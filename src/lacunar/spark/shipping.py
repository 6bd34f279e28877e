"""Sending a function and its arrays to the workers, and getting results and errors back.

What is pickled here travels only between the processes of one job, as all of PySpark's does.
"""

import gc
import io
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
from numba.core.dispatcher import Dispatcher
from pyspark import Broadcast, cloudpickle
from pyspark.errors import PythonException
from pyspark.sql import DataFrame

from lacunar.compute.simd import LINE, padded
from lacunar.runtime import errors
from lacunar.runtime.threads import using_threads


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Dispatcher):  # By name, so that workers use their cache on disk.
            return _find, (value.py_func.__module__, value.py_func.__name__)
        is_matrix = type(value) is np.ndarray and value.ndim == 2 and value.dtype.kind == "f"
        if is_matrix and value.size and value.flags.c_contiguous and value.strides[0] % LINE == 0:
            return _realigned, (value.ravel(), value.shape)
        return super().reducer_override(value)


def _find(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def _realigned(flat: Any, shape: tuple[int, int]) -> Any:
    return padded(flat.reshape(shape))


class Parcel:
    """A value that is sent to each executor once, and unpacked once in each worker."""

    def __init__(self, frame: DataFrame, value: Any) -> None:
        stream = io.BytesIO()
        _Pickler(stream, protocol=5).dump(value)
        self._broadcast: Broadcast[Any] = frame.sparkSession.sparkContext.broadcast(
            stream.getvalue()
        )

    def open(self) -> Any:
        """On a worker, return the value."""
        held = vars(self._broadcast)  # PySpark keeps the broadcast from task to task.
        if "unpacked" not in held:
            held["unpacked"] = pickle.loads(self._broadcast.value)
        return held["unpacked"]

    def release(self) -> None:
        """Free the copies on the driver and on every executor."""
        context = self._broadcast._sc
        if context is not None and context._jsc is not None:
            self._broadcast.destroy()


@contextmanager
def on_worker() -> Iterator[None]:
    """Run a task's block on one thread, since Spark gives each core a process."""
    n_modules = len(sys.modules)
    with using_threads(1):
        yield
    # PySpark collects garbage after every task, and walking our libraries would double its time.
    if len(sys.modules) > n_modules:
        gc.freeze()


def as_batch(**fields: Any) -> pa.RecordBatch:
    """Return one line for Spark: whole numbers as they are, and anything else as its bytes."""

    def column(value: Any) -> pa.Array:
        if isinstance(value, int):
            return pa.array([value], pa.int64())
        data = pa.py_buffer(b"" if value is None else value)
        ends = pa.py_buffer(np.array([0, data.size], np.int32))
        return pa.Array.from_buffers(pa.binary(), 1, [None, ends, data])

    return pa.record_batch({name: column(value) for name, value in fields.items()})


def lines_of(batches: Any) -> Iterator[list[Any]]:
    """Yield the lines of Arrow batches, with bytes as views."""
    for batch in batches:
        for number in range(batch.num_rows):
            cells = (column[number] for column in batch.columns)
            yield [cell.as_py() if cell.type == pa.int64() else cell.as_buffer() for cell in cells]


@contextmanager
def raising_ours() -> Iterator[None]:
    """Raise a worker's error as itself if it is one of lacunar's, without Spark's wrapping."""
    try:
        yield
    except PythonException as error:
        if found := re.search(r"^lacunar\.runtime\.errors\.(\w+): (.*)", str(error), re.MULTILINE):
            raise getattr(errors, found[1])(found[2]) from None
        raise

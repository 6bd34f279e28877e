"""Files that hold a bare matrix: Matrix Market, and NumPy's and SciPy's own."""

import io
from typing import Any

import numpy as np

from lacunar.io.formats.files import SMALLER, refusing_damage
from lacunar.runtime.errors import TableError
from lacunar.runtime.memory import require_memory

LONGEST_SIDE = 2**31 - 1


def require_shape(shape: tuple[int, ...], n_cells: int, source: str) -> None:
    """Refuse a matrix that is past the limits, or that would not fit in memory."""
    if len(shape) != 2:
        raise TableError(f"{source} has the shape {shape}, but a table has rows and columns.")
    size = f"{shape[0]:,} x {shape[1]:,}"
    if not min(shape):
        raise TableError(f"{source} is empty: its shape is {size}.")
    if max(shape) > LONGEST_SIDE:
        raise TableError(
            f"{source} is {size}, and a table has at most {LONGEST_SIDE:,} rows and columns. "
            "Give the cells as lines of row, column and value, so that only those in use count."
        )
    require_memory(24 * sum(shape) + 32 * n_cells, f"{source} ({size}, {n_cells:,} cells)", SMALLER)


def read_matrix_market(data: bytes, source: str) -> Any:
    """Return the SciPy or NumPy matrix in a Matrix Market file."""
    from scipy.io import mminfo, mmread

    data = data.removeprefix(b"\xef\xbb\xbf") + b"\n"
    with refusing_damage(source, "Matrix Market file"):
        if b"\0" in data:
            raise ValueError("it holds a zero byte")
        n_rows, n_columns, n_cells, *_ = mminfo(io.BytesIO(data))
        require_shape((n_rows, n_columns), min(n_cells, len(data)), source)
        if n_cells > len(data):
            raise ValueError(f"its header claims {n_cells:,} cells, which it cannot hold")
        return mmread(io.BytesIO(data), spmatrix=False)


def read_numpy(data: bytes, source: str) -> Any:
    """Return the matrix that `numpy.save`, `numpy.savez` or `scipy.sparse.save_npz` wrote."""
    from scipy.sparse import load_npz

    with refusing_damage(source, "NumPy file"):
        content = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        if len(content.files) == 1:
            return content[content.files[0]]
        matrix = load_npz(io.BytesIO(data))
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix

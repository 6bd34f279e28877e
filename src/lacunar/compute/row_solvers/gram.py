"""One row's normal equations and their Cholesky solution, for use inside kernels.

Matrices are square and padded to whole vectors. Only their upper triangles count.
"""

from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats, Indices, inlined, kernel
from lacunar.compute.simd import (
    HAS_WIDE_REGISTERS,
    at,
    epsilon,
    lanes,
    load,
    prefetch,
    store,
    total,
    zeros,
)

BATCH = 64
"""How many cells `add_cells` gathers at a time, and so the rows of its scratch array."""

_ROWS_AT_ONCE = 8 if HAS_WIDE_REGISTERS else 4  # Eight registers of sums hide their latency.


@kernel
def add_cells(
    start: int,
    stop: int,
    indices: Indices,
    values: Floats,
    other: Floats,
    offsets: Floats,
    scratch: Floats,
    gram: Floats,
    pull: Floats,
) -> None:
    """Add `y yᵀ` to `gram`, and `(value - offset) y` to `pull`, for each cell's y in `other`."""
    width, n_lanes = other.shape[1], lanes(other)
    for first in range(start, stop, BATCH):
        size = min(BATCH, stop - first)
        for c in range(size):
            j, ahead = at(indices, first + c), at(indices, min(first + c + 12, stop - 1))
            for f in range(0, width, n_lanes):
                prefetch(other, ahead * width + f)
                store(scratch, c * width + f, load(other, j * width + f))
        for f in range(0, width, n_lanes):
            sums = load(pull, f)
            for c in range(size):
                target = at(values, first + c) - at(offsets, at(indices, first + c))
                sums += target * load(scratch, c * width + f)
            store(pull, f, sums)
        for row in range(0, width, _ROWS_AT_ONCE):
            for f in range(row - row % n_lanes, width, n_lanes):
                corner = row * width + f
                upper = lower = _load_four_rows(gram, corner)
                if _ROWS_AT_ONCE == 8:
                    lower = _load_four_rows(gram, corner + 4 * width)
                for c in range(size):
                    y, entry = load(scratch, c * width + f), c * width + row
                    upper = add_multiples(upper, scratch, entry, y)
                    if _ROWS_AT_ONCE == 8:
                        lower = add_multiples(lower, scratch, entry + 4, y)
                store_four_rows(gram, corner, upper)
                if _ROWS_AT_ONCE == 8:
                    store_four_rows(gram, corner + 4 * width, lower)


@inlined
def add_multiples(sums: Any, weights: Floats, first: int, y: Any) -> Any:
    """Add to each of four vectors a multiple of `y`: those in `weights` from `first` on."""
    return (
        sums[0] + at(weights, first) * y,
        sums[1] + at(weights, first + 1) * y,
        sums[2] + at(weights, first + 2) * y,
        sums[3] + at(weights, first + 3) * y,
    )


@inlined
def store_four_rows(matrix: Floats, position: int, vectors: Any) -> None:
    """Write four vectors, one below the other."""
    for k in range(4):
        store(matrix, position + k * matrix.shape[1], vectors[k])


@inlined
def _load_four_rows(matrix: Floats, position: int) -> Any:
    width = matrix.shape[1]
    a, b = load(matrix, position), load(matrix, position + width)
    return a, b, load(matrix, position + 2 * width), load(matrix, position + 3 * width)


@kernel
def factorise(matrix: Floats, size: int, inverses: Floats) -> None:
    """Overwrite the leading `size` rows of a positive definite matrix with U, where it is UᵀU.

    `inverses` gets 1 over U's diagonal. A pivot lost to rounding drops its direction.
    """
    width, n_lanes = matrix.shape[1], lanes(matrix)
    for j in range(size):
        first, before, inverse = j - j % n_lanes, at(matrix, j * width + j), 0.0
        for f in range(first, width, n_lanes):
            even, odd = load(matrix, j * width + f), zeros(matrix)
            for i in range(0, j - 1, 2):
                even -= at(matrix, i * width + j) * load(matrix, i * width + f)
                odd -= at(matrix, (i + 1) * width + j) * load(matrix, (i + 1) * width + f)
            if j % 2:
                even -= at(matrix, (j - 1) * width + j) * load(matrix, (j - 1) * width + f)
            if f == first:
                store(matrix, j * width + f, even + odd)
                pivot = at(matrix, j * width + j)
                is_sound = pivot > 4 * epsilon(matrix) * before
                inverse = inverses[j] = 1 / np.sqrt(pivot) if is_sound else 0.0
            store(matrix, j * width + f, (even + odd) * inverse)


@kernel
def solve_lower(root: Floats, size: int, inverses: Floats, pull: Floats, out: Floats) -> None:
    """Solve `Uᵀ out = pull`, using up `pull`."""
    width, n_lanes = root.shape[1], lanes(root)
    for j in range(size):
        value = out[j] = pull[j] * inverses[j]
        for f in range(j - j % n_lanes, width, n_lanes):
            store(pull, f, load(pull, f) - value * load(root, j * width + f))


@kernel
def solve_upper(root: Floats, size: int, inverses: Floats, pull: Floats, out: Floats) -> None:
    """Solve `U out = pull`. The padding of `out` becomes 0."""
    width, n_lanes = root.shape[1], lanes(root)
    for f in range(0, width, n_lanes):
        store(out, f, zeros(root))
    for j in range(size - 1, -1, -1):
        known = zeros(root)
        for f in range(j - j % n_lanes, width, n_lanes):
            known += load(root, j * width + f) * load(out, f)
        out[j] = (pull[j] - total(known)) * inverses[j]

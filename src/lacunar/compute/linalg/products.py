"""The loops of a sparse + low-rank matrix: products with a vector or a block, entries and norms.

Row i of a product is `row_scale[i] * (cells[i] @ block) + left[i] @ mixing`. Finishing it while
it is still in a register saves two passes over the result.
"""

from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, inlined, kernel
from lacunar.compute.simd import aligned_zeros, at, lanes, load, load_four, prefetch, store, zeros

_AHEAD = 24  # How many cells before its use a row of the block is fetched.
_NEAR_FOURS = 8192  # Two arrays of this many fill a core's own cache.


@kernel
def scale_and_mix(
    source: Floats, column_scale: Floats, right: Floats, block: Floats, mixing: Floats
) -> None:
    """Write the scaled rows of `source` to `block`, and add `right.T @ source` to `mixing`."""
    width = source.shape[1]
    for j in range(len(source)):
        for f in range(0, width, lanes(source)):
            x = load(source, j * width + f)
            store(block, j * width + f, column_scale[j] * x)
            for k in range(len(mixing)):
                store(mixing, k * width + f, load(mixing, k * width + f) + right[j, k] * x)


@kernel
def multiply_vector(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    row_scale: Floats,
    left: Floats,
    x: Floats,
    mixing: Floats,
    out: Floats,
) -> None:
    """Write the product with one column to `out`."""
    for i in range(len(out)):
        even, odd, p, stop = 0.0, 0.0, indptr[i], indptr[i + 1]
        while p + 2 <= stop:
            even += at(values, p) * at(x, at(indices, p))
            odd += at(values, p + 1) * at(x, at(indices, p + 1))
            p += 2
        if p < stop:
            even += at(values, p) * at(x, at(indices, p))
        out[i, 0] = row_scale[i] * (even + odd)
    for k in range(len(mixing)):
        for i in range(len(out)):
            out[i, 0] += left[i, k] * mixing[k, 0]


@kernel
def multiply_block(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    row_scale: Floats,
    left: Floats,
    block: Floats,
    mixing: Floats,
    out: Floats,
) -> None:
    """Write the product with a block to `out`."""
    width, n_lanes = block.shape[1], lanes(block)
    paired = width - width % (2 * n_lanes)
    for i in range(len(out)):
        for f in range(0, paired, 2 * n_lanes):
            first, second = _sum_pair(indptr[i], indptr[i + 1], indices, values, block, f)
            _finish(i, f, first, row_scale, left, mixing, out)
            _finish(i, f + n_lanes, second, row_scale, left, mixing, out)
        for f in range(paired, width, n_lanes):
            a, b, c, d = zeros(block), zeros(block), zeros(block), zeros(block)
            p, stop = indptr[i], indptr[i + 1]
            while p + 4 <= stop:  # Four sums hide the latency of each.
                a += at(values, p) * load(block, at(indices, p) * width + f)
                b += at(values, p + 1) * load(block, at(indices, p + 1) * width + f)
                c += at(values, p + 2) * load(block, at(indices, p + 2) * width + f)
                d += at(values, p + 3) * load(block, at(indices, p + 3) * width + f)
                p += 4
            while p < stop:
                a += at(values, p) * load(block, at(indices, p) * width + f)
                p += 1
            _finish(i, f, (a + b) + (c + d), row_scale, left, mixing, out)


@inlined
def _sum_pair(
    start: int, stop: int, indices: Indices, values: Floats, block: Floats, f: int
) -> Any:
    """Return two neighbouring vectors of one row's product, in one pass over its cells."""
    width, n_lanes = block.shape[1], lanes(block)
    a, b, c, d = zeros(block), zeros(block), zeros(block), zeros(block)
    for p in range(start, stop - 1, 2):
        if p + _AHEAD + 2 <= len(indices):
            for q in range(p + _AHEAD, p + _AHEAD + 2):
                prefetch(block, at(indices, q) * width + f)
                prefetch(block, at(indices, q) * width + f + n_lanes)
        j, k = at(indices, p) * width + f, at(indices, p + 1) * width + f
        a += at(values, p) * load(block, j)
        b += at(values, p) * load(block, j + n_lanes)
        c += at(values, p + 1) * load(block, k)
        d += at(values, p + 1) * load(block, k + n_lanes)
    if (stop - start) % 2:
        j = at(indices, stop - 1) * width + f
        a += at(values, stop - 1) * load(block, j)
        b += at(values, stop - 1) * load(block, j + n_lanes)
    return a + c, b + d


@inlined
def _finish(
    i: int, f: int, sums: Any, row_scale: Floats, left: Floats, mixing: Floats, out: Floats
) -> None:
    y, width = row_scale[i] * sums, out.shape[1]
    for k in range(len(mixing)):
        y += left[i, k] * load(mixing, k * width + f)
    store(out, i * width + f, y)


def aligned_fours(n_rows: int) -> Floats:
    """Return rows of four zeros, none of which straddles two cache lines."""
    return aligned_zeros(n_rows // 2 + 1, 8, np.float64).reshape(-1, 4)[:n_rows]


def multiply_there_and_back(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    row_scale: Floats,
    left: Floats,
    block: Floats,
    mixing: Floats,
) -> Floats:
    """With Y the product with a block of four columns, stack (scaled cells)ᵀY on leftᵀY."""
    sums = aligned_fours(len(block) + len(mixing))
    _there_and_back(indptr, indices, values, row_scale, left, block, mixing, sums)
    return sums


@kernel
def _there_and_back(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    row_scale: Floats,
    left: Floats,
    block: Floats,
    mixing: Floats,
    sums: Floats,
) -> None:
    nothing, is_far = load_four(sums, 0, sums), len(block) > _NEAR_FOURS
    for i in range(len(row_scale)):
        even, odd, p, stop = nothing, nothing, indptr[i], indptr[i + 1]
        while p + 2 <= stop:
            even += at(values, p) * load_four(block, 4 * at(indices, p), block)
            odd += at(values, p + 1) * load_four(block, 4 * at(indices, p + 1), block)
            p += 2
        if p < stop:
            even += at(values, p) * load_four(block, 4 * at(indices, p), block)
        y = row_scale[i] * (even + odd)
        for k in range(len(mixing)):
            y += left[i, k] * load_four(mixing, 4 * k, mixing)
        for k in range(len(mixing)):
            place = 4 * (len(block) + k)
            store(sums, place, load_four(sums, place, sums) + left[i, k] * y)
        y = row_scale[i] * y
        for p in range(indptr[i], stop):
            if is_far and p + 2 * _AHEAD < len(indices):
                prefetch(block, 4 * at(indices, p + 2 * _AHEAD))
                prefetch(sums, 4 * at(indices, p + 2 * _AHEAD))
            place = 4 * at(indices, p)
            store(sums, place, load_four(sums, place, sums) + at(values, p) * y)


@kernel
def spread_columns(
    indptr: Offsets, indices: Indices, values: Floats, places: Indices, out: Floats
) -> None:
    """Write each cell to the column of `out` that `places` names, unless that is -1."""
    for i in range(len(out)):
        for p in range(indptr[i], indptr[i + 1]):
            place = places[indices[p]]
            if place >= 0:
                out[i, place] = values[p]


@kernel
def multiply_rows(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    column_indptr: Offsets,
    column_indices: Indices,
    column_values: Floats,
    column_scale: Floats,
    out: Floats,
) -> None:
    """Add the rows' inner products to `out`. The `column_` arrays hold the same cells by column."""
    for i in range(len(out)):
        for p in range(indptr[i], indptr[i + 1]):
            j = at(indices, p)
            weight = at(values, p) * at(column_scale, j) ** 2
            for q in range(at(column_indptr, j), at(column_indptr, j + 1)):
                out[i, np.uint32(at(column_indices, q))] += weight * at(column_values, q)


@kernel
def sum_squares(
    indptr: Offsets,
    indices: Indices,
    values: Floats,
    row_scale: Floats,
    left: Floats,
    uncovered: Floats,
    column_scale: Floats,
    right: Floats,
    out: Floats,
) -> None:
    """Write each row's sum of squares. `uncovered` is that of the low-rank part alone."""
    rank = left.shape[1]
    for i in range(len(out)):
        stored, covered, scale = 0.0, 0.0, row_scale[i]
        for p in range(indptr[i], indptr[i + 1]):
            j, smooth = np.int64(at(indices, p)), 0.0
            if rank == 1:  # Plain CA. The loop's set-up would double the cost.
                smooth = at(left, i) * at(right, j)
            else:
                for k in range(rank):
                    smooth += at(left, i * rank + k) * at(right, j * rank + k)
            stored += (at(values, p) * scale * at(column_scale, j) + smooth) ** 2
            covered += smooth * smooth
        absent = uncovered[i] - covered
        out[i] = stored + (absent if absent > 1e-13 * covered else 0.0)

"""The loops that read entries, norms and inner products out of a sparse + low-rank matrix."""

import numpy as np

from lacunar.compute.kernel import Floats, Indices, Offsets, kernel
from lacunar.compute.simd import at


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
    """Write each row's sum of squares. `uncovered` is what it would be if it had no cell."""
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

"""Small positive definite systems, solved side by side: one to each lane of a vector.

Cholesky's method on one small matrix mostly waits for its last result. A batch keeps every lane
busy. `systems[i, j, lane]` holds a matrix's lower triangle, with its right-hand side as one more
row and its shocks as one more column. Lanes never mix, so an unused one may hold anything.
"""

import numpy as np

from lacunar.compute.kernel import Floats, inlined, kernel
from lacunar.compute.simd import at, at_least, epsilon, lanes, load, root, store

SPARE_ROWS = 4
"""`systems` is `size + SPARE_ROWS` by `size + 1` by lanes, since rows are taken four at a time."""


@inlined
def put_system(systems: Floats, lane: int, matrix: Floats, pull: Floats) -> None:
    """Copy a padded matrix's upper triangle, and its right-hand side, into a lane."""
    size, width = systems.shape[1] - 1, matrix.shape[1]
    for i in range(size):
        for j in range(i + 1):
            systems[np.uint64(i), np.uint64(j), np.uint64(lane)] = at(matrix, j * width + i)
        systems[size, i, lane] = pull[i]


@inlined
def take_solution(systems: Floats, lane: int, out: Floats) -> None:
    """Copy a lane's solution to the start of `out`."""
    size = systems.shape[1] - 1
    for i in range(size):
        out[i] = systems[size, i, lane]


@kernel
def solve_systems(systems: Floats) -> None:
    """Replace each right-hand side b with `L⁻ᵀ (L⁻¹ b + shocks)`, where the matrix is L Lᵀ."""
    size, n_lanes = systems.shape[1] - 1, lanes(systems)
    step = (size + 1) * n_lanes
    for j in range(size):  # The row of b becomes L⁻¹ b on the way, and the diagonal its inverse.
        own, column = j * step, j * n_lanes
        inverse = least = 4 * epsilon(systems) * load(systems, own + column)
        for p in range(own, (size + 1) * step, 4 * step):
            q, r, s = p + step, p + 2 * step, p + 3 * step
            a, b = load(systems, p + column), load(systems, q + column)
            c, d = load(systems, r + column), load(systems, s + column)
            for k in range(0, column, n_lanes):
                y = load(systems, own + k)
                a, b = a - y * load(systems, p + k), b - y * load(systems, q + k)
                c, d = c - y * load(systems, r + k), d - y * load(systems, s + k)
            if p == own:
                inverse = 1 / root(at_least(a, least))
            store(systems, p + column, a * inverse)
            store(systems, q + column, b * inverse)
            store(systems, r + column, c * inverse)
            store(systems, s + column, d * inverse)
        store(systems, own + column, inverse)
    last = size * step
    for j in range(size - 1, -1, -1):
        own, column = j * step, j * n_lanes
        x = load(systems, last + column) + load(systems, own + size * n_lanes)
        x = x * load(systems, own + column)
        store(systems, last + column, x)
        for k in range(0, column, n_lanes):
            store(systems, last + k, load(systems, last + k) - x * load(systems, own + k))

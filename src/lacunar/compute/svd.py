"""The truncated SVD of a sparse + low-rank matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lacunar.compute import dense
from lacunar.compute.kernel import Floats
from lacunar.compute.operator import SparsePlusLowRank
from lacunar.compute.simd import padded_width
from lacunar.runtime.errors import ConvergenceWarning, warn
from lacunar.runtime.memory import require_memory
from lacunar.runtime.progress import track
from lacunar.runtime.threads import spans, using_threads

_MAX_STEPS = 2000
_ALWAYS_DIRECT = 128


class Decomposition(NamedTuple):
    """`left @ diag(values) @ right.T`, with the values falling."""

    left: Floats
    values: Floats
    right: Floats


def truncated_svd(
    matrix: SparsePlusLowRank,
    rank: int,
    *,
    tol: float = 1e-9,
    dtype: DTypeLike = np.float64,
    seed: int = 0,
) -> Decomposition:
    """Return the `rank` leading singular triplets, or as many as the smaller side has.

    It runs restarted block Lanczos on the Gram matrix G of the smaller side, until each vector
    has `|Gv - σ²v| <= tol σ₁ σ`. A block also finds repeated singular values, which a single
    vector misses. A small side is solved directly. Where a singular value is 0, its vector on
    the longer side is zero or noise.
    """
    if matrix.shape[1] > matrix.shape[0]:
        right, values, left = truncated_svd(matrix.T, rank, tol=tol, dtype=dtype, seed=seed)
        return Decomposition(left, values, right)
    n_long, n = matrix.shape
    rank = min(rank, n)
    block = padded_width(min(rank // 8, 64), dtype)
    capacity = rank + max(rank, 12 * block)
    is_small = n <= max(capacity + 2 * block, _ALWAYS_DIRECT)
    require_memory(
        np.dtype(dtype).itemsize * (2 * n * min(capacity, n) + n_long * (rank + 2 * block)),
        f"A decomposition with {rank:,} components",
        "Ask for fewer components.",
    )
    with using_threads():
        if is_small:
            right = _solve_directly(matrix, rank, dtype)
        else:
            start = np.random.default_rng(seed).standard_normal((n, block)).astype(dtype)
            right = _run_lanczos(matrix, rank, start, capacity, tol)
        left = matrix @ right
    # Norms of the images keep the small values that squaring in G would lose.
    values = np.sqrt(np.einsum("ij,ij->j", left, left, dtype=np.float64))
    left /= np.where(values > 0, values, 1).astype(dtype)
    order = np.argsort(-values, kind="stable")
    return Decomposition(left.take(order, axis=1), values[order], right.take(order, axis=1))


def _solve_directly(matrix: SparsePlusLowRank, rank: int, dtype: DTypeLike) -> Floats:
    identity = np.eye(matrix.shape[1], dtype=dtype)
    gram = np.hstack([matrix.T @ (matrix @ identity[:, s]) for s in spans(len(identity), 32)])
    return np.linalg.eigh(gram.astype(np.float64))[1][:, : -rank - 1 : -1].astype(dtype)


def _run_lanczos(
    matrix: SparsePlusLowRank, rank: int, start: Floats, capacity: int, tol: float
) -> Floats:
    n, block = start.shape
    noise = 16 * float(np.finfo(start.dtype).eps)
    random = np.random.default_rng(1)
    basis = np.empty((n, capacity), start.dtype)
    projected = np.zeros((capacity, capacity))  # basis.T @ G @ basis, its upper triangle.
    size, next_check, largest = 0, rank + 3 * block, 0.0
    newest = _orthonormalise(start, basis[:, :0], 0.0, random)
    for step in track(range(_MAX_STEPS), "Singular vectors", open_ended=True):
        basis[:, size : size + block] = newest
        size += block
        known = basis[:, :size]
        image = matrix.T @ (matrix @ newest)
        overlap = projected[:size, size - block : size] = dense.cross(known, image)
        largest = max(largest, np.abs(overlap).max())
        dense.add_product(image, known, -overlap)
        newest = _orthonormalise(image, known, noise * largest, random)
        is_full, is_last = size + block > capacity, step == _MAX_STEPS - 1
        if size < next_check and not is_full and not is_last:
            continue
        squares, vectors = np.linalg.eigh(projected[:size, :size], UPLO="U")
        squares, vectors = np.maximum(squares[::-1], 0), vectors[:, ::-1]
        errors = np.linalg.norm(dense.cross(newest, image) @ vectors[-block:, :rank], axis=0)
        allowed = np.maximum(tol * np.sqrt(squares[0] * squares[:rank]), noise * squares[0])
        if np.all(errors <= allowed):
            break
        if is_last:
            warn(
                f"The singular vectors were still changing after {_MAX_STEPS} steps, because "
                "several singular values are nearly equal. The last ones are approximate.",
                ConvergenceWarning,
            )
        elif is_full:
            size = rank + (capacity - rank) // 3
            basis[:, :size] = dense.times(known, vectors[:, :size])[:, :size]
            projected[:size, :size] = np.diag(squares[:size])
        next_check = size + max(3 * block, size // 4)
    return dense.times(known, vectors[:, :rank])[:, :rank]


def _orthonormalise(
    block: Floats, known: Floats, floor: float, random: np.random.Generator
) -> Floats:
    """Return orthonormal columns that span `block` and are orthogonal to `known`.

    Directions shorter than `floor` are rounding noise: random ones take their place.
    """
    resolution = 16 * float(np.finfo(block.dtype).eps)
    for attempt in range(8):
        squares, vectors = np.linalg.eigh(dense.cross(block, block))
        lost = squares <= floor**2
        lengths = np.sqrt(np.maximum(squares, resolution * squares[-1]))
        block = dense.times(block, vectors / np.where(lost, 1, lengths))
        if attempt and squares[0] > 0.5:
            break
        block[:, lost] = random.standard_normal((len(block), lost.sum())) / np.sqrt(len(block))
        dense.add_product(block, known, -dense.cross(known, block))
        floor = resolution
    return block

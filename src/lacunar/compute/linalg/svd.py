"""The truncated SVD of a sparse + low-rank matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.simd import padded_width
from lacunar.runtime.errors import ConvergenceWarning, warn
from lacunar.runtime.memory import require_memory
from lacunar.runtime.progress import track
from lacunar.runtime.threads import spans, using_threads

_MAX_STEPS = 2000  # A judgement of how long to wait for nearly equal values. Reaching it warns.
_ALWAYS_DIRECT = 128  # A side this short is solved by a dense eigendecomposition.
_MOST_DIGITS_A_STEP = 1.5  # The fastest convergence assumed in scheduling the next check.


class Decomposition(NamedTuple):
    """`left @ diag(values) @ right.T`, with the values falling."""

    left: Floats
    values: Floats
    right: Floats

    @property
    def T(self) -> "Decomposition":
        """The decomposition of the transpose."""
        return Decomposition(self.right, self.values, self.left)


def truncated_svd(
    matrix: SparsePlusLowRank,
    rank: int,
    *,
    tol: float = 1e-9,
    dtype: DTypeLike = np.float64,
    seed: int = 0,
    near: Decomposition | None = None,
) -> Decomposition:
    """Return the `rank` leading singular triplets, or as many as the smaller side has.

    It runs restarted block Lanczos on the Gram matrix G of the smaller side, until each vector
    has `|Gv - σ²v| <= tol σ₁ σ`. A block also finds repeated singular values, which a single
    vector misses. A small side is solved directly. Where a singular value is 0, its vector on
    the longer side is zero or noise. The vectors of a similar matrix, `near`, shorten the search.
    """
    if matrix.shape[1] > matrix.shape[0]:
        return truncated_svd(
            matrix.T, rank, tol=tol, dtype=dtype, seed=seed, near=near and near.T
        ).T
    n_long, n = matrix.shape
    rank = min(rank, n)
    block = padded_width(min(rank // 8, 64), dtype)
    capacity = _capacity(rank, block)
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
            right = _search(matrix, rank, start, tol, near)
        left = matrix @ right
    # Norms of the images keep the small values that squaring in G would lose.
    values = np.sqrt(np.einsum("ij,ij->j", left, left, dtype=np.float64))
    left /= np.where(values > 0, values, 1).astype(dtype)
    order = np.argsort(-values, kind="stable")
    return Decomposition(left.take(order, axis=1), values[order], right.take(order, axis=1))


def _capacity(rank: int, block: int) -> int:
    return rank + max(rank, 12 * block, 64)


def _search(
    matrix: SparsePlusLowRank, rank: int, start: Floats, tol: float, near: Decomposition | None
) -> Floats:
    """Run Lanczos from four of the random columns of `start` if that is quicker, or from all."""
    if near is not None:
        known = near.right[:, :3]
        start[:, : known.shape[1]] = known * np.sqrt(len(start))
    if matrix.is_narrow and start.dtype == np.float64 and rank <= 24:
        squares, vectors = _run_lanczos(matrix, rank, start[:, :4], tol)
        # A block finds no more copies of a repeated value than it has columns.
        if not np.any(squares[:-4] - squares[3:-1] <= tol * squares[0]):
            return vectors
    return _run_lanczos(matrix, rank, start, tol)[1]


def gram_matrix(matrix: SparsePlusLowRank, dtype: DTypeLike = np.float64) -> Floats:
    """Return `matrix.T @ matrix` as a dense array, a few columns at a time."""
    identity = np.eye(matrix.shape[1], dtype=dtype)
    parts = spans(len(identity), 16 * max(4096 // matrix.shape[0], 1))
    if len(parts) == 1:
        whole = matrix @ identity
        return whole.T @ whole
    return np.hstack([matrix.T @ (matrix @ identity[:, part]) for part in parts])


def _solve_directly(matrix: SparsePlusLowRank, rank: int, dtype: DTypeLike) -> Floats:
    gram = gram_matrix(matrix, dtype).astype(np.float64)
    # LAPACK's quicker search for a few vectors finds too few where eigenvalues repeat.
    return np.linalg.eigh(gram)[1][:, : -rank - 1 : -1].astype(dtype)


def _run_lanczos(
    matrix: SparsePlusLowRank, rank: int, start: Floats, tol: float
) -> tuple[Floats, Floats]:
    """Return the leading eigenvalues and eigenvectors of the Gram matrix."""
    n, block = start.shape
    capacity = _capacity(rank, block)
    noise = 16 * float(np.finfo(start.dtype).eps)
    random = np.random.default_rng(1)
    basis = np.empty((n, capacity), start.dtype, order="F")
    projected = np.zeros((capacity, capacity))  # basis.T @ G @ basis, its upper triangle.
    size, next_check, largest = 0, rank + 3 * block, 0.0
    coupled = 0  # In exact arithmetic, the next image is orthogonal to `basis[:, :coupled]`.
    newest = _orthonormalise(start, basis[:, :0], 0.0, random)
    for step in track(range(_MAX_STEPS), "Singular vectors", open_ended=True):
        basis[:, size : size + block] = newest
        size += block
        known = basis[:, :size]
        image = matrix.gram_product(newest)
        overlap = dense.cross(known[:, coupled:], image)
        projected[coupled:size, size - block : size] = overlap
        largest = max(largest, np.abs(overlap).max())
        dense.add_product(image, known[:, coupled:], -overlap)
        coupled = size - block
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
            projected, coupled = np.diag(np.pad(squares[:size], (0, capacity - size))), 0
        n_digits_short = np.log10(np.max(errors / (allowed + 1e-300)))
        n_steps_left = max(int(n_digits_short / _MOST_DIGITS_A_STEP), 1)
        is_check_cheap = size**3 < matrix.cells.size
        next_check = size + (n_steps_left * block if is_check_cheap else max(3 * block, size // 4))
    return squares[:rank], dense.times(known, vectors[:, :rank])[:, :rank]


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
        block = block @ (vectors / np.where(lost, 1, lengths)).astype(block.dtype)
        if attempt and squares[0] > 0.5:
            break
        block[:, lost] = random.standard_normal((len(block), lost.sum())) / np.sqrt(len(block))
        dense.add_product(block, known, -dense.cross(known, block))
        floor = resolution
    return block

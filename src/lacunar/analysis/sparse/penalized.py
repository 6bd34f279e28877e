"""The penalized matrix decomposition: sparse axes, found one at a time and deflated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from lacunar.analysis.base import Sides
from lacunar.analysis.sparse.tuning import GridSearch, to_surface
from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import Decomposition, truncated_svd
from lacunar.compute.sparse_svd.active_set import Limits
from lacunar.compute.sparse_svd.alternation import Alternation, Axis
from lacunar.compute.sparse_svd.orthogonal import converge_orthogonally, is_orthogonal
from lacunar.compute.sparse_svd.projection import FREE, Limit
from lacunar.report.surface import Criterion, Surface
from lacunar.runtime.progress import track

Deflation = Literal["projected", "hotelling", "orthogonal"]
Start = Literal["best", "leading", "kth"]
Levels = Sides[Sequence[Limit]]
"""The limits to try on each side of one axis. More than one in all calls for a search."""

_START_TOL = 1e-3  # A start needs little precision. The error of σ is the square of this.
# The numbers of starts are judgements: each costs one more run, and may find a better optimum.
_FEW_CELLS = 4096  # Up to this size starts are cheap, so more are tried.


class SparseAxis(NamedTuple):
    """An axis, the limits that it obeys, and the search that chose them, if any."""

    axis: Axis
    limits: Limits
    surface: Surface | None


@dataclass(frozen=True, kw_only=True)
class Penalized:
    """Maximises p'Yq over sparse unit vectors, axis by axis (Witten, Tibshirani and Hastie, 2009).

    Attributes
    ----------
    sizes
        How many rows and columns take part. The matrix may have more, which are zero.
    noise
        A singular value that is not above this, or a billionth of the largest, ends the axes.
    """

    sizes: Sides[int]
    deflation: Deflation = "projected"
    start: Start = "best"
    criterion: Criterion = "is"
    tol: float = 1e-9
    max_iter: int = 5000
    seed: int = 0
    noise: float = 0.0
    n_orthogonal_starts: int = 4

    def plain_axes(self, matrix: SparsePlusLowRank, n_axes: int) -> Decomposition:
        """Return the leading singular vectors, roughly: `n_axes`, or more if the starts need it."""
        n_vectors = max(n_axes, 4 if self.start == "best" else 1)
        return truncated_svd(matrix, n_vectors, tol=_START_TOL, seed=self.seed)

    def decompose(
        self, matrix: SparsePlusLowRank, plan: Sequence[Levels], leading: Decomposition
    ) -> Iterator[SparseAxis]:
        """Yield an axis for each entry of `plan`, or as many as the rank of `matrix`.

        `leading` is what `plain_axes` returned.
        """
        rank = int(np.sum(leading.values > max(self.noise, 1e-9 * leading.values[0])))
        floor, earlier = 1e-9 * leading.values[0], list[Axis]()
        for number, levels in enumerate(track(plan[:rank], "Sparse axes")):
            if earlier:
                matrix = self._deflated(matrix, earlier[-1])
                n_vectors = {"best": 4, "leading": 1, "kth": number + 1}[self.start]
                leading = truncated_svd(matrix, n_vectors, tol=_START_TOL, near=leading)
                if leading.values[0] <= floor:
                    return
            found = self._next_axis(matrix, levels, leading, earlier)
            earlier.append(found.axis)
            yield found

    def follow(
        self, matrix: SparsePlusLowRank, limits: Sequence[Limits], known: Decomposition
    ) -> list[Axis]:
        """Return the axes that the `known` ones of a similar matrix lead to, in their order."""
        axes: list[Axis] = []
        for limit, left, right in zip(limits, known.left.T, known.right.T, strict=True):
            matrix = self._deflated(matrix, axes[-1]) if axes else matrix
            if limit.columns == FREE:
                found = self._alternation(matrix.T).converge(left[None], Limits(FREE, limit.rows))
                found = list(map(_transposed, found))
            else:
                found = self._alternation(matrix).converge(right[None], limit)
            axes.append(self._best_allowed(matrix, found, limit, axes))
        return axes

    def _next_axis(
        self, matrix: SparsePlusLowRank, levels: Levels, leading: Decomposition, earlier: list[Axis]
    ) -> SparseAxis:
        free_rows, free_columns = (list(side) == [FREE] for side in levels)
        if free_rows and free_columns:
            left, values, right = truncated_svd(matrix, 1, tol=self.tol, near=leading)
            axis = Axis(left[:, 0], float(values[0]), right[:, 0], 0.0)
            return SparseAxis(axis, Limits(FREE, FREE), None)
        # The alternation iterates on q, which is quickest if q is the sparse side.
        if free_columns:
            turned = Sides(levels.columns, levels.rows)
            axes, limits, surface = self._search(matrix.T, turned, leading.T, len(earlier), True)
            axes, limits = list(map(_transposed, axes)), Limits(limits.columns, FREE)
        else:
            axes, limits, surface = self._search(matrix, levels, leading, len(earlier), False)
        return SparseAxis(self._best_allowed(matrix, axes, limits, earlier), limits, surface)

    def _search(
        self,
        matrix: SparsePlusLowRank,
        levels: Levels,
        leading: Decomposition,
        number: int,
        transposed: bool,
    ) -> tuple[list[Axis], Limits, Surface | None]:
        alternation, starts = self._alternation(matrix), self._starts(matrix, leading, number)
        if len(levels.rows) == len(levels.columns) == 1:
            limits = Limits(levels.rows[0], levels.columns[0])
            return alternation.converge(starts, limits), limits, None
        sizes = Sides(self.sizes.columns, self.sizes.rows) if transposed else self.sizes
        squares = float(matrix.squared_row_norms().sum())
        search = GridSearch(alternation, levels, sizes, leading.values[0], squares, self.criterion)
        axes, best, found = search.run(starts)
        row, column = divmod(best, len(levels.columns))
        surface = to_surface(number + 1, search, found, best, transposed=transposed)
        return axes, Limits(levels.rows[row], levels.columns[column]), surface

    def _starts(self, matrix: SparsePlusLowRank, leading: Decomposition, number: int) -> Floats:
        """Return unit vectors q to start from, as rows."""
        vectors = leading.right.T[leading.values > 1e-9 * leading.values[0]]
        if self.start != "best":
            return np.array([vectors[min(number, len(vectors) - 1) if self.start == "kth" else 0]])
        # Singular vectors suit loose limits, and the heaviest rows and columns tight ones.
        is_small = matrix.shape[0] * matrix.shape[1] <= _FEW_CELLS
        n_heavy, n_random = (6, 6) if is_small else (1, 0)
        starts = [*vectors[:4], *(vectors[0] + sign * v for v in vectors[1:2] for sign in (1, -1))]
        starts += [*_heaviest(matrix.T, n_heavy).T, *(matrix.T @ _heaviest(matrix, n_heavy)).T]
        mixtures = np.random.default_rng(self.seed).normal(size=(n_random, len(vectors[:4])))
        return np.array([q / np.linalg.norm(q) for q in (*starts, *mixtures @ vectors[:4])])

    def _best_allowed(
        self, matrix: SparsePlusLowRank, axes: list[Axis], limits: Limits, earlier: list[Axis]
    ) -> Axis:
        """Return the best of `axes`, first making them orthogonal to the earlier ones if asked."""
        if self.deflation != "orthogonal" or not earlier:
            return axes[0]
        known = self._to_avoid(stacked(earlier, matrix.shape))
        constrained = (
            converge_orthogonally(matrix, axis.right, limits, known, self.tol, self.max_iter)
            for axis in axes[: self.n_orthogonal_starts]
        )
        return max(constrained, key=lambda axis: (is_orthogonal(axis, known), axis.value))

    def _to_avoid(self, earlier: Decomposition) -> tuple[Floats, Floats]:
        """Return the vectors that p, and q, must be orthogonal to."""
        return earlier.left, earlier.right

    def _deflated(self, matrix: SparsePlusLowRank, axis: Axis) -> SparsePlusLowRank:
        """Return Y - dpq' (Hotelling), or else (I - pp') Y (I - qq')."""
        p, d, q = axis[:3]
        if self.deflation == "hotelling":
            return matrix.plus(-d * p, q)
        return matrix.plus(-p, matrix.T.times_sparse(p)).plus(d * p - matrix.times_sparse(q), q)

    def _alternation(self, matrix: SparsePlusLowRank) -> Alternation:
        return Alternation(matrix, self.tol, self.max_iter)


def stacked(axes: Sequence[Axis], shape: tuple[int, int]) -> Decomposition:
    """Return axes side by side."""
    left, right = (np.zeros((length, len(axes))) for length in shape)
    for k, axis in enumerate(axes):
        left[:, k], right[:, k] = axis.left, axis.right
    return Decomposition(left, np.array([axis.value for axis in axes], np.float64), right)


def adjusted_variances(matrix: SparsePlusLowRank, vectors: Floats) -> Floats:
    """Return what each score `matrix @ q` adds to the earlier ones (Zou, Hastie, Tibshirani, 2006).

    Correlated axes share variance, and this counts it once.
    """
    return np.asarray(np.diag(np.linalg.qr(matrix @ vectors, mode="r")) ** 2)


def _heaviest(matrix: SparsePlusLowRank, n: int) -> Floats:
    """Return the columns of the identity that pick the `n` longest rows."""
    squares = matrix.squared_row_norms()
    n = min(n, int(np.sum(squares > 1e-12 * squares.max())))
    picks = np.zeros((len(squares), n))
    for k in range(n):
        longest = np.argmax(squares >= squares.max() * (1 - 1e-9))
        picks[longest, k], squares[longest] = 1, 0
    return picks


def _transposed(axis: Axis) -> Axis:
    return axis._replace(left=axis.right, right=axis.left)

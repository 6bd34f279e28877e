"""One axis of the penalized matrix decomposition: p ← Π(Yq), q ← Π(Y'p), to convergence."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.acceleration import mixed
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.sparse_svd.active_set import Core, Limits, Pair
from lacunar.compute.sparse_svd.projection import SOFT, project
from lacunar.runtime.threads import parallel_map

# All four are judgements. They trade time against the chance of ending at a worse local optimum.
_MAX_CORES = 25  # Active sets tried for each start. One that does not converge counts as ten.
_STEADY = 0.25  # Once q moves less than this, its support is stable enough for an active set.
_HISTORY = 6  # Sweeps that Anderson acceleration combines.
_SAME = 1 - 1e-6  # Two starts whose q have a higher |cosine| count as one.


class Axis(NamedTuple):
    """Unit vectors p and q, with `value` = p'Yq. `move` is how far the last sweep took q."""

    left: Floats
    value: float
    right: Floats
    move: float


@dataclass(frozen=True, eq=False)
class Alternation:
    """Finds fixed points of the alternation on `matrix`.

    A small matrix is solved as one dense core. On a large one the starts advance together, as
    columns of one block product. Once a start's support is stable, it converges on a core (an
    active set), and a full sweep then checks that no other row or column belongs in it.
    """

    matrix: SparsePlusLowRank
    tol: float
    max_iter: int

    @cached_property
    def whole(self) -> Core | None:
        """The matrix as one core, if it is small enough."""
        return Core.whole(self.matrix)

    def converge(self, starts: Floats, limits: Limits) -> list[Axis]:
        """Return the distinct axes that the rows of `starts` lead to, best first."""
        if (whole := self.whole) is None:
            axes = self._converge_by_sweeps(starts, limits)
        else:
            axes = [self._converge_on_whole(whole, start, limits) for start in starts]
        # Values that differ only by rounding keep the order of their starts.
        unit = max(axis.value for axis in axes) or 1.0
        axes.sort(key=lambda axis: (not self.has_settled(axis), -round(axis.value / unit, 8)))
        return [axis for n, axis in enumerate(axes) if not _repeats(axis, axes[:n])]

    def has_settled(self, axis: Axis) -> bool:
        """Say whether `axis` is a fixed point, within the tolerance."""
        return axis.value > 0 and axis.move <= self.tol

    def core_around(self, axis: Axis, limits: Limits) -> Core | None:
        """Return an active set for `axis`, or None if it would be too large."""
        scores = self.matrix.times_sparse(axis.right), self.matrix.T.times_sparse(axis.left)
        return Core.around(self.matrix, (axis.left, axis.right), scores, limits)

    def _converge_on_whole(self, whole: Core, start: Floats, limits: Limits) -> Axis:
        outcomes, right = whole.run(start, [limits], self.tol, self.max_iter)
        scores = whole.block @ right
        left = project(scores, limits.rows)
        return Axis(left, float(left @ scores), right, outcomes.moves[0])

    def _converge_by_sweeps(self, starts: Floats, limits: Limits) -> list[Axis]:
        finished: list[Axis] = []
        paths = [_Path(start) for start in starts]
        for _ in range(self.max_iter):
            row_scores = _products(self.matrix, [path.right for path in paths])
            lefts = parallel_map(partial(project, limit=limits.rows), row_scores)
            column_scores = _products(self.matrix.T, lefts)
            moving: list[Axis] = []
            advances = []
            for path, left, by_row, by_column in zip(
                paths, lefts, row_scores, column_scores, strict=True
            ):
                right = project(by_column, limits.columns)
                move = float(np.linalg.norm(right - path.right))
                axis = Axis(left, float(right @ by_column), right, move)
                if move <= self.tol or path.n_cores_left <= 0:
                    finished.append(axis)
                elif not _repeats(axis, finished + moving):
                    moving.append(axis)
                    advances.append(partial(self._advance, path, axis, (by_row, by_column), limits))
            if not moving:
                break
            paths = parallel_map(lambda advance: advance(), advances)
        return finished + moving

    def _advance(self, path: "_Path", axis: Axis, scores: Pair, limits: Limits) -> "_Path":
        """Choose where the next full sweep starts, given that the last one gave `axis`."""
        path.n_sweeps += 1
        if axis.move > _STEADY and path.n_sweeps < 8:
            path.right = axis.right
        elif core := Core.around(self.matrix, (axis.left, axis.right), scores, limits):
            outcomes, path.right = core.run(axis.right, [limits], self.tol / 4, self.max_iter)
            path.n_cores_left -= 10 if outcomes.moves[0] > self.tol else 1
        else:
            path.extrapolate(axis, must_rise=SOFT not in (limits.rows.rule, limits.columns.rule))
        return path


@dataclass
class _Path:
    """One start's progress. `right` is where its next sweep begins."""

    right: Floats
    n_sweeps: int = 0
    n_cores_left: int = _MAX_CORES
    recent: list[tuple[Axis, Floats]] = field(default_factory=list)

    def extrapolate(self, axis: Axis, *, must_rise: bool) -> None:
        """Choose the next q by Anderson acceleration.

        Without it, a support too large for a core converges as slowly as the power method.
        """
        if self.recent:
            last = self.recent[-1][0]
            if axis.move > last.move or (must_rise and axis.value < last.value * (1 - 1e-13)):
                self.recent = []  # Leaving a saddle, or the mix overshot: take plain steps.
        self.recent = [*self.recent[1 - _HISTORY :], (axis, axis.right - self.right)]
        results, moves = zip(*self.recent, strict=True)
        mix = mixed([result.right for result in results], moves)
        self.right = mix / np.linalg.norm(mix) if axis.move < _STEADY / 10 else axis.right


def _products(matrix: SparsePlusLowRank, vectors: list[Floats]) -> list[Floats]:
    return list(np.ascontiguousarray(matrix.times_sparse(np.array(vectors).T).T))


def _repeats(axis: Axis, others: list[Axis]) -> bool:
    return any(abs(axis.right @ other.right) > _SAME for other in others)

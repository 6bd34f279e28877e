"""Sparse axes whose columns enter in whole groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lacunar.analysis.sparse.penalized import Penalized
from lacunar.compute.kernel import Floats, Indices
from lacunar.compute.linalg.dense import reciprocal
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import gram_matrix
from lacunar.compute.sparse_svd.active_set import Limits
from lacunar.compute.sparse_svd.alternation import Alternation, Axis
from lacunar.compute.sparse_svd.projection import SOFT, Limit, project
from lacunar.runtime.memory import require_memory

# Judgements. All starts are solved roughly, and then the best in full, until one settles.
_ROUGH, _ROUGH_SWEEPS, _MOST_FINISHED = 1e-3, 50, 3
_UNDAMPED_SWEEPS = 60  # Soft counts may circle. As on single columns, later steps are shorter.


@dataclass(frozen=True, kw_only=True)
class GroupPenalized(Penalized):
    """Applies the columns' limit to the lengths of their `groups`. The rows are free."""

    groups: Indices

    def _alternation(self, matrix: SparsePlusLowRank) -> Alternation:
        return GroupAlternation(matrix, self.tol, self.max_iter, self.groups)


@dataclass(frozen=True, eq=False)
class GroupAlternation(Alternation):
    """With free rows a sweep is q ← Π(Y'Yq), so its cost does not depend on their number."""

    groups: Indices

    @cached_property
    def whole(self) -> None:
        """None: cores limit single columns."""
        return None

    def core_around(self, axis: Axis, limits: Limits) -> None:
        """Return None, for the same reason."""
        return

    @cached_property
    def _gram(self) -> Floats:
        n_columns = self.matrix.shape[1]
        require_memory(24 * n_columns**2, f"Sparse axes of {n_columns:,} categories", "Merge some.")
        return gram_matrix(self.matrix)

    def _converge_by_sweeps(self, starts: Floats, limits: Limits) -> list[Axis]:
        rough = [self._settle(q, limits.columns, _ROUGH, _ROUGH_SWEEPS)[0] for q in starts]
        ends: list[tuple[Floats, float]] = []
        tried: list[Floats] = []
        for start in sorted(rough, key=lambda q: -round(float(q @ self._gram @ q), 8)):
            if len(tried) < _MOST_FINISHED and all(abs(start @ q) < 0.99 for q in tried):
                tried.append(start)
                ends.append(self._settle(start, limits.columns, self.tol, self.max_iter))
                if ends[-1][1] <= self.tol:
                    break
        scores = (self.matrix @ np.column_stack([right for right, _ in ends])).T
        values = np.linalg.norm(scores, axis=1)
        lefts = scores * reciprocal(values)[:, None]
        return [Axis(p, float(d), *end) for p, d, end in zip(lefts, values, ends, strict=True)]

    def _settle(
        self, start: Floats, limit: Limit, tol: float, n_sweeps: int
    ) -> tuple[Floats, float]:
        """Return the q that `start` leads to, and how far the last sweep moved it."""
        right, step, last_move = start, 1.0, np.inf
        for sweep in range(n_sweeps):
            found = project_groups(self._gram @ right, self.groups, limit)
            if (move := float(np.linalg.norm(found - right))) <= tol:
                break
            if limit.rule == SOFT and sweep >= _UNDAMPED_SWEEPS and sweep % 10 == 0:
                step, last_move = step if move < 0.9 * last_move else max(step / 2, 0.1), move
            right = right + step * (found - right)
            right /= np.linalg.norm(right) or 1.0
        return found, move


def project_groups(z: Floats, groups: Indices, limit: Limit) -> Floats:
    """Return the unit vector that keeps z's direction in each group, and projects their lengths."""
    lengths = np.sqrt(np.bincount(groups, z**2))
    return np.asarray(z * (project(lengths, limit) * reciprocal(lengths))[groups])

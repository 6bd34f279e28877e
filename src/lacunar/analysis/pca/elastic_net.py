"""Sparse principal components by regression (Zou, Hastie and Tibshirani, 2006)."""

from collections.abc import Sequence

import numpy as np

from lacunar.analysis.pca.covariance import Covariance
from lacunar.compute.kernel import Floats, Offsets
from lacunar.compute.linalg.acceleration import mixed
from lacunar.compute.linalg.lasso import solve_lasso
from lacunar.runtime.progress import track

# Judgements, for speed: the active set's size, and Anderson acceleration's memory and delay.
_ALL_AT_ONCE, _NEWCOMERS = 300, 50
_HISTORY, _STEADY_STEPS = 8, 5


class ElasticNet:
    """Alternates two steps, from plain PCA's vectors as A:

        each b ← argmin (a - b)ᵀ G (a - b) + ridge ‖b‖² + penalty ‖b‖₁
        A ← the orthonormal matrix nearest to G B

    With a count in place of a penalty, b is the last point of the lasso's path with that many
    non-zeros. The regressions see only the columns that have come near entering.
    """

    def __init__(
        self,
        covariance: Covariance,
        ridge: float,
        penalties: Sequence[float],
        counts: Sequence[int],
    ) -> None:
        self._covariance, self._ridge = covariance, ridge
        self._limits = list(zip(penalties, counts, strict=True))
        n_columns = len(covariance.variances)
        self._admit(np.arange(n_columns * (n_columns <= _ALL_AT_ONCE)))

    def solve(self, start: Floats, tol: float, max_iter: int) -> tuple[Floats, float]:
        """Return B, and how far the last step moved A."""
        targets, weights = start, np.zeros_like(start)
        images: list[Floats] = []
        moves: list[Floats] = []
        move, n_steady = np.inf, 0
        for _ in track(range(max_iter), "Elastic net", open_ended=True):
            signs = np.sign(weights)
            weights, products = self._regress(self._covariance @ targets, weights)
            is_alive = weights.any(axis=0)
            left, _, right = np.linalg.svd(products[:, is_alive], full_matrices=False)
            image = np.zeros_like(targets)
            image[:, is_alive] = left @ right
            previous, move = move, float(np.abs(image - targets).max())
            if move <= tol:
                break
            # Once the signs have settled the steps are smooth but slow, so accelerate them.
            n_steady = n_steady + 1 if move < previous and (np.sign(weights) == signs).all() else 0
            kept = slice(1 - _HISTORY, None) if n_steady >= _STEADY_STEPS else slice(0)
            images, moves = [*images[kept], image], [*moves[kept], image - targets]
            targets = mixed(images, moves)
        return weights, move

    def _regress(self, targets: Floats, guesses: Floats) -> tuple[Floats, Floats]:
        """Return B and G B, once no column that was left out would enter."""
        while True:
            seen, weights = self._seen, np.zeros_like(guesses)
            levels = np.array([penalty / 2 for penalty, _ in self._limits])
            for k, (_, count) in enumerate(self._limits if len(seen) else ()):
                weights[seen, k], levels[k] = solve_lasso(
                    self._gram, targets[seen, k], levels[k], count, guesses[seen, k]
                )
            products = self._covariance @ weights
            slopes = np.abs(targets - products)
            slopes[seen] = 0
            if not (
                violating := slopes > levels * (1 + 1e-9) + 1e-14 * np.abs(targets).max()
            ).any():
                return weights, products
            steepest = np.argsort(-slopes[:, violating.any(axis=0)], axis=0, kind="stable")
            self._admit(np.union1d(seen, steepest[: _NEWCOMERS + len(seen) // 4]))

    def _admit(self, columns: Offsets) -> None:
        self._seen = columns.astype(np.int32)
        if len(columns):
            self._gram = self._covariance.among(self._seen) + self._ridge * np.eye(len(columns))

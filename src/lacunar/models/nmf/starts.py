"""Where the alternation begins."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg import dense
from lacunar.compute.linalg.svd import Decomposition
from lacunar.compute.simd import padded
from lacunar.models.convergence import Factors
from lacunar.models.nmf.engine import Objective, Solver
from lacunar.models.nmf.target import Target
from lacunar.runtime.errors import ParameterError

_POWER_STEPS, _SPARE = 3, 6


@dataclass
class Starts:
    """Starts for one table, whose cells that count have this `mean`. They scale as it does."""

    target: Target
    mean: float
    random: np.random.Generator
    _known: Decomposition | None = field(default=None, init=False)

    def at_random(self, objective: Objective) -> Factors:
        """Draw uniform factors whose product has the table's mean."""
        factors, k = self._blank(objective), objective.n_parts
        for side in factors:
            side[:, :k] = self.random.uniform(0.01, 2, (len(side), k)) * np.sqrt(self.mean / k)
        return factors

    def usual(self, objective: Objective, solver: Solver) -> Factors:
        """NNDSVD: the larger one-signed part of each singular pair (Boutsidis, Gallopoulos, 2008).

        Zeros become small where they would trap a multiplicative update, or a logarithm.
        """
        positive = solver == "mu" or objective.loss == "kl"
        factors, k = self._blank(objective), objective.n_parts
        left, values, right = self._leading(k)
        for a in range(k):
            pairs = [[np.maximum(sign * v[:, a], 0) for v in (left, right)] for sign in (1, -1)]
            pair = max(pairs, key=lambda pair: np.linalg.norm(pair[0]) * np.linalg.norm(pair[1]))
            lengths = np.array([np.linalg.norm(part) for part in pair])
            is_lost = values[a] * lengths.prod() <= 1e-6 * values[0]
            for side, part, length in zip(factors, pair, lengths, strict=True):
                if not is_lost:
                    side[:, a] = part * (np.sqrt(values[a] * lengths.prod()) / length)
                if positive or is_lost:
                    side[:, a] += self.random.uniform(0.05, 0.15, len(side)) * np.sqrt(
                        self.mean / k
                    )
        return factors

    def given(self, objective: Objective, start: Any) -> Factors:
        """Copy the user's W and H. H may have a line for each column, or for each factor."""
        factors, k = self._blank(objective), objective.n_parts
        arrays = [np.asarray(side, np.float64) for side in start]
        wanted = [(length, k) for length in self.target.shape]
        if len(arrays) == 2 and arrays[1].shape != wanted[1]:
            arrays[1] = arrays[1].T
        if [array.shape for array in arrays] != wanted:
            raise ParameterError(
                f"start must be two arrays, of shapes {wanted[0]} and {wanted[1]}."
            )
        if not all(np.isfinite(array).all() and (array >= 0).all() for array in arrays):
            raise ParameterError("start must hold finite numbers of at least 0.")
        factors.rows[:, :k], factors.columns[:, :k] = arrays
        return factors

    def _blank(self, objective: Objective) -> Factors:
        factors = objective.blank(self.target.shape, self.target.cells.dtype.type)
        if objective.offset is not None:
            factors[objective.offset == "columns"][:, objective.n_parts] = self.mean / 2
        return factors

    def _leading(self, rank: int) -> Decomposition:
        """Return rough singular triplets, by a few power steps: a start needs no more."""
        target = self.target
        if self._known is None or len(self._known.values) < rank:
            width = min(-(-(rank + _SPARE) // 16) * 16, *target.shape)
            right: Floats = self.random.standard_normal((target.shape[1], width))
            for _ in range(_POWER_STEPS):
                left = self._multiply(target, right)
                left /= max(np.abs(left).max(), np.finfo(left.dtype).tiny)
                right = np.linalg.qr(self._multiply(target.T, left).astype(np.float64))[0]
            left = self._multiply(target, right).astype(np.float64)
            squares, turn = (part[..., ::-1] for part in np.linalg.eigh(dense.cross(left, left)))
            values = np.sqrt(np.maximum(squares, 0))
            left = left @ (turn / np.where(values > 0, values, 1))
            self._known = Decomposition(np.asfortranarray(left), values, right @ turn)
        return self._known

    def _multiply(self, target: Target, block: Floats) -> Floats:
        """Multiply by the table, with the mean in its unknown cells."""
        width, block = block.shape[1], padded(block, self.target.cells.dtype)
        if target.is_complete:
            return Target(target.cells, True, matrix=target.matrix).product(block)[:, :width]
        mean = float(self.mean)
        departures = Target(target.cells.apply(lambda values: values - mean), True)
        product: Floats = departures.product(block) + mean * block.sum(axis=0)
        return product[:, :width]

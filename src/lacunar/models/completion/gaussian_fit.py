"""EM for a Gaussian's mean and covariance, from standardised rows with holes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.acceleration import mixed
from lacunar.compute.linalg.conditional import Gaussian
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.margins import margin, standardised
from lacunar.runtime.progress import track

_HISTORY = 10  # A judgement: mixing more steps converges sooner, and takes more memory.


class Estimate(NamedTuple):
    """Where EM ended. `last_gain` is what its last step took off the objective, for each cell."""

    mean: Floats
    covariance: Floats
    objective: float = np.inf
    n_iter: int = 0
    last_gain: float = np.inf

    @classmethod
    def independent(cls, n_columns: int) -> "Estimate":
        """Return the estimate that an infinite shrinkage gives."""
        return cls(np.zeros(n_columns), np.eye(n_columns))


def centred(cells: Cells, mean: Floats) -> Cells:
    """Return the cells less their columns' means."""
    return standardised(cells, margin(cells.shape[0]), margin(len(mean), mean), np.float64)


@dataclass(frozen=True)
class Posterior:
    """The likelihood of `cells`, and of prior rows that are worth this many real ones.

    `shrinkage` rows say that the covariance is the identity, and `mean_shrinkage` that the mean
    is `usual_mean`.
    """

    cells: Cells
    shrinkage: float
    mean_shrinkage: float
    usual_mean: Floats

    def maximise(self, start: Estimate, tol: float, max_iter: int) -> Estimate:
        """Run EM, mixing its last steps so that their moves cancel (Anderson, 1965).

        Plain EM crawls where columns are seldom seen together. A mix that is no covariance, or
        that raises the objective, gives way to the plain step.
        """
        point, best = np.vstack([start.mean, start.covariance]), Estimate(*start[:2])
        recent: list[tuple[Floats, Floats]] = []
        n_slow = 0
        for n_iter in track(range(1, max_iter + 1), "Gaussian EM", open_ended=True):
            objective, image = self._step(point)
            if len(recent) > 1 and not objective <= best.objective:
                point, recent = recent[-1][0], recent[-1:]
                continue
            gain = (best.objective - objective) / self.cells.size
            best = Estimate(point[0], point[1:], objective, n_iter, gain)
            n_slow = n_slow + 1 if gain <= tol else 0
            if n_slow == 2:
                break
            recent = [*recent[1 - _HISTORY :], (image, image - point)]
            point = mixed(*zip(*recent, strict=True))
        return best

    def _step(self, point: Floats) -> tuple[float, Floats]:
        """Return minus the log-posterior at a mean stacked on a covariance, and EM's next such."""
        mean, nu, kappa = point[0], self.shrinkage, self.mean_shrinkage
        try:
            gaussian = Gaussian.of(point[1:])
        except np.linalg.LinAlgError:
            return np.inf, point
        sums, squares, deviance = gaussian.moments(centred(self.cells, mean))
        usual, n_rows = self.usual_mean - mean, self.cells.shape[0]
        prior = nu * np.eye(len(mean)) + kappa * np.outer(usual, usual)
        deviance += nu * gaussian.log_determinant + float(np.vdot(prior, gaussian.precision))
        shift = (sums + kappa * usual) / (n_rows + kappa)
        scatter = squares + prior - (n_rows + kappa) * np.outer(shift, shift)
        return deviance / 2, np.vstack([mean + shift, (scatter + scatter.T) / (2 * (n_rows + nu))])

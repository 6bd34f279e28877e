"""What alternating solvers share: their factors, and sweeping until the objective settles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.runtime.errors import ConvergenceWarning, warn
from lacunar.runtime.progress import track


class Factors(NamedTuple):
    """The two sides, laid out by `simd.padded`. The table is approximated by `rows @ columns.T`."""

    rows: Floats
    columns: Floats

    @property
    def T(self) -> "Factors":
        """The factors of the transposed table."""
        return Factors(self.columns, self.rows)


class Stop(NamedTuple):
    """After how many sweeps a solver stopped, and by what share the last lowered the objective."""

    name: str
    n_iter: int
    gain: float

    def warn_if_short(self, tol: float) -> None:
        """Warn if the objective was still falling by more than a positive `tol`."""
        if self.gain > tol > 0:
            stopped = f"{self.name} stopped at max_iter={self.n_iter}"
            advice = "Raise max_iter or tol."
            warn(f"{stopped}, with the objective still falling. {advice}", ConvergenceWarning)


def relaxation_of(sweep: int) -> float:
    """Return how many times its own length a row moves, in the sweep of this number from 0.

    As the quick errors die out, the slow ones gain from longer moves. The schedule is that of
    Nesterov's momentum. On nine tables it beat a constant 1.3 or 1.5. The cap is a judgement.
    """
    return 1 + min(sweep / (sweep + 3), 0.7)


def converge(sweep: Callable[[int], float], name: str, max_iter: int, tol: float) -> Stop:
    """Call `sweep(0)`, `sweep(1)` and so on, until the objective that it returns settles.

    With `tol=0` it is called exactly `max_iter` times.
    """
    previous = gain = np.inf
    for number in track(range(max_iter), name, open_ended=tol > 0):
        objective = sweep(number)
        gain, previous = (previous - objective) / max(objective, 1e-30), objective
        if gain <= tol and tol > 0:
            break
    return Stop(name, number + 1, gain)

"""Made-up visitors, whose best arm is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.runtime.errors import ParameterError, listed
from lacunar.runtime.parameters import Count, Natural, Range, check_fields

USUAL_MEANS = (0.10, 0.15, 0.20, 0.25, 0.30)  # An arbitrary example of click rates.


class Rounds(NamedTuple):
    """For each round, its context, and every arm's expected and actual reward."""

    contexts: Floats | None
    expected: Floats
    rewards: Floats


@dataclass(frozen=True, kw_only=True)
class Environment:
    """How rewards come about. `lacunar.simulate` documents each field."""

    means: Sequence[Annotated[float, Range(-1e9, 1e9)]] = USUAL_MEANS
    noise: Annotated[float, Range(0, 1e9)] | None = None
    n_features: Annotated[int, Range(0, 1000)] = 0
    shuffle_every: Count | None = None
    delay: Natural = 0

    def __post_init__(self) -> None:
        check_fields(self)
        if len(self.means) < 2:
            raise ParameterError("A simulation needs the means of at least two arms.")
        if self.noise is None and (odd := [m for m in self.means if not 0 <= m <= 1]):
            raise ParameterError(
                f"The mean of a click must be from 0 to 1, not {listed(odd)}. "
                "For Gaussian rewards, give their spread as noise= / --noise."
            )

    def rounds(self, n_rounds: int, random: np.random.Generator) -> Rounds:
        """Draw one run."""
        means = np.array(self.means, np.float64)
        period = self.shuffle_every or n_rounds
        later = [random.permutation(means) for _ in range((n_rounds - 1) // period)]
        expected, contexts = np.array([means, *later])[np.arange(n_rounds) // period], None
        if self.n_features:
            contexts = random.standard_normal((n_rounds, self.n_features))
            size = (np.ptp(means) or self.noise or 0.2) / np.sqrt(self.n_features)
            expected += contexts @ random.normal(0, size, (self.n_features, len(means)))
        if self.noise is not None:
            return Rounds(contexts, expected, random.normal(expected, self.noise))
        expected = expected.clip(0, 1)
        return Rounds(contexts, expected, (random.random(expected.shape) < expected) * 1.0)

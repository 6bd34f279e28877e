"""How much more one arm earns than another, however adaptively they were chosen."""

import math
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from lacunar.compute.kernel import Floats
from lacunar.data.labels import UNKNOWN
from lacunar.estimator.items import as_list
from lacunar.online.off_policy.bandit_log import BanditLog, read_log
from lacunar.online.off_policy.estimators import Estimate, effective_size
from lacunar.online.off_policy.targets import UnsupportedError
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed, warn

if TYPE_CHECKING:
    import pandas as pd

FEW_ARMS = 6  # Beyond this, all pairs would be too many lines to read.

# Judgements, whose coverage `make bench JOB=arm-differences` measures. An arm's share is judged
# from its last few draws, and it is taken as withdrawn once this many more were due.
_RECENT, _OVERDUE = 2, 5.0
_FEWEST_DRAWS = 2  # In effective size.
_TOLERANCE = 0.1  # An arm's weights may miss their total by this, or by four standard errors.


class _Draws(NamedTuple):
    """One arm's rounds, their ranks among those left to chance, and its share after each."""

    rounds: Any
    ranks: Any
    shares: Floats


def compare_arms(log: Any, arms: Any = None, *, control: Any = None) -> "pd.DataFrame":
    """Estimate the differences between arms' mean rewards, with intervals that hold together.

    With 95% confidence, all the intervals hold their true differences. That stays so where the
    policy learned as it went, where rewards drift, and where visitors return.

    Parameters
    ----------
    log
        What `read_log` returned, or anything that it takes. Its rounds are in the order of time.
    arms
        Those to compare. By default, all.
    control
        Compare each arm with this one. By default, every pair of up to six arms, and otherwise
        each with the most frequent.

    Returns
    -------
    A frame of arm, against, difference (the first less the second), low, high and effective_size,
    which is that of the less tried of the two. A pair that the log cannot judge is left out, with
    a warning.

    Raises
    ------
    TableError
        If it can judge none. The message says why.
    """
    import pandas as pd

    log = log if isinstance(log, BanditLog) else read_log(log)
    pairs = _pairs(log, arms, control)
    if not np.ptp(log.rewards):
        raise UnsupportedError(
            f"Every reward in {log.grid.source} is {log.rewards[0]:g}, so no arm differs from "
            "another. Check that both successes and failures are logged."
        )
    draws, n_drawn = _draws_by_arm(log)
    is_split, lines, refusals = _is_fixed_split(log, draws), [], {}
    ends, z = _ends(log.rewards), -special.ndtri(0.025 / len(pairs))  # Bonferroni's bound.
    for a, b in pairs:
        names = log.labels[a], log.labels[b]
        try:
            weights = _weights(log, draws[a], draws[b], n_drawn, is_split)
            lines.append((*names, *_difference(log, weights, ends, z)))
        except UnsupportedError as refusal:
            refusals[f"{names[0]} - {names[1]}"] = refusal
    if refusals:
        told = f"No estimate for {listed(list(refusals))}. {next(iter(refusals.values()))}"
        if not lines:
            raise UnsupportedError(told)
        warn(told)
    fields = ["arm", "against", "difference", "low", "high", "effective_size"]
    return pd.DataFrame(lines, columns=fields)


def _pairs(log: BanditLog, arms: Any, control: Any) -> list[tuple[int, int]]:
    def position(arm: Any) -> int:
        if (found := int(log.labels.find([arm])[0])) == UNKNOWN:
            raise UnknownLabelError(
                f"{log.grid.source} has no arm {listed([arm])}. Its arms are {listed(log.labels)}."
            )
        return found

    every = range(len(log.labels)) if arms is None else map(position, as_list(arms))
    chosen = list(dict.fromkeys(every))
    if control is None and len(chosen) <= FEW_ARMS:
        pairs = [(later, earlier) for earlier, later in combinations(chosen, 2)]
    else:
        counts = np.bincount(log.arms)
        base = max(chosen, key=counts.item) if control is None else position(control)
        pairs = [(arm, base) for arm in chosen if arm != base]
    if not pairs:
        raise ParameterError(f"A difference needs two arms. The log's are {listed(log.labels)}.")
    return pairs


def _draws_by_arm(log: BanditLog) -> tuple[list[_Draws], int]:
    """Leave out the rounds whose arm was certain: no other could have been tried in them."""
    rounds = np.flatnonzero(log.probabilities < 1 - 1e-9)
    order = np.argsort(log.arms[rounds], kind="stable")
    ends = np.cumsum(np.bincount(log.arms[rounds], minlength=len(log.labels)))
    draws = []
    for ranks in np.split(order, ends[:-1]):
        # Over an arm's draws, 1 / p averages 1 / its share, also if p varies with a context.
        sums = np.convolve(np.append(1 / log.probabilities[rounds[ranks]], 0), np.ones(_RECENT))
        counts = np.minimum(np.arange(1, len(ranks) + 1), _RECENT)
        draws.append(_Draws(rounds[ranks], ranks, counts / sums[: len(ranks)]))
    return draws, len(rounds)


def _is_fixed_split(log: BanditLog, draws: list[_Draws]) -> bool:
    """Tell a classic A/B test, in which the order of the rounds does not matter."""
    own = [log.probabilities[arm.rounds] for arm in draws if len(arm.rounds)]
    return not any(map(np.ptp, own)) and sum(chances[0] for chances in own) < 1.02


def _weights(
    log: BanditLog, a: _Draws, b: _Draws, n_drawn: int, is_split: bool
) -> list[tuple[Any, Floats]]:
    """Return each arm's rounds with their weights h / p, which add up to 1."""
    stakes, total = ([1.0, 1.0], None) if is_split else _stakes(a, b, n_drawn)
    found = []
    for arm, stake in zip((a, b), stakes, strict=True):
        weights = stake / log.probabilities[arm.rounds]
        if (size := effective_size(weights)) < _FEWEST_DRAWS:
            raise UnsupportedError(
                f"While both arms were left to chance, one's rounds in {log.grid.source} are worth "
                f"under {_FEWEST_DRAWS}. Check its spelling, or log more rounds, oldest first, "
                "from a policy that draws at random."
            )
        ratio = weights.sum() / total if total else 1.0
        if abs(ratio - 1) > max(4 * math.sqrt(max(ratio, ratio**2) / size), _TOLERANCE):
            raise UnsupportedError(
                f"An arm's weights in {log.grid.source} average {ratio:.3g}, and should average 1: "
                "it was not always on offer, or the probabilities are wrong. Any estimate would be "
                "biased."
            )
        found.append((arm.rounds, weights / weights.sum()))
    return found


def _stakes(a: _Draws, b: _Draws, n_drawn: int) -> tuple[list[Any], float]:
    """Return h at each arm's draws, and its sum over all rounds.

    h = (1 / share of a + 1 / share of b)^-½ gives each round about the same variance, which keeps
    the estimate normal (Hadad and others, 2021). It uses earlier rounds alone, so it adds no bias,
    and both arms share it, so a drift cancels. It changes only after a draw of either arm.
    """
    ranks = np.sort(np.concatenate([[-1], a.ranks, b.ranks]))
    variances, deadlines = np.zeros(len(ranks)), np.append(ranks[1:], n_drawn - 1.0)
    for arm in a, b:
        latest = np.searchsorted(arm.ranks, ranks, side="right")
        waits = np.append(np.inf, 1 / arm.shares)[latest]
        variances += waits
        deadlines = np.minimum(deadlines, np.append(0, arm.ranks)[latest] + _OVERDUE * waits)
    levels, lengths = variances**-0.5, np.maximum(np.floor(deadlines) - ranks, 0)
    stakes = []
    for arm in a, b:
        before = np.searchsorted(ranks, arm.ranks) - 1
        stakes.append(levels[before] * (arm.ranks <= deadlines[before]))
    return stakes, float(levels @ lengths)


def _difference(
    log: BanditLog, weights: list[tuple[Any, Floats]], ends: Floats, z: float
) -> Estimate:
    """Join the two arms' score intervals, as Newcombe (1998) does for proportions."""
    means = [own @ log.rewards[rounds] for rounds, own in weights]
    rounds = np.concatenate([rounds for rounds, _ in weights])
    units = np.unique(rounds if log.visitors is None else log.visitors[rounds], return_inverse=True)
    codes, sides, errors, sizes = np.split(units[1], [len(weights[0][0])]), [], [], []
    for (rounds, own), mean, unit in zip(weights, means, codes, strict=True):
        errors.append(np.bincount(unit, own * (log.rewards[rounds] - mean), len(units[0])))
        sizes.append(size := effective_size(np.bincount(unit, own).astype(np.float64)))
        variance = float(errors[-1] @ errors[-1]) * size / max(size - 1, 1)
        sides.append(_reach(variance, size, (ends - mean) * [-1, 1], z))
    # A visitor who met both arms moves both means.
    first, second = errors
    correlation = first @ second / (math.sqrt((first @ first) * (second @ second)) or 1)
    own, other = sides[0], sides[1][::-1]
    below, above = np.sqrt(np.maximum(own**2 + other**2 - 2 * correlation * own * other, 0))
    difference = float(means[0] - means[1])
    return Estimate(difference, difference - below, difference + above, min(sizes))


def _ends(rewards: Floats) -> Floats:
    """Return a typical low and high reward, and below them the extremes. Clicks give 0 and 1."""
    departures = rewards - (mean := rewards.mean())
    sides = np.minimum(departures, 0), np.maximum(departures, 0)
    typical = [mean + side @ side**2 / (side @ side or 1) for side in sides]
    return np.array([typical, [rewards.min(), rewards.max()]])


def _reach(variance: float, size: float, distances: Floats, z: float) -> Floats:
    """Return the lengths below and above a mean. On clicks, this is Wilson's interval.

    If the truth were off by h, then h / d more of the rounds would lie at the typical distance d.
    With the variance that would then hold, h² = z² (V + h (d / n - V / d) - h² / n).
    """
    typical, farthest = distances
    d = np.maximum(typical, np.minimum(math.sqrt(variance * size), farthest)).clip(1e-100)
    scale = 1 + z**2 / size
    shifts = z**2 * (d / size - variance / d) / (2 * scale)
    lengths: Floats = shifts + np.sqrt(shifts**2 + z**2 * variance / scale)
    return lengths

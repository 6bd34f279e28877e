"""What a policy would have earned, from the log of another."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.io.options import FieldName
from lacunar.online.off_policy import targets
from lacunar.online.off_policy.bandit_log import BanditLog, read_log
from lacunar.online.off_policy.targets import Target, UnsupportedError
from lacunar.runtime.errors import ParameterError, counted, listed
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Natural, check_value

if TYPE_CHECKING:
    import pandas as pd

# Judgements. Below this effective size an interval means little, so no estimate is given.
FEWEST_ROUNDS = 10
# Of the reward model. They change the doubly robust estimate's variance, and not its mean.
N_FOLDS, RIDGE = 5, 10.0
# The weights' mean may miss 1 by this, as rounded probabilities do, or by four standard errors.
_TOLERANCE = 0.02

_Z = 1.959964  # The normal distribution's 97.5% quantile.


class Estimate(NamedTuple):
    """A mean reward, its 95% interval, and the number of equal rounds that it is worth."""

    estimate: float
    low: float
    high: float
    effective_size: float


def evaluate_log(
    log: Any,
    policy: Any = None,
    *,
    target_arm: FieldName | None = None,
    target_probability: FieldName | None = None,
    random_state: int = 0,
) -> "pd.DataFrame":
    """Estimate a policy's mean reward in four ways, each with a 95% interval.

    With w the policy's probability of the logged arm over the logged probability:

    - replay: the mean of r over rounds kept with probability w / max w (Li, Chu, Langford and
      Wang, 2011). It is NaN if fewer than ten are kept.
    - ips: mean(w r).
    - snips: Σ w r / Σ w (Swaminathan and Joachims, 2015).
    - doubly-robust: mean(Σₐ π(a) q(a) + w (r - q)), where q is a cross-fitted ridge regression
      for each arm (Dudík, Langford and Li, 2011).

    Parameters
    ----------
    log
        What `read_log` returned, or anything that it takes.
    policy
        "uniform" (the default), shares such as `{"a": 1}`, or a bandit. One that has had rewards
        is judged as it stands. A new one learns along the log. Neither is changed.
    target_arm, target_probability
        In place of `policy`, the log's field with the arm that the policy would have chosen, or
        with its probability of the logged arm.
    random_state
        The seed of replay's sampling, and of a policy that learns along the log.

    Returns
    -------
    A frame of estimator, estimate, low, high and effective_size, which is (Σ w)² / Σ w².

    Raises
    ------
    TableError
        If the log cannot support an estimate. The message says why.
    """
    import pandas as pd

    check_value("random_state", random_state, Natural)
    if sum(given is not None for given in (policy, target_arm, target_probability)) > 1:
        raise ParameterError("Give one of policy, target_arm and target_probability.")
    log = log if isinstance(log, BanditLog) else read_log(log)
    if target_arm is not None:
        target = targets.of_arm_field(log, target_arm)
    elif target_probability is not None:
        target = targets.of_probability_field(log, target_probability)
    else:
        target = targets.of_policy(log, "uniform" if policy is None else policy, random_state)

    rewards, weights = log.rewards, target.taken / log.probabilities
    _require_support(log, weights)
    if target.shares is not None:
        _require_each_arm(log, weights, np.ravel(target.shares.mean(axis=0)))
    is_kept = np.random.default_rng(random_state).random(len(log)) * weights.max() < weights
    expected, fitted = _modelled(log, target)
    estimates = {
        "replay": weighted_mean(log, is_kept * 1.0),
        "ips": _with_interval(0.0, weights, rewards, log),
        "snips": weighted_mean(log, weights),
        "doubly-robust": _with_interval(expected, weights, rewards - fitted, log),
    }
    return pd.DataFrame([{"estimator": name, **e._asdict()} for name, e in estimates.items()])


def weighted_mean(log: BanditLog, weights: Floats) -> Estimate:
    """Return Σ w r / Σ w, with an interval from its linearisation."""
    if (size := effective_size(weights)) < FEWEST_ROUNDS:
        return Estimate(np.nan, np.nan, np.nan, size)
    mean = weights @ log.rewards / weights.sum()
    return _with_interval(mean, weights / weights.mean(), log.rewards - mean, log)


def _with_interval(
    base: float | Floats, weights: Floats, departures: Floats, log: BanditLog
) -> Estimate:
    """Return the mean of `base + weights × departures`, with a score interval like Wilson's.

    If the truth were higher by h, more rounds would have the largest departure, and the variance
    would be higher by about h × departure / size. So each side's length solves
    h² = z² (variance + h × departure / size). A plain normal interval is far too short where
    clicks are few or weights are uneven.
    """
    terms, size = base + weights * departures, effective_size(weights)
    errors: Any = terms - (mean := float(terms.mean()))
    if log.visitors is not None:  # One visitor's rounds may err alike.
        errors = np.bincount(log.visitors, errors)
    variance = errors.var(ddof=1) * len(errors) / len(terms) ** 2
    lowest, highest = float(log.rewards.min()), float(log.rewards.max())
    shifts = _Z**2 * np.maximum([-departures.min(), departures.max()], 0) / (2 * size)
    below, above = shifts + np.sqrt(shifts**2 + _Z**2 * variance)
    low, high = max(mean - below, min(lowest, mean)), min(mean + above, max(highest, mean))
    return Estimate(mean, low, high, size)


def effective_size(weights: Floats) -> float:
    """Return the number of equal rounds that weighted ones are worth."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _require_support(log: BanditLog, weights: Floats) -> None:
    """Refuse weights that do not average 1, as they would if the log covered the policy."""
    source, mean = log.grid.source, float(weights.mean())
    if (log.probabilities == 1).all() and not np.allclose(weights, 1):
        raise UnsupportedError(
            f"Every probability in {source} is 1: its policy never explored, so it says nothing "
            "of other choices. Log a policy that draws at random, such as Thompson."
        )
    if (size := effective_size(weights)) < FEWEST_ROUNDS:
        raise UnsupportedError(
            f"For this policy, the rounds of {source} ({len(log):,}) are worth {size:.1f}, and an "
            f"estimate needs {FEWEST_ROUNDS}. Log more rounds, or explore more."
        )
    variance = weights.var() / len(weights) + max(1 - mean, 0) * mean / size  # If it were 1.
    if abs(mean - 1) > max(4 * np.sqrt(variance), _TOLERANCE):
        cause = (
            "the logged policy seldom or never made some of this one's choices, or the logged "
            "probabilities are too high"
            if mean < 1
            else "the logged probabilities are too low, or rounds are missing"
        )
        raise UnsupportedError(
            f"The weights of the rounds in {source} average {mean:.3g}, and should average 1: "
            f"{cause}. Any estimate would be biased."
        )
    if not np.ptp(log.rewards):
        raise UnsupportedError(
            f"Every reward in {source} is {log.rewards[0]:g}, so no policy differs from another. "
            "Check that both successes and failures are logged."
        )


def _require_each_arm(log: BanditLog, weights: Floats, shares: Floats) -> None:
    """Refuse an arm whose summed weights, over n, are far below the policy's share of it."""
    masses, squares = (
        np.bincount(log.arms, (weights / len(log)) ** power, len(shares)) for power in (1, 2)
    )
    variances = np.divide(squares * shares, masses, np.full(len(shares), np.inf), where=masses > 0)
    is_short = shares - masses > np.maximum(4 * np.sqrt(variances), _TOLERANCE)
    for arm in np.flatnonzero(is_short & (masses < shares / 10)):
        rounds = counted(int((log.arms == arm).sum()), "round")
        raise UnsupportedError(
            f"The arm {listed([log.labels[int(arm)]])} is in {rounds} of "
            f"{log.grid.source}, far fewer than its probabilities imply: it is misspelled, or "
            "was seldom on offer. Correct it, or judge a policy without it."
        )


def _modelled(log: BanditLog, target: Target) -> tuple[Floats, Floats]:
    """Return each round's modelled reward under the policy, and for the logged arm.

    A round is predicted from the other folds alone, which keeps the estimate unbiased. Where
    only the logged arm's probability is known, the model cannot tell arms apart.
    """
    contexts = log.contexts - log.contexts.mean(axis=0)
    spreads = contexts.std(axis=0)
    features = np.column_stack([np.ones(len(log)), contexts[:, spreads > 0] / spreads[spreads > 0]])
    arms, shares = log.arms, target.shares
    if shares is None:
        arms, shares = np.zeros_like(arms), np.ones((1, 1))
    n_arms, width = shares.shape[1], features.shape[1]
    require_memory(24 * N_FOLDS * n_arms * width**2, "The reward model", "Use fewer contexts.")

    folds = np.arange(len(log)) % N_FOLDS
    grams, moments = np.zeros((N_FOLDS, n_arms, width, width)), np.zeros((N_FOLDS, n_arms, width))
    order = np.argsort(groups := folds * n_arms + arms, kind="stable")
    for rounds in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        own, place = features[rounds], (folds[rounds[0]], arms[rounds[0]])
        grams[place], moments[place] = own.T @ own, log.rewards[rounds] @ own

    expected, fitted = np.empty(len(log)), np.empty(len(log))
    for fold in range(N_FOLDS):
        gram, moment = grams.sum(axis=0) - grams[fold], moments.sum(axis=0) - moments[fold]
        moment[:, 0] += (
            RIDGE * moment[:, 0].sum() / gram[:, 0, 0].sum()
        )  # Towards the overall mean.
        slopes = np.linalg.solve(gram + RIDGE * np.eye(width), moment[:, :, None])[:, :, 0]
        rounds = np.flatnonzero(folds == fold)
        mixed = (shares if shares.shape[0] == 1 else shares[rounds]) @ slopes
        expected[rounds] = (features[rounds] * mixed).sum(axis=1)
        fitted[rounds] = (features[rounds] * slopes[arms[rounds]]).sum(axis=1)
    return expected, fitted

"""What another policy would have done in the rounds of a log."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lacunar.compute.kernel import Floats, Indices
from lacunar.data.labels import UNKNOWN
from lacunar.io.options import FieldName, option
from lacunar.online.off_policy.bandit_log import BanditLog, labels_in, probabilities_in
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.linear import LinearPolicy
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import ParameterError, TableError, listed
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Share, check_value
from lacunar.runtime.progress import track


class UnsupportedError(TableError):
    """A log says too little of what a policy would do."""


class Target(NamedTuple):
    """A policy's probability of the logged arm in each round, and of every arm if that is known.

    `shares` has a column for each of the log's arms, and one row or one for each round.
    """

    taken: Floats
    shares: Any = None


def of_policy(log: BanditLog, policy: Any, random_state: int) -> Target:
    """Take "uniform", shares by arm, or a `Policy`: as it stands, or learning if it is new."""
    if isinstance(policy, str) and policy == "uniform":
        policy = dict.fromkeys(log.labels, 1 / len(log.labels))
    if isinstance(policy, Mapping):
        check_value("The policy's shares", list(policy.values()), list[Share])
        if not np.isclose(total := sum(policy.values()), 1):
            raise ParameterError(f"The policy's shares must add up to 1, not {total:g}.")
        shares = _over_logged_arms(log, policy)
        return Target(shares[log.arms], shares[None])
    if not isinstance(policy, Policy) or isinstance(policy, CollaborativeBandit):
        raise ParameterError(
            "The policy must be 'uniform', shares such as {'a': 1}, or a bandit other than "
            f"CollaborativeBandit, not {listed([policy])}."
        )
    if isinstance(policy, LinearPolicy) and not log.contexts.shape[1]:
        raise ParameterError(f"{policy!r} needs contexts. Name them with {option('context')}.")
    if not policy.n_rewards_:
        learner = policy.clone(arms=policy.arms_ or list(log.labels), random_state=random_state)
        return _of_learner(log, learner)
    if not isinstance(policy, LinearPolicy):
        return of_policy(log, policy.probabilities(), random_state)
    require_memory(16 * len(log) * len(log.labels), "The policy's shares", "Use a shorter log.")
    contexts = track(log.contexts, "Asking the policy")
    shares = np.array([_over_logged_arms(log, policy.probabilities(x)) for x in contexts])
    return Target(shares[np.arange(len(log)), log.arms], shares)


def of_arm_field(log: BanditLog, name: FieldName) -> Target:
    """Take the field that says which arm the policy would have chosen."""
    codes, labels = labels_in(log.grid, log.grid.find(name, "target_arm"))
    return _of_arms(log, _logged_positions(log, list(labels))[codes])


def of_probability_field(log: BanditLog, name: FieldName) -> Target:
    """Take the field with the policy's probability of the logged arm."""
    field = log.grid.find(name, "target_probability")
    return Target(probabilities_in(log.grid, field, log.options))


def _of_learner(log: BanditLog, policy: Policy) -> Target:
    """Let a policy choose in each round, and learn where it agrees with the log."""
    positions = dict(zip(policy.arms_, _logged_positions(log, policy.arms_).tolist(), strict=True))
    chosen = np.empty(len(log), np.int32)
    for number in track(range(len(log)), "Replaying the log"):
        choice = policy.choose(log.contexts[number])
        chosen[number] = positions[choice.arm]
        if chosen[number] == log.arms[number]:
            policy.learn(choice, float(log.rewards[number]))
    return _of_arms(log, chosen)


def _of_arms(log: BanditLog, chosen: Indices) -> Target:
    cells = np.ones(len(log)), chosen, np.arange(len(log) + 1)
    return Target((chosen == log.arms) * 1.0, sparse.csr_array(cells, (len(log), len(log.labels))))


def _over_logged_arms(log: BanditLog, shares: Mapping[Any, float]) -> Floats:
    used = {arm: share for arm, share in shares.items() if share}
    out = np.zeros(len(log.labels))
    np.add.at(out, _logged_positions(log, list(used)), list(used.values()))
    return out


def _logged_positions(log: BanditLog, arms: list[Any]) -> Indices:
    positions = log.labels.find(arms)
    if absent := [arm for arm, k in zip(arms, positions, strict=True) if k == UNKNOWN]:
        raise UnsupportedError(
            f"The policy would choose {listed(absent)}, which the log never did, so nothing is "
            f"known of the reward. The log's arms are {listed(log.labels)}."
        )
    return positions

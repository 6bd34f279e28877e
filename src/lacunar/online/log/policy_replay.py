"""Bringing a policy up to date with a server's log, so that each reward counts once."""

import hashlib
import heapq
import json
import math
import time
from array import array
from contextlib import suppress
from itertools import chain, takewhile

from lacunar.estimator.persistence.model_file import from_bytes, to_bytes
from lacunar.online.log.event_log import Checkpoint, EventLog, LoggedChoice, Round
from lacunar.online.policies.choice import Choice
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.linear import LinearPolicy
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import ParameterError

STEPS_A_CHECKPOINT = 10_000  # About a fifth of a second of replay.

# A late reward must know the age of its 0 only to undo a discount, which has little left by then.
_ZEROS_KEPT = 100_000
_EARNED = -1


class LivePolicy:
    """A policy that learns from the choices and rewards in a log, in the order of their times.

    The rounds in which a visitor kept an arm count as one, with their first reward that is not 0.
    A start takes up the log's checkpoint of the same policy and window, and replays the rest.

    Parameters
    ----------
    policy, log
        The policy is changed in place, and is up to date with the log once this is made.
    window
        The seconds after which a choice with no reward counts as 0, until one comes.

    Attributes
    ----------
    n_skipped
        The rewards that it could not use: for arms that it lacks, or from another kind of policy.
    """

    def __init__(self, policy: Policy, log: EventLog, window: float = math.inf) -> None:
        self.policy, self.n_skipped = policy, 0
        self.window = window if policy.takes_zero else math.inf
        self._choices_before, self._choice, self._reward = policy.n_choices_, 0, 0
        self._closed = 0  # The last choice whose window is over.
        self._zeros = array("q")  # For the latest of those, the `zero_at` or 0.
        self._kept: dict[int, int] = {}  # By first choice: its `zero_at`, or `_EARNED`.
        self._n_unsaved, self._digest = 0, _digest(policy, self.window)
        if self._digest and (saved := log.checkpoint(self._digest)):
            self._take_up(saved, log)
        self.catch_up(log)
        if due := self.checkpoint():
            log.set_checkpoint(due)

    def checkpoint(self) -> Checkpoint | None:
        """Return the state for the log to keep, if enough has happened since the last."""
        if not self._digest or self._n_unsaved < max(STEPS_A_CHECKPOINT, len(self._kept) // 10):
            return None
        self._n_unsaved, kept = 0, array("q", chain.from_iterable(self._kept.items()))
        state = self._zeros.tobytes(), kept.tobytes(), bytes(to_bytes(self.policy))
        return Checkpoint(self._digest, self._choice, self._reward, self._closed, *state)

    def recall(self, log: EventLog, context: object) -> None:
        """Get ready to choose in this context."""

    def catch_up(self, log: EventLog) -> None:
        """Take in the choices and rewards that came since, and the windows that have closed."""
        policy, cutoff = self.policy, time.time() - self.window
        for position, made in log.choices(self._choice):
            if made.arm in policy:
                with suppress(ParameterError):
                    policy.remember(Choice(made.arm, made.given))
            self._choice, self._n_unsaved = position, self._n_unsaved + 1
        # A restart must not repeat the random draws.
        policy.n_choices_ = max(policy.n_choices_, self._choices_before + self._choice)
        due = takewhile(lambda r: r.time <= cutoff, log.rounds(self._closed))
        for _, take, entry in heapq.merge(
            ((r.reward_time, self._take_reward, r) for r in log.rewards(self._reward)),
            ((r.time + self.window, self._close_window, r) for r in due),
            key=lambda step: step[0],
        ):
            take(entry, log)
            self._n_unsaved += 1

    def _take_up(self, saved: Checkpoint, log: EventLog) -> None:
        self.policy.adopt(from_bytes(saved.policy, f"A checkpoint in {log.path}"))
        self._choice, self._reward, self._closed = saved.choice, saved.reward, saved.closed
        self._zeros, kept = array("q", saved.zeros), array("q", saved.kept)
        self._kept = dict(zip(kept[::2], kept[1::2], strict=True))

    def _take_reward(self, entry: Round, log: EventLog) -> None:
        later = self._closed - entry.position
        if later >= len(self._zeros):  # About one reward was learned for each later round.
            zero_at = max(self.policy.n_rewards_ - later, 1)
        else:
            zero_at = self._zeros[-1 - later] if later >= 0 else 0
        self.n_skipped += not self._count(entry, entry.reward, zero_at or None, log)
        self._reward = entry.reward_position or 0

    def _close_window(self, entry: Round, log: EventLog) -> None:
        is_silent = entry.reward_position is None or entry.reward_position > self._reward
        is_zero = is_silent and self._count(entry, 0.0, None, log)
        zero_at = self.policy.n_rewards_ if is_zero else 0
        self._zeros.extend([zero_at] * (entry.position - self._closed))
        self._closed = entry.position
        if len(self._zeros) > 2 * _ZEROS_KEPT:
            del self._zeros[:-_ZEROS_KEPT]

    def _count(self, entry: Round, reward: float, zero_at: int | None, log: EventLog) -> bool:
        """Learn from a round, unless its visitor has counted already."""
        if (made := entry.choice).visitor is None:
            return self._learn(made, reward, zero_at)
        first = (made.kept_from and log.round(made.kept_from)) or entry
        earlier = self._kept.get(first.position)
        if earlier == _EARNED or (earlier is not None and not reward):
            return True
        if not self._learn(first.choice, reward, earlier):
            return False
        self._kept[first.position] = _EARNED if reward else self.policy.n_rewards_
        return True

    def _learn(self, made: LoggedChoice, reward: float, zero_at: int | None) -> bool:
        if made.arm in self.policy:
            with suppress(ParameterError):
                choice = Choice(made.arm, made.given, made.probability)
                self.policy.learn(choice, reward, zero_at=zero_at)
                return True
        return False


class LiveVisits(LivePolicy):
    """A `CollaborativeBandit`, whose visitors teach it nothing of each other.

    So nothing is replayed at a start: a visitor's own rounds are read when the visitor comes.
    """

    policy: CollaborativeBandit

    def catch_up(self, log: EventLog) -> None:
        """Only count the choices, so that a restart does not repeat the random draws."""
        n_choices = self._choices_before + log.latest("choices")
        self.policy.n_choices_ = max(self.policy.n_choices_, n_choices)

    def recall(self, log: EventLog, context: object) -> None:
        """Tell the policy all that this visitor did. Hearing it twice changes nothing."""
        policy, cutoff = self.policy, time.time() - self.window
        if log.has_forgotten(str(context)):
            policy.forget(context)
        for entry in log.rounds_of(json.dumps(context)):
            if entry.choice.arm in policy:
                policy.remember(Choice(entry.choice.arm, context))
            if entry.reward_position is not None or entry.time <= cutoff:
                self._learn(entry.choice, entry.reward or 0.0, None)


def live_policy(policy: Policy, log: EventLog, window: float) -> LivePolicy:
    """Return a policy that follows a log, in the way that suits it."""
    cls = LiveVisits if isinstance(policy, CollaborativeBandit) else LivePolicy
    return cls(policy, log, window)


def _digest(policy: Policy, window: float) -> str | None:
    """Name a policy as it starts, or return None for one that gets no checkpoint.

    The state of any other than these may hold visitors' ids, or not all be declared.
    """
    is_ours = type(policy).__module__.startswith("lacunar.")
    if not is_ours or (policy.uses_context and not isinstance(policy, LinearPolicy)):
        return None
    return hashlib.sha256(to_bytes(policy) + repr(float(window)).encode()).hexdigest()

"""Bringing a policy up to date with a server's log, so that each reward counts once."""

import heapq
import math
import time
from array import array
from contextlib import suppress
from itertools import takewhile

from lacunar.online.log.event_log import EventLog, LoggedChoice, Round
from lacunar.online.policies.choice import Choice
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import ParameterError


class LivePolicy:
    """A policy that learns from the choices and rewards in a log, in the order of their times.

    The rounds in which a visitor kept an arm count as one, with their first reward that is not 0.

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
        self._zeros = array("q")  # For each choice whose window is over, the `zero_at` or 0.
        self._kept: dict[str, int | None] = {}  # By first choice: its `zero_at`, None once earned.
        self.catch_up(log)

    def catch_up(self, log: EventLog) -> None:
        """Take in the choices and rewards that came since, and the windows that have closed."""
        policy, cutoff = self.policy, time.time() - self.window
        for position, made in log.choices(self._choice):
            if made.arm in policy:
                with suppress(ParameterError):
                    policy.remember(Choice(made.arm, made.given))
            self._choice = position
        # A restart must not repeat the random draws.
        policy.n_choices_ = max(policy.n_choices_, self._choices_before + self._choice)
        due = takewhile(lambda r: r.time <= cutoff, log.rounds(len(self._zeros)))
        for _, take, entry in heapq.merge(
            ((r.reward_time, self._take_reward, r) for r in log.rewards(self._reward)),
            ((r.time + self.window, self._close_window, r) for r in due),
            key=lambda step: step[0],
        ):
            take(entry, log)

    def _take_reward(self, entry: Round, log: EventLog) -> None:
        zero_at = self._zeros[entry.position - 1] if entry.position <= len(self._zeros) else 0
        self.n_skipped += not self._count(entry.choice, entry.reward, zero_at or None, log)
        self._reward = entry.reward_position or 0

    def _close_window(self, entry: Round, log: EventLog) -> None:
        is_silent = entry.reward_position is None or entry.reward_position > self._reward
        is_zero = is_silent and self._count(entry.choice, 0.0, None, log)
        zero_at = self.policy.n_rewards_ if is_zero else 0
        self._zeros.extend([zero_at] * (entry.position - len(self._zeros)))

    def _count(self, made: LoggedChoice, reward: float, zero_at: int | None, log: EventLog) -> bool:
        """Learn from a round, unless its visitor has counted already."""
        if made.visitor is None:
            return self._learn(made, reward, zero_at)
        first = made.kept_from or made.id
        if first in self._kept and (self._kept[first] is None or not reward):
            return True
        if not self._learn(log.choice(first) or made, reward, self._kept.get(first)):
            return False
        self._kept[first] = None if reward else self.policy.n_rewards_
        return True

    def _learn(self, made: LoggedChoice, reward: float, zero_at: int | None) -> bool:
        if made.arm in self.policy:
            with suppress(ParameterError):
                choice = Choice(made.arm, made.given, made.probability)
                self.policy.learn(choice, reward, zero_at=zero_at)
                return True
        return False

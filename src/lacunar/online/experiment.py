"""A policy on a log, where a visitor keeps their arm."""

import json
import math
import secrets
import threading
from typing import Any, NamedTuple, Self

import numpy as np

from lacunar.data.labels import spelling
from lacunar.estimator.items import as_list
from lacunar.estimator.persistence.registry import command_name
from lacunar.online.log.event_log import ConflictError, Draw, Entry, EventLog, LoggedChoice, Reward
from lacunar.online.log.forgetting import forget_everywhere
from lacunar.online.log.policy_replay import LivePolicy
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.policy import Policy, plain_label
from lacunar.runtime.errors import ParameterError, UnknownLabelError, counted, listed
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Positive, check_value


class Assignment(NamedTuple):
    """A logged choice: the `id` to reward, the arm, and its probability when it was drawn."""

    id: str
    arm: Any
    probability: float


class Experiment:
    """Run a policy on a log, in which each visitor keeps their arm.

    The log is all the state: any number of threads, processes and servers may share it, and a
    restart loses nothing. The policy counts a visitor once, however often they return.

    Parameters
    ----------
    policy
        One that has learned nothing. A copy of it learns from the log.
    log
        The file, which is made if there is none. `compare_arms` and `evaluate_log` read it.
    reward_window
        The seconds after which a choice with no reward counts as 0. A later reward corrects that.

    Attributes
    ----------
    policy
        The copy, as of the last call.
    """

    def __init__(self, policy: Policy, log: PathLike, *, reward_window: float = 600.0) -> None:
        if not isinstance(policy, Policy) or isinstance(policy, CollaborativeBandit):
            raise ParameterError(
                f"The policy must be one such as Thompson(['a', 'b']), not {listed([policy])}."
            )
        if policy.n_rewards_:
            raise ParameterError(
                f"The policy has learned {counted(policy.n_rewards_, 'reward')}, which may be "
                "those in the log. Pass policy.clone()."
            )
        if reward_window != math.inf:
            check_value("reward_window", reward_window, Positive)
        self.policy, self._lock = policy.clone(arms=policy.arms_), threading.Lock()
        self._labels = {spelling(arm): arm for arm in policy.arms_}
        self._log = EventLog(log, "counts")
        self._live = LivePolicy(self.policy, self._log, reward_window)
        self._log.set_window(command_name(type(policy).__name__), self._live.window)

    def choose(
        self, visitor: Any = None, context: Any = None, *, allow: Any = None, id: str | None = None
    ) -> Assignment:
        """Choose an arm for one view, and log it.

        Parameters
        ----------
        visitor
            Their id. They keep their last arm while it is on offer. With none, each view is drawn.
        context, allow
            As for `Policy.choose`.
        id
            Give one, so that a retry gets the same choice.
        """
        check_value("id", id, str | None)
        visitor = None if visitor is None else spelling(plain_label(visitor, "visitor"))
        context = np.asarray(context).tolist() if hasattr(context, "dtype") else context
        id = id or secrets.token_hex(12)
        with self._lock:
            self._live.catch_up(self._log)
            self._store(draw(self.policy, id, visitor, context, allow))
            made = checked_retry(self._log.choice(id), visitor, context)
        return Assignment(made.id, self._labels.get(made.arm, made.arm), made.probability)

    def update(self, choice: Assignment | str, reward: float) -> Self:
        """Log the reward of a view. Each takes one, and sending it again changes nothing.

        Parameters
        ----------
        choice
            What `choose` returned in any process, or its id.
        reward
            A number that the policy takes.
        """
        id = choice.id if isinstance(choice, Assignment) else str(choice)
        with self._lock:
            if self._log.choice(id) is None:
                raise UnknownLabelError(f"No choice in {self._log.path} has the id {listed([id])}.")
            self._store(Reward(id, self.policy.check_reward(reward)))
        return self

    def forget(self, visitors: Any) -> Self:
        """Erase visitors' choices and rewards from the log. One who comes back draws anew.

        Parameters
        ----------
        visitors
            One id or several. Any events of theirs in a server's log go too.
        """
        names = {str(spelling(plain_label(visitor, "visitor"))) for visitor in as_list(visitors)}
        with self._lock:
            forget_everywhere(self._log, names)
        return self

    def close(self) -> None:
        """Close the log. A `with` block does so at its end."""
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _store(self, entry: Entry) -> None:
        [outcome] = self._log.append([[entry]])
        if isinstance(outcome, ConflictError):
            raise outcome
        self._live.catch_up(self._log)


def draw(policy: Policy, choice_id: str, visitor: str | None, context: Any, allow: Any) -> Draw:
    """Let a policy choose. Whether the visitor has an arm already is for the log to settle."""
    if visitor is not None and isinstance(policy, CollaborativeBandit):
        raise ParameterError(
            "The collaborative policy never shows an item twice, so a visitor cannot keep one. "
            "Give their id as the context alone, or start the server with --arm."
        )
    choice, name = policy.choose(context, allow=allow), command_name(type(policy).__name__)
    arm, probability = str(spelling(choice.arm)), choice.probability or 0.0
    offered = set() if visitor is None else {str(spelling(label)) for label in policy.arms_}
    if offered and allow is not None:
        offered &= {spelling(plain_label(label)) for label in as_list(allow)}
    return Draw(
        LoggedChoice(choice_id, name, _as_json(context), arm, probability, visitor), offered
    )


def checked_retry(made: LoggedChoice | None, visitor: str | None, context: Any) -> LoggedChoice:
    """Return the choice that the log has under a request's id, if it is that request's."""
    if made is None:
        raise ConflictError("The visitor was forgotten meanwhile. Choose again.")
    if (made.visitor, made.context) != (visitor, _as_json(context)):
        other = "context" if made.visitor == visitor else "visitor"
        raise ConflictError(
            f"The choice {listed([made.id])} had another {other}. A new one needs a new id."
        )
    return made


def _as_json(context: Any) -> str | None:
    try:
        return None if context is None else json.dumps(context)
    except TypeError:
        raise ParameterError(
            f"A context must be text or a list of numbers, not {listed([context])}."
        ) from None

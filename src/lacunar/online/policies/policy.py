"""What every bandit policy does: keep its arms, choose, and check rewards."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property, wraps
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from lacunar.compute.kernel import Indices
from lacunar.data.labels import spelling
from lacunar.estimator.base import Estimator, estimator
from lacunar.estimator.items import as_list, tidy_label
from lacunar.estimator.state import grown, learned
from lacunar.online.policies.choice import Chances, Choice
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed, suggestion, warn
from lacunar.runtime.files import PathLike
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count

LARGEST_REWARD = 1e15

_NUMBERS = float, int, Real, np.bool_  # The quick tests come first.
_KEY_STRIDE, _KEY_BITS = 0x2545F4914F6CDD1D, 2**63 - 1  # Odd, so that no key repeats.
_LONG_STREAK = 20
_LOCK = threading.RLock()  # One for all policies, so that each can still be copied and pickled.

F = TypeVar("F", bound=Callable[..., Any])


def locked(method: F) -> F:
    """Let one thread at a time run a policy's methods."""

    @wraps(method)
    def in_turn(*arguments: Any, **options: Any) -> Any:
        with _LOCK:
            return method(*arguments, **options)

    return cast(F, in_turn)


@estimator
class Policy(Estimator):
    """A policy supplies `_choose`, `_learn` and `_correct`. It is ready once made, and thread-safe.

    Parameters
    ----------
    arms
        Their labels, which are text or numbers, or how many there are.

    Attributes
    ----------
    labels_, offered_
        Every arm that the policy has known, and the positions of those now on offer.
    n_choices_
        The number of choices made. With `random_state`, it is the whole random state.
    n_rewards_
        The number of rewards taken in.
    """

    uses_context: ClassVar[bool] = False
    """The policy supplies `_checked_context` and `_note` too."""

    _streak = 0  # The positive rewards in a row that `update` has been given.
    _has_warned = False

    arms: Sequence[Any] | Count = field(default=(), kw_only=False)

    labels_: list[Any] = learned("arms")
    offered_: Indices = learned("offered", indexes="arms")
    n_choices_: int = learned()
    n_rewards_: int = learned()

    def __post_init__(self) -> None:
        self.check_params()
        self.labels_, self.offered_ = [], np.empty(0, np.int32)
        self.n_choices_ = self.n_rewards_ = 0
        self._start()
        self._offer(self._named_arms())
        self._forget_caches()

    @property
    def arms_(self) -> list[Any]:
        """The arms now on offer."""
        return [self.labels_[row] for row in self.offered_.tolist()]

    @property
    def takes_zero(self) -> bool:
        """Whether 0 can stand for no response. Among ratings, it cannot."""
        return self._reward_limits[0] <= 0 <= self._reward_limits[1]

    def choose(self, context: Any = None, *, allow: Any = None) -> Choice:
        """Choose an arm.

        Parameters
        ----------
        context
            What is known of this round. A policy that has no use for it only passes it on.
        allow
            Choose among these arms alone, for this round.
        """
        with _LOCK:  # `locked` would add a tenth to a round.
            offered, number, uses_context = self.offered_, self.n_choices_, self.uses_context
            if uses_context or allow is not None or not len(offered):
                offered, context = self._on_offer(context, allow)
            key = (self._seed + number * _KEY_STRIDE) & _KEY_BITS
            place, chances = self._choose(offered, context, key)
            self.n_choices_, row = number + 1, offered.item(place)
            if uses_context:
                self._note(row, context)
            return Choice(self.labels_[row], context, chances, place)

    @locked
    def probabilities(self, context: Any = None, *, allow: Any = None) -> dict[Any, float]:
        """Return the probability with which `choose` would now take each arm."""
        offered, context = self._on_offer(context, allow)
        _, chances = self._choose(offered, context, 0)
        values = chances() if callable(chances) else chances
        return {self.labels_[row]: float(p) for row, p in zip(offered, values, strict=True)}

    def update(self, choice: Any, reward: Any, *, context: Any = None) -> Self:
        """Learn from the reward of a choice, or from a list of choices and their rewards.

        Rewards may come late and in any order. If any of a batch is refused, none is taken. It
        warns if it is told only of successes.

        Parameters
        ----------
        choice
            What `choose` returned, or the label of an arm.
        context
            With labels: the context of the round, or of each.
        """
        with _LOCK:
            if type(choice) is Choice or isinstance(choice, str) or not np.iterable(choice):
                rounds = [self._checked(choice, reward, context)]
            else:
                rounds = self._checked_batch(list(choice), reward, context)
            for row, value, given, made in rounds:
                self._learn(row, value, given, made)
                self.n_rewards_ += 1
                self._streak = self._streak + 1 if value > 0 else 0
            if _LONG_STREAK <= self._streak < 2 * (self.n_choices_ - self.n_rewards_):
                self._warn_of_silence()
        return self

    @locked
    def learn(self, choice: Choice, reward: float, *, zero_at: int | None = None) -> None:
        """`update` with one choice, for a caller that itself sees to those with no reward.

        Parameters
        ----------
        zero_at
            The choice was given a 0, which brought `n_rewards_` to this. `reward` replaces it.
        """
        checked = self._checked(choice, reward, None)
        if zero_at is None:
            self._learn(*checked)
            self.n_rewards_ += 1
        else:
            self._correct(*checked, self.n_rewards_ - zero_at)

    def check_reward(self, reward: Any) -> float:
        """Return a reward as a float, or refuse it as `update` would."""
        low, high = self._reward_limits
        is_number = isinstance(reward, _NUMBERS)
        if is_number and low <= reward <= high:
            return float(reward)
        advice = "" if high == LARGEST_REWARD or not is_number else self._range_advice()
        raise ParameterError(
            f"{type(self).__name__} takes rewards from {low:g} to {high:g}, "
            f"not {listed([reward])}.{advice}"
        )

    @locked
    def remember(self, choice: Choice) -> Self:
        """Take note of a choice that an earlier process made, before any reward for it."""
        self._note(self._row_of(choice.arm), self._checked_context(choice.context))
        return self

    @locked
    def add_arm(self, arm: Any) -> Self:
        """Offer a new arm, or one that was removed, with what was known of it."""
        self._offer([arm])
        return self

    @locked
    def remove_arm(self, arm: Any) -> Self:
        """Stop offering an arm. Its evidence is kept, and late rewards for it still count."""
        self.offered_ = self.offered_[self.offered_ != self._row_of(arm)]
        return self

    @locked
    def set_params(self, **parameters: Any) -> Self:
        """Change parameters at once, and keep what was learned. New `arms` replace the offer."""
        draft = self._copy()
        draft.labels_ = list(self.labels_)
        Estimator.set_params(draft, **parameters).check_params()
        if "arms" in parameters:
            draft._offer(draft._named_arms(), only=True)
        self.__dict__ = draft._state()
        return self

    def clone(self, **changes: Any) -> Self:
        """Return a policy that has learned nothing, with `changes` to its parameters."""
        return type(self)().set_params(**self.get_params() | changes)

    @locked
    def save(self, path: PathLike) -> None:
        """Write the policy to one file, which `lacunar.load` opens."""
        super().save(path)

    def __contains__(self, arm: object) -> bool:
        """Say whether the policy knows an arm, on offer or not."""
        return spelling(arm) in self._rows

    def _warn_of_silence(self) -> None:
        if self.takes_zero and not self._has_warned:
            self._has_warned = True
            warn(
                f"{type(self).__name__} has had {self._streak:,} positive rewards in a row, and "
                f"none for {self.n_choices_ - self.n_rewards_:,} choices. If those earned nothing, "
                "call update(choice, 0) for each: from successes alone, every arm looks perfect."
            )

    def _start(self) -> None:
        """Set the policy's own state, for no arms. Arrays grow along their axis "arms"."""

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Chances]:
        """Return a place in `offered`, and the chances of all. `key` decides the draws."""
        raise NotImplementedError

    def _learn(self, row: int, reward: float, context: Any, choice: Choice) -> None:
        raise NotImplementedError

    def _correct(self, row: int, reward: float, context: Any, choice: Choice, age: int) -> None:
        """Put `reward` in place of a 0 that was learned `age` rewards ago."""
        raise NotImplementedError

    def _note(self, row: int, context: Any) -> None:
        """Take note that an arm was chosen."""

    def _checked_context(self, context: Any) -> Any:
        return context

    def _range_advice(self) -> str:
        return " Set reward_range."

    def _copy(self) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = self._state()
        return copy

    def _named_arms(self) -> Sequence[Any]:
        if not isinstance(self.arms, int | Integral):
            return self.arms
        require_memory(300 * int(self.arms), f"A policy with {self.arms:,} arms", "Use fewer.")
        return range(self.arms)

    def _offer(self, arms: Sequence[Any], *, only: bool = False) -> None:
        labels: dict[str | None, Any] = {}
        for label in map(plain_label, arms):
            if spelling(label) in labels:
                raise ParameterError(f"The arm {listed([label])} is named twice. Name each once.")
            labels[spelling(label)] = label
        rows = self._rows
        if new := [key for key in labels if key not in rows]:
            self._make_room([labels[key] for key in new])
            rows.update(zip(new, range(len(rows), len(rows) + len(new)), strict=True))
            self.labels_ += [labels[key] for key in new]
        kept = self.offered_[:0] if only else self.offered_
        self.offered_ = np.union1d(kept, [rows[key] for key in labels]).astype(np.int32)

    def _make_room(self, new: list[Any]) -> None:
        vars(self).update(grown(self, {"arms": len(self.labels_) + len(new)}))

    def _on_offer(self, context: Any, allow: Any) -> tuple[Indices, Any]:
        offered = self.offered_
        if allow is not None:
            is_allowed = np.zeros(len(self.labels_), np.bool_)
            is_allowed[[self._row_of(arm) for arm in as_list(allow)]] = True
            offered = offered[is_allowed[offered]]
        if not len(offered):
            raise ParameterError(
                f"{type(self).__name__} has no arm to choose. "
                + ("Give it arms, or call add_arm." if allow is None else "Allow one on offer.")
            )
        return offered, self._checked_context(context)

    def _row_of(self, arm: Any) -> int:
        row = self._rows.get(str(arm) if type(arm) in (str, int) else None)
        if row is None:
            row = self._rows.get(spelling(plain_label(arm)))
        if row is None:
            close = suggestion(str(arm)[:100], map(str, self.labels_[:1000]))
            known = f" Its arms are {listed(self.arms_)}." if self.labels_ else ""
            raise UnknownLabelError(f"The policy has no arm {listed([arm])}.{close or known}")
        return row

    def _checked(self, choice: Any, reward: Any, context: Any) -> tuple[int, float, Any, Choice]:
        if type(choice) is not Choice:
            choice = Choice(choice, context)
        elif context is not None:
            raise ParameterError("A Choice carries its context. Leave out context=.")
        context = self._checked_context(choice.context) if self.uses_context else None
        return self._row_of(choice.arm), self.check_reward(reward), context, choice

    def _checked_batch(
        self, choices: list[Any], rewards: Any, contexts: Any
    ) -> list[tuple[int, float, Any, Choice]]:
        if hasattr(contexts, "to_numpy"):  # Iterating over a frame would give its field names.
            contexts = contexts.to_numpy()
        contexts = [None] * len(choices) if contexts is None else as_list(contexts)
        for name, values in ("rewards", rewards := as_list(rewards)), ("contexts", contexts):
            if len(values) != len(choices):
                raise ParameterError(
                    f"The choices number {len(choices):,} and the {name} {len(values):,}. "
                    "Give one for each choice."
                )
        return list(map(self._checked, choices, rewards, contexts))

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {spelling(label): row for row, label in enumerate(self.labels_)}

    @cached_property
    def _seed(self) -> int:
        return int(np.random.default_rng(self.random_state).integers(2**62))

    @cached_property
    def _reward_limits(self) -> tuple[float, float]:
        return -LARGEST_REWARD, LARGEST_REWARD


def plain_label(label: Any, name: str = "arm") -> Any:
    """Return a label as text or a Python number, which a file keeps exactly, or refuse it."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float):
        raise ParameterError(f"Each {name} must be text or a number, not {listed([label])}.")
    return tidy_label(label, name)

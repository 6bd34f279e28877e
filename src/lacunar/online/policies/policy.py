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
from lacunar.online.policies.choice import Choice, Propensities
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed, suggestion, warn
from lacunar.runtime.files import PathLike
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count

LARGEST_REWARD = 1e15

_NUMBERS = float, int, Real, np.bool_  # The quick tests come first.
_KEY_STRIDE, _KEY_BITS = 0x2545F4914F6CDD1D, 2**63 - 1  # Odd, so that no key repeats.
_LONG_STREAK = 20  # Positive rewards in a row, before a warning. A judgement.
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
    """The base of the bandit policies. A policy is ready once made, and thread-safe.

    To write one, derive from this class, decorate it with `lacunar.register`, and supply the
    hooks. Annotated attributes are its parameters, and need defaults. State is declared with
    `lacunar.learned`, and is then saved. The base class checks arms and rewards, and holds a lock.

    - `_start()` sets the state for no arms. An array declared as `learned("arms")` gains a row of
      zeros for each new arm.
    - `_choose(offered, context, key)` is given the rows of the arms on offer. It returns a
      position in `offered`, and an array of each one's probability, or a function that gives it.
      It must change no state, and take any random draws from the integer seed `key`.
    - `_learn(row, reward, context, choice)` takes in one reward.
    - `_correct(row, reward, context, choice, age)`, optional, replaces a 0 that was learned `age`
      rewards ago. A server calls it when a reward comes after its window. By default it calls
      `_learn`, so that the round counts twice.
    - `reward_limits`, optional, is the lowest and the highest reward that `update` takes.
    - With `uses_context = True`, `_learn` gets the context too. `_checked_context(context)` may
      then convert it or raise `ParameterError`, and `_note(row, context)` is told of each choice.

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

    Examples
    --------
    >>> import lacunar as lc
    >>> @lc.register
    ... class LeastTried(lc.Policy):
    ...     counts_: np.ndarray = lc.learned("arms")
    ...
    ...     def _start(self):
    ...         self.counts_ = np.zeros(0)
    ...
    ...     def _choose(self, offered, context, key):
    ...         place = int(self.counts_[offered].argmin())
    ...         return place, np.eye(len(offered))[place]
    ...
    ...     def _learn(self, row, reward, context, choice):
    ...         self.counts_[row] += 1
    >>> LeastTried(["a", "b"]).update("a", 1).choose()
    Choice(arm='b', probability=1)
    """

    uses_context: ClassVar[bool] = False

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

    @cached_property
    def reward_limits(self) -> tuple[float, float]:
        """The lowest and the highest reward that `update` takes."""
        return -LARGEST_REWARD, LARGEST_REWARD

    @property
    def takes_zero(self) -> bool:
        """Whether 0 can stand for no response. Among ratings, it cannot."""
        return self.reward_limits[0] <= 0 <= self.reward_limits[1]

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
            place, propensities = self._choose(offered, context, key)
            self.n_choices_, row = number + 1, offered.item(place)
            if uses_context:
                self._note(row, context)
            return Choice(self.labels_[row], context, propensities, place)

    @locked
    def probabilities(self, context: Any = None, *, allow: Any = None) -> dict[Any, float]:
        """Return the probability with which `choose` would now take each arm."""
        offered, context = self._on_offer(context, allow)
        _, propensities = self._choose(offered, context, 0)
        values = propensities() if callable(propensities) else propensities
        return {self.labels_[row]: float(p) for row, p in zip(offered, values, strict=True)}

    def update(self, choice: Any, reward: Any, *, context: Any = None) -> Self:
        """Learn from the reward of a choice, or from a list of choices and their rewards.

        Rewards may come late and in any order. If any of a batch is refused, none is taken. It
        warns if it is told only of successes.

        Parameters
        ----------
        choice
            What `choose` returned, or the label of an arm.
        reward
            A number within `reward_limits`, or one for each choice.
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
                self._warn_of_missing_zeros()
        return self

    @locked
    def learn(self, choice: Choice, reward: float, *, zero_at: int | None = None) -> None:
        """Take in one reward, as `update` does, but never warn that zeros are missing.

        Parameters
        ----------
        choice, reward
            What `choose` returned, and what it earned.
        zero_at
            If the choice was given a 0 earlier, the value of `n_rewards_` just after that.
            `reward` then replaces the 0.
        """
        checked = self._checked(choice, reward, None)
        if zero_at is None:
            self._learn(*checked)
            self.n_rewards_ += 1
        else:
            self._correct(*checked, self.n_rewards_ - zero_at)

    def check_reward(self, reward: Any) -> float:
        """Return a reward as a float, or refuse it as `update` would."""
        low, high = self.reward_limits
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
    def adopt(self, other: Self) -> None:
        """Take over what another policy of the same arms has learned, and keep the parameters."""
        self.__dict__ = other._state() | self.get_params()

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

    def _warn_of_missing_zeros(self) -> None:
        if self.takes_zero and not self._has_warned:
            self._has_warned = True
            warn(
                f"{type(self).__name__} has had {self._streak:,} positive rewards in a row, and "
                f"none for {self.n_choices_ - self.n_rewards_:,} choices. If those earned nothing, "
                "call update(choice, 0) for each: from successes alone, every arm looks perfect."
            )

    def _start(self) -> None:
        """Set the policy's own state, for no arms."""

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        raise NotImplementedError

    def _learn(self, row: int, reward: float, context: Any, choice: Choice) -> None:
        raise NotImplementedError

    def _correct(self, row: int, reward: float, context: Any, choice: Choice, age: int) -> None:
        """Put `reward` in place of a 0 that was learned `age` rewards ago."""
        self._learn(row, reward, context, choice)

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


def plain_label(label: Any, name: str = "arm") -> Any:
    """Return a label as text or a Python number, which a file keeps exactly, or refuse it."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float):
        raise ParameterError(f"Each {name} must be text or a number, not {listed([label])}.")
    return tidy_label(label, name)

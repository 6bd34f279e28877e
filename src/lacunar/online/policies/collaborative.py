"""A bandit for new visitors, which starts from what a batch model knows of everyone else."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import InitVar, field
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from lacunar.compute.bandits.arms import choose_by_normal
from lacunar.compute.kernel import Indices
from lacunar.data.interactions import is_interaction
from lacunar.data.labels import spelling
from lacunar.estimator.base import estimator
from lacunar.estimator.factor_model import FactorModel
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.state import learned
from lacunar.models.factor.als import ALS
from lacunar.models.factor.implicit_als import ImplicitALS
from lacunar.online.policies import propensities
from lacunar.online.policies.choice import Choice, Propensities
from lacunar.online.policies.policy import Policy, locked, plain_label
from lacunar.online.policies.ucb import Exploration
from lacunar.online.policies.user_posterior import UserPrior
from lacunar.runtime.errors import NotFittedError, ParameterError, UnknownLabelError, listed
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count

Visit = dict[int, float | None]
"""The rows of the arms that a visitor was shown, each with its response if that has come."""


@estimator
class CollaborativeBandit(Policy):
    """Show a visitor one item after another, and learn that visitor's taste from each response.

    The arms are the items of a fitted recommender, and the context is the visitor's id. Each
    visitor starts at the users' prior, and has a Gaussian posterior in the model's factor space.
    The policy takes the highest `mean + exploration × spread × N(0, 1)` among the items that the
    visitor has not been shown. A probability is an estimate, by quadrature, good to about 0.001.
    A round takes time O(items × n_components²). After Zhao, Zhang and Wang (2013).

    On a model that predicts ratings, a reward is a rating. On any other, it is a count or a
    rating like those of the table, and only whether it is a purchase or a liking matters.

    Parameters
    ----------
    model
        Any fitted recommender. Later changes to it do not reach the policy.
    arms
        Offer only these items. By default, all.
    exploration
        At 1, each item is drawn with its full posterior spread. Visits are short, and any
        response informs all items, so the default is far lower. It is a judgement, which favours
        reward now over learning. `simulate_visits` compares values on your data.
    n_components
        How many directions of taste to keep.
    max_visitors
        Beyond this many, the visitor who has been away longest is forgotten.

    Attributes
    ----------
    tastes_
        The prior.
    """

    uses_context: ClassVar[bool] = True

    model: InitVar[Recommender | None] = field(default=None, kw_only=False)
    arms: Sequence[Any] = ()
    exploration: Exploration = 0.05
    n_components: Count = 32
    max_visitors: Count = 100_000

    tastes_: UserPrior = learned()
    liked_: float | None = learned()
    takes_ratings_: bool = learned()
    visits_: list[list[Any]] = learned()

    def __post_init__(self, model: Recommender | None) -> None:
        self.check_params()
        self.labels_, self.offered_ = [], np.empty(0, np.int32)
        self.n_choices_ = self.n_rewards_ = 0
        self.tastes_ = UserPrior(np.zeros(0), np.zeros((0, 0)), np.zeros(0))
        self.liked_, self.takes_ratings_, self.visits_ = None, True, []
        if model is None:
            return
        if not isinstance(model, Recommender):
            raise ParameterError(
                f"CollaborativeBandit needs a fitted recommender, not {listed([model])}."
            )
        with self.working():
            factors, random = _with_factors(model), np.random.default_rng(self.random_state)
            self.tastes_ = UserPrior.of(factors, self.n_components, random)
        self.liked_, self.takes_ratings_ = factors.liked_, factors.predicts_ratings
        self.labels_ = [
            label if isinstance(label, int | float) else spelling(label)
            for label in factors.table_.columns
        ]
        self._offer(self.arms, only=True)

    @property
    def takes_zero(self) -> bool:
        """Only on counts: an item that was not rated tells nothing."""
        return not self.takes_ratings_ and self.liked_ is None

    @locked
    def forget(self, visitor: Any = None) -> Self:
        """Drop what is known of a visitor, who then starts afresh."""
        self._visits.pop(spelling(self._checked_context(visitor)), None)
        return self

    def clone(self, **changes: Any) -> Self:
        """Return a policy with the same prior, which has met no visitor."""
        twin = self._copy()
        twin.n_choices_, twin.n_rewards_, twin.visits_ = 0, 0, []
        return twin.set_params(**changes)

    @locked
    def set_params(self, **parameters: Any) -> Self:
        """As for any policy, except that the prior fixes `n_components`."""
        if self.labels_ and parameters.get("n_components", self.n_components) != self.n_components:
            raise ParameterError("To change n_components, make a new policy from the model.")
        self._sync_visits()
        return super().set_params(**parameters)

    @locked
    def save(self, path: PathLike) -> None:
        """Write the prior and the visitors' responses to one file, without the model."""
        self._sync_visits()
        super().save(path)

    def _sync_visits(self) -> None:
        self.visits_ = [
            [visitor, list(visit), list(visit.values())] for visitor, visit in self._visits.items()
        ]

    def _offer(self, arms: Sequence[Any], *, only: bool = False) -> None:
        if not self.labels_:  # Parameters are set before a file's state is.
            return
        if only and not len(arms):
            self.offered_ = np.arange(len(self.labels_), dtype=np.int32)
        else:
            super()._offer(arms, only=only)

    def _make_room(self, new: list[Any]) -> None:
        raise UnknownLabelError(
            f"The model had no item {listed(new)}. Make a new policy from a model that has."
        )

    def _checked_context(self, context: Any) -> Any:
        return None if context is None else plain_label(context, "visitor")

    def _on_offer(self, context: Any, allow: Any) -> tuple[Indices, Any]:
        if not self.labels_:
            raise NotFittedError("This CollaborativeBandit has no model. Give it a fitted one.")
        offered, visitor = super()._on_offer(context, allow)
        is_new = np.ones(len(self.labels_), np.bool_)
        is_new[list(self._visits.get(spelling(visitor), ()))] = False
        if not len(offered := offered[is_new[offered]]):
            raise ParameterError(
                f"The visitor {listed([visitor])} has been shown every item on offer. "
                "Offer more, or forget the visitor."
            )
        return offered, visitor

    def _choose(self, offered: Indices, context: Any, key: int) -> tuple[int, Propensities]:
        visit = self._visits.get(spelling(context), {})
        answered = {row: response for row, response in visit.items() if response is not None}
        rows, responses = np.array(list(answered), np.int32), np.array(list(answered.values()))
        beliefs = self.tastes_.beliefs(*self.tastes_.posterior(rows, responses), offered)
        beliefs[1] = self.exploration * np.sqrt(beliefs[1])
        return choose_by_normal(beliefs, key), partial(propensities.of_normals, beliefs)

    def _note(self, row: int, context: Any) -> None:
        self._visit(context).setdefault(row, None)

    def _learn(self, row: int, reward: float, context: Any, choice: Choice) -> None:
        if not self.takes_ratings_:
            reward = float(is_interaction(np.array(reward), self.liked_))
        self._visit(context)[row] = reward

    def _visit(self, visitor: Any) -> Visit:
        visits, key = self._visits, spelling(visitor)
        visit = visits.setdefault(key, {})
        visits.move_to_end(key)
        while len(visits) > self.max_visitors:
            visits.popitem(last=False)
        return visit

    @cached_property
    def _visits(self) -> OrderedDict[str | None, Visit]:
        """The visits, least recent first. `_sync_visits` copies them to `visits_` for saving."""
        return OrderedDict(
            (visitor, dict(zip(rows, responses, strict=True)))
            for visitor, rows, responses in self.visits_
        )


def _with_factors(model: Recommender) -> FactorModel:
    """Return the part of `model` that has factors, or else a new fit to its histories."""
    for member in model.members:
        if isinstance(member, FactorModel) and member.predicts_ratings == model.predicts_ratings:
            return member
    usual = ALS if model.table_.kind == "ratings" else ImplicitALS
    return usual(random_state=model.random_state).fit(model.table_)

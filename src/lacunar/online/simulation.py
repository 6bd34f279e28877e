"""Comparing policies where the best choice is known."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats, Offsets
from lacunar.data.labels import UNKNOWN
from lacunar.estimator.inputs import training_table
from lacunar.estimator.items import as_list
from lacunar.estimator.persistence.registry import command_name
from lacunar.online.environments import USUAL_MEANS, Environment, Rounds
from lacunar.online.policies.choice import Choice
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.epsilon_greedy import EpsilonGreedy
from lacunar.online.policies.exp3 import Exp3
from lacunar.online.policies.linear import LinearPolicy, LinThompson, LinUCB
from lacunar.online.policies.policy import Policy
from lacunar.online.policies.thompson import Thompson
from lacunar.online.policies.ucb import UCB
from lacunar.runtime.errors import ParameterError, TableError, listed
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import Count, Natural, check_value
from lacunar.runtime.progress import track

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_POINTS = 200


class Run(NamedTuple):
    """The regret so far at some rounds, the mean reward, and the share of best choices."""

    regret: Floats
    reward: float
    best_share: float

    @classmethod
    def of(cls, best: Floats, got: Floats, rewards: Floats, rounds: Offsets) -> "Run":
        """Summarise the expected rewards that a run `got`, against the `best`."""
        return cls(
            np.cumsum(best - got)[rounds - 1], float(rewards.mean()), float((got >= best).mean())
        )


@dataclass(frozen=True, repr=False)
class Simulation:
    """Each policy's runs. Regret is the expected reward lost to not knowing the best choice."""

    rounds: Offsets
    runs: dict[str, list[Run]]

    def regret(self, policy: str) -> Floats:
        """Return a policy's regret so far: a row for each run, a column for each of `rounds`."""
        return np.array([run.regret for run in self.runs[policy]])

    def curves(self) -> "pd.DataFrame":
        """Return policy, round, mean regret, and the band (low, high) of 80% of the runs."""
        import pandas as pd

        def curve(policy: str) -> pd.DataFrame:
            low, high = np.quantile(regret := self.regret(policy), [0.1, 0.9], axis=0)
            fields = {"round": self.rounds, "regret": regret.mean(axis=0), "low": low, "high": high}
            return pd.DataFrame({"policy": policy, **fields})

        return pd.concat(map(curve, self.runs), ignore_index=True)

    def summary(self) -> "pd.DataFrame":
        """Return the curves' ends, best first, with the mean reward and share of best choices."""
        ends = self.curves().groupby("policy", sort=False).tail(1).drop(columns="round")
        for name in "reward", "best_share":
            ends[name] = [np.mean([getattr(r, name) for r in own]) for own in self.runs.values()]
        return ends.sort_values("regret", kind="stable", ignore_index=True)

    def plot(self) -> "Figure":
        """Draw the curves and their bands."""
        from lacunar.report.regret_plot import regret_curves

        n_runs = len(next(iter(self.runs.values())))
        return regret_curves(self.curves(), list(self.summary()["policy"]), n_runs)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)


def simulate(
    policies: Any = None,
    means: Sequence[float] = USUAL_MEANS,
    *,
    noise: float | None = None,
    n_features: int = 0,
    shuffle_every: int | None = None,
    delay: int = 0,
    n_rounds: int = 2000,
    n_runs: int = 50,
    random_state: int = 0,
) -> Simulation:
    """Run fresh copies of policies against the same made-up visitors.

    Parameters
    ----------
    policies
        One, a list, or a mapping from names. They need no arms. By default, all that suit.
    means
        Each arm's mean reward.
    noise
        The spread of Gaussian rewards. With None, a reward is a click or not.
    n_features
        Give each round a standard normal context of this length, which shifts the arms' means
        linearly, by about their range.
    shuffle_every
        Deal the means to the arms again after this many rounds.
    delay
        A reward arrives after this many more choices.
    n_rounds, n_runs
        The choices in a run, and the runs of each policy.
    random_state
        The seed of the visitors, and of the policies' draws.
    """
    environment = Environment(
        means=means, noise=noise, n_features=n_features, shuffle_every=shuffle_every, delay=delay
    )
    check_value("n_runs", n_runs, Count)
    named = _named(usual_policies(environment) if policies is None else policies)
    points = _points(n_rounds)
    runs: dict[str, list[Run]] = {name: [] for name in named}
    for run in track(range(n_runs), "Simulating"):
        rounds, seed = _draw_run(environment, n_rounds, random_state, run)
        best = rounds.expected.max(axis=1)
        for name, policy in named.items():
            taken = np.arange(n_rounds), [c.arm for c in _play(policy, seed, environment, rounds)]
            runs[name].append(Run.of(best, rounds.expected[taken], rounds.rewards[taken], points))
    return Simulation(points, runs)


def simulate_log(
    policy: Policy, *, n_rounds: int = 2000, random_state: int = 0, **environment: Any
) -> "pd.DataFrame":
    """Return one run of `simulate` as a log: arm, probability, reward, and features x1, x2...

    Parameters
    ----------
    policy
        A fresh copy of it makes the choices.
    n_rounds, random_state
        As in `simulate`.
    environment
        `means`, `noise`, `n_features`, `shuffle_every` and `delay`, as in `simulate`.
    """
    import pandas as pd

    rounds, seed = _draw_run(chosen := Environment(**environment), n_rounds, random_state, 0)
    lines = [(choice.arm, choice.probability) for choice in _play(policy, seed, chosen, rounds)]
    log = pd.DataFrame(lines, columns=["arm", "probability"])
    log["reward"] = rounds.rewards[np.arange(n_rounds), log["arm"]]
    features: Any = [] if rounds.contexts is None else rounds.contexts.T
    return log.join(pd.DataFrame({f"x{k}": values for k, values in enumerate(features, 1)}))


def simulate_visits(policies: Any, visitors: Any, n_rounds: int = 20) -> Simulation:
    """Replay real visitors against copies of `CollaborativeBandit`s that have not seen them.

    Regret is against the visitor's own best items. Two baselines take part: "best overall", which
    learns nothing, and "random".

    Parameters
    ----------
    policies
        One, a list, or a mapping from names.
    visitors
        A table of ratings. Each row is one run, in which only the items that it rated are on offer.
    n_rounds
        The choices in a run. Rows with fewer ratings are left out.
    """
    named, points = _named(policies), _points(n_rounds)
    if not all(isinstance(policy, CollaborativeBandit) for policy in named.values()):
        raise ParameterError("simulate_visits takes CollaborativeBandits. Others suit simulate.")
    table = training_table(visitors, None, ("ratings",), "simulate_visits")
    copies: dict[str, Any] = {name: policy.clone() for name, policy in named.items()}
    first = next(iter(copies.values()))
    columns = table.columns.find(first.arms_)
    known, prior = columns != UNKNOWN, np.full(table.shape[1], np.nan)
    prior[columns[known]] = first.tastes_.baselines[first.offered_[known]]
    cells, labels = table.cells.keep(~np.isnan(prior)[table.cells.indices]), table.columns.tolist()
    if not (rows := np.flatnonzero(cells.counts >= n_rounds)).size:
        raise TableError(f"No visitor rated {n_rounds} of the policy's items. Lower n_rounds.")

    random = np.random.default_rng(first.random_state)
    runs: dict[str, list[Run]] = {name: [] for name in (*copies, "best overall", "random")}
    for row in track(rows, "Replaying visits"):
        own = slice(*cells.indptr[row : row + 2])
        items, ratings = cells.indices[own], cells.values[own].astype(np.float64)
        rated = {str(labels[item]): float(r) for item, r in zip(items, ratings, strict=True)}
        earned = {name: _visit(policy, rated, n_rounds) for name, policy in copies.items()}
        earned["best overall"] = ratings[np.argsort(-prior[items], kind="stable")[:n_rounds]]
        earned["random"] = random.permutation(ratings)[:n_rounds]
        best = np.sort(ratings)[::-1][:n_rounds]
        for name, got in earned.items():
            runs[name].append(Run.of(best, got, got, points))
    return Simulation(points, runs)


def usual_policies(environment: Environment) -> dict[str, Policy]:
    """Return the policies that suit an environment, by name."""
    thompson = Thompson(likelihood="bernoulli" if environment.noise is None else "gaussian")
    named = _named([EpsilonGreedy(), thompson])
    if environment.n_features:
        return named | _named([LinUCB(), LinThompson()])
    if environment.noise is None:
        return named | {"ucb": UCB(), "kl-ucb": UCB(bound="kl"), "exp3": Exp3()}
    return named


def _named(policies: Any) -> dict[str, Policy]:
    is_named = isinstance(policies, Mapping)
    members = list(policies.values() if is_named else as_list(policies))
    check_value("policies", members or None, Sequence[Policy])
    names = list(policies) if is_named else [command_name(type(p).__name__) for p in members]
    if len(set(names)) < len(names):
        names = list(map(repr, members))
    return dict(zip(names, members, strict=True))


def _points(n_rounds: int) -> Offsets:
    check_value("n_rounds", n_rounds, Count)
    return np.unique(np.ceil(np.linspace(0, n_rounds, _MOST_POINTS + 1)[1:]).astype(np.int64))


def _draw_run(
    environment: Environment, n_rounds: int, random_state: int, run: int
) -> tuple[Rounds, int]:
    check_value("n_rounds", n_rounds, Count)
    check_value("random_state", random_state, Natural)
    n_bytes = n_rounds * (100 + 32 * len(environment.means) + 8 * environment.n_features)
    require_memory(n_bytes, f"A run of {n_rounds:,} rounds", "Use fewer rounds or arms.")
    random = np.random.default_rng([random_state, run])
    return environment.rounds(n_rounds, random), int(random.integers(2**31))


def _play(
    prototype: Policy, seed: int, environment: Environment, rounds: Rounds
) -> Iterator[Choice]:
    if isinstance(prototype, CollaborativeBandit):
        raise ParameterError("CollaborativeBandit needs real visitors: use simulate_visits.")
    if isinstance(prototype, LinearPolicy) and rounds.contexts is None:
        raise ParameterError(
            f"{listed([prototype])} needs contexts. Give their length as n_features= / --features."
        )
    policy = prototype.clone(arms=len(environment.means), random_state=seed)
    waiting = deque[tuple[Choice, float]]()
    contexts = [None] * len(rounds.rewards) if rounds.contexts is None else rounds.contexts
    for number, context in enumerate(contexts):
        yield (choice := policy.choose(context))
        waiting.append((choice, rounds.rewards.item(number, choice.arm)))
        if len(waiting) > environment.delay:
            policy.learn(*waiting.popleft())


def _visit(policy: CollaborativeBandit, rated: dict[str, float], n_rounds: int) -> Floats:
    earned = np.empty(n_rounds)
    for number in range(n_rounds):
        choice = policy.choose(allow=rated)
        earned[number] = rated[str(choice.arm)]
        policy.update(choice, earned[number])
    policy.forget()
    return earned

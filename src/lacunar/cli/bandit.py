"""`lacunar bandit simulate` and `lacunar bandit evaluate`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Group, Parameter

from lacunar.cli.modelling import Flag, Repeated, RunOptions
from lacunar.cli.output import FIGURES, OutputOptions, check_figure
from lacunar.cli.reading import Data, FormatOptions
from lacunar.data.notes import changes
from lacunar.runtime.errors import ParameterError, counted, listed, suggestion, warn

if TYPE_CHECKING:
    import pandas as pd

    from lacunar.online.off_policy.bandit_log import BanditLog
    from lacunar.online.policies.policy import Policy

bandit = App(name="bandit", help="Race bandit policies, or judge one from the log of another.")

_POLICIES: dict[str, tuple[str, dict[str, str]]] = {
    "epsilon-greedy": ("EpsilonGreedy", {}),
    "ucb": ("UCB", {}),
    "kl-ucb": ("UCB", {"bound": "kl"}),
    "thompson": ("Thompson", {}),
    "gaussian-thompson": ("Thompson", {"likelihood": "gaussian"}),
    "exp3": ("Exp3", {}),
    "lin-ucb": ("LinUCB", {}),
    "lin-thompson": ("LinThompson", {}),
}


@bandit.command(sort_key=0)
def simulate(
    *,
    policy: Repeated = (),
    means: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    noise: float | None = None,
    features: int = 0,
    shuffle_every: int | None = None,
    delay: int = 0,
    rounds: int = 2000,
    runs: int = 50,
    seed: int = 0,
    curves: Flag = False,
    plot: Path | None = None,
    log: Path | None = None,
    running: RunOptions = RunOptions(),
    writing: OutputOptions = OutputOptions(),
) -> None:
    """Race policies on made-up visitors, and report their regret.

    Parameters
    ----------
    policy
        epsilon-greedy, ucb, kl-ucb, thompson, gaussian-thompson, exp3, lin-ucb or lin-thompson.
        Repeat it for more. By default, all that suit. --set applies to each that has the
        parameter.
    means
        Each arm's mean reward, such as 0.02,0.03,0.05. By default, five from 0.1 to 0.3.
    noise
        The spread of Gaussian rewards. By default, a reward is a click or not.
    features
        The length of a context that shifts the means.
    shuffle_every
        Deal the means to the arms again after this many rounds.
    delay
        A reward arrives after this many more choices.
    rounds
        The length of a run.
    runs
        How many runs. The band (low, high) holds 80% of them.
    seed
        The seed of the visitors and the policies.
    curves
        Write the regret along the way, and not only at the end.
    plot
        Also draw the curves: a .png, .svg or .pdf file. -o with such a name does the same.
    log
        Also write the first policy's first run, as `lacunar bandit evaluate` reads it.
    """
    from lacunar.online import simulation
    from lacunar.online.environments import USUAL_MEANS, Environment

    if writing.output is not None and writing.output.suffix.lower() in FIGURES:
        plot, writing = writing.output, OutputOptions(format=writing.format)
    writing.check()
    OutputOptions(output=log).check()
    check_figure(plot)
    environment = Environment(
        means=_parse_means(means) or USUAL_MEANS,
        noise=noise,
        n_features=features,
        shuffle_every=shuffle_every,
        delay=delay,
    )
    named = {name: policy_named(name) for name in policy} or simulation.usual_policies(environment)
    apply_settings(list(named.values()), running.parameters())
    settings = {**asdict(environment), "n_rounds": rounds, "random_state": seed}
    with running.working():
        result = simulation.simulate(named, n_runs=runs, **settings)
        if log is not None:
            first = next(iter(named.values()))
            OutputOptions(output=log).write(simulation.simulate_log(first, **settings))
    running.tell(
        f"Regret after {counted(rounds, 'round')} on {len(environment.means):,} arms: "
        f"the mean of {counted(runs, 'run')}, and the band that holds 80% of them."
    )
    if plot is not None:
        from lacunar.report.saving import save_figure

        save_figure(result.plot(), plot)
    running.tell(*[f"Wrote {path}." for path in (plot, log) if path is not None])
    writing.write(result.curves() if curves else result.summary())


@Parameter(name="*", group=Group("Reading the log", sort_key=9))
@dataclass(frozen=True, kw_only=True)
class LogOptions(FormatOptions):
    """Overrides for what the reader works out by itself.

    Parameters
    ----------
    arm_field
        The field with the chosen arm, by name or by position from 1.
    reward_field
        The field with the reward.
    probability_field
        The field with the probability that the chosen arm had.
    context_field
        A field that describes the round. Repeat it for more.
    visitor_field
        The field with each round's visitor, or "none".
    per_visitor
        How to merge the rewards of a visitor who kept their arm. By default, the max of clicks,
        and the sum of amounts.
    unrewarded
        Whether a round with no reward earned zero, or is one to skip. By default, a server's
        window decides.
    """

    arm_field: str | None = None
    reward_field: str | None = None
    probability_field: str | None = None
    context_field: Repeated = ()
    visitor_field: str | None = None
    per_visitor: Literal["max", "sum", "mean"] | None = None
    unrewarded: Literal["zero", "skip"] | None = None

    def read(self, source: str) -> "BanditLog":
        """Read a path, or "-"."""
        from lacunar.online.off_policy.bandit_log import read_log

        return read_log(source, **{k.removesuffix("_field"): v for k, v in asdict(self).items()})


@bandit.command(sort_key=1)
def evaluate(
    log: Data,
    /,
    *,
    policy: Repeated = (),
    arm: Repeated = (),
    control: str | None = None,
    target_arm_field: str | None = None,
    target_probability_field: str | None = None,
    seed: int = 0,
    running: RunOptions = RunOptions(),
    reading: LogOptions = LogOptions(),
    writing: OutputOptions = OutputOptions(),
) -> None:
    """Estimate what other policies would have earned, and how arms differ, from a log.

    By default it judges a uniform choice and, with up to six arms, always taking each, and the
    difference within each pair.

    Parameters
    ----------
    log
        A server's log, or a file with each round's arm, probability and reward.
    policy
        uniform; a saved policy; or a name as for `simulate`, which learns along the log. Repeat
        it for more.
    arm
        Judge always taking this arm. Repeat it for more, and for their differences.
    control
        Give each other arm's difference from this one.
    target_arm_field
        Judge the policy whose choice in each round is in this field.
    target_probability_field
        Judge the policy whose probability of the logged arm is in this field.
    seed
        The seed of replay, and of policies that learn.
    """
    import numpy as np
    import pandas as pd

    from lacunar.online.off_policy.differences import FEW_ARMS, compare_arms
    from lacunar.online.off_policy.estimators import evaluate_log, weighted_mean
    from lacunar.online.off_policy.targets import UnsupportedError

    writing.check(log, *policy)
    bandits = {name: policy_named(name) for name in policy if name != "uniform"}
    apply_settings(list(bandits.values()), running.parameters())
    asked: dict[str, dict[str, Any]] = {name: {"policy": bandits.get(name)} for name in policy}
    asked |= {f"always {label}": {"policy": {label: 1}} for label in arm}
    fields = {"target_arm": target_arm_field, "target_probability": target_probability_field}
    asked |= {f"field {name}": {role: name} for role, name in fields.items() if name is not None}

    with running.working():
        rounds = reading.read(log)
        size = f"{counted(len(rounds), 'round')} on {counted(len(rounds.labels), 'arm')}"
        running.tell(f"Read {size}.", *changes(rounds.notes))
        few = list(rounds.labels) if 1 < len(rounds.labels) <= FEW_ARMS and not asked else []
        if not asked:
            asked = {"uniform": {}} | {f"always {label}": {"policy": {label: 1}} for label in few}
        frames, refusals = {}, {}
        for name, target in asked.items():
            try:
                frames[name] = evaluate_log(rounds, **target, random_state=seed)
            except UnsupportedError as refusal:
                refusals[f"No estimate for {name}. "] = refusal
        compared = [label for label in dict.fromkeys(arm) if label in rounds.labels] or few
        if control is not None or len(compared) > 1:
            try:
                pairs = compare_arms(rounds, compared or None, control=control)
            except UnsupportedError as refusal:
                refusals[""] = refusal
            else:
                frames |= _difference_lines(pairs)
    reasons = [f"{start}{reason}" for start, reason in refusals.items()]
    if not frames:
        running.tell(f"The logged rounds earned {rounds.rewards.mean():.4g} on average.")
        raise UnsupportedError(reasons[0])
    for reason in reasons:
        warn(reason)
    own = weighted_mean(rounds, np.ones(len(rounds)))
    frames = {"logged": pd.DataFrame([{"estimator": "mean", **own._asdict()}]), **frames}
    result = pd.concat(frames, names=["policy"]).reset_index("policy")
    if result["estimate"].isna().any():
        running.tell("Replay is blank where it keeps too few rounds.")
    writing.write(result)


def _difference_lines(pairs: "pd.DataFrame") -> dict[str, "pd.DataFrame"]:
    """Return what `compare_arms` found as lines of the command's table, named as in "b - a"."""
    lines = pairs.rename(columns={"difference": "estimate"}).assign(estimator="difference")
    names = [f"{a} - {b}" for a, b in zip(lines.pop("arm"), lines.pop("against"), strict=True)]
    return {name: lines[k : k + 1] for k, name in enumerate(names)}


def policy_named(name: str) -> "Policy":
    """Return a new policy by its name on the command line, or a saved one by its path."""
    import lacunar
    from lacunar.estimator.persistence.model_file import is_model_file
    from lacunar.online.policies.policy import Policy

    known = {key.replace("-", ""): entry for key, entry in _POLICIES.items()}
    if entry := known.get(name.lower().replace("-", "").replace("_", "")):
        policy = getattr(lacunar, entry[0])(**entry[1])
    elif is_model_file(name):
        policy = lacunar.load(name)
    else:
        raise ParameterError(
            f"There is no policy {name!r}. Give a saved one, or choose from "
            f"{', '.join(_POLICIES)}.{suggestion(name, _POLICIES)}"
        )
    if not isinstance(policy, Policy):
        raise ParameterError(f"{name} holds a {type(policy).__name__}, not a bandit policy.")
    return policy


def apply_settings(policies: Sequence["Policy"], settings: dict[str, Any]) -> None:
    """Give each setting to the policies that have such a parameter."""
    known = {name for policy in policies for name in policy.get_params()}
    for name in settings.keys() - known:
        here = ", ".join(dict.fromkeys(type(policy).__name__ for policy in policies)) or "uniform"
        raise ParameterError(
            f"--set {name} applies to no policy here ({here}).{suggestion(name, known)}"
        )
    for policy in policies:
        own = policy.get_params()
        policy.set_params(**{name: value for name, value in settings.items() if name in own})


def _parse_means(words: tuple[str, ...]) -> list[float]:
    try:
        return [float(part) for word in words for part in word.replace(",", " ").split()]
    except ValueError:
        raise ParameterError(
            f"--means takes numbers such as 0.02,0.03,0.05, not {listed(words)}."
        ) from None

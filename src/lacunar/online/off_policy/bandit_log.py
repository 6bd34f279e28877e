"""Logged rounds of a bandit, from a file, a frame or a server's log."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats, Indices
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.notes import Place
from lacunar.estimator.items import as_list
from lacunar.estimator.persistence.registry import command_name
from lacunar.io.fields.dates import DateOrderError, to_times
from lacunar.io.fields.ids import Ids, field_ids, to_ids
from lacunar.io.fields.names import key_of
from lacunar.io.fields.numbers import to_numbers
from lacunar.io.fields.profile import Profile
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid, flags, is_list, is_text
from lacunar.io.layouts.totals import without_total_line
from lacunar.io.options import NO_FIELD, FieldName, Options, option
from lacunar.online.log.event_log import EventLog
from lacunar.online.log.log_file import is_event_log
from lacunar.online.off_policy.visitors import PerVisitor, keep_arms, merged, returns_of
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.linear import MOST_FEATURES
from lacunar.online.policies.policy import LARGEST_REWARD
from lacunar.runtime.errors import TableError, counted, listed
from lacunar.runtime.memory import require_memory
from lacunar.runtime.parameters import check_value

Unrewarded = Literal["zero", "skip"]

# Field names for each role, in groups by priority. Two matches in one group are ambiguous.
_NAMES = {
    "arm": (
        "arm armid action actionid chosenarm",
        "variant treatment choice decision",
        "itemid item",
    ),
    "reward": ("reward rewards", "click clicked conversion converted outcome response revenue"),
    "probability": (
        "probability propensity propensityscore pscore prob actionprob actionprobability",
        "p",
    ),
}
_TIME_NAMES = ("timestamp", "time", "datetime", "createdat", "date")
_VISITOR_NAMES = ("visitor", "visitorid", "user", "userid", "customer", "customerid")
# A judgement: skipping up to this share of rounds spares a question, and biases the mean little.
_FEW_UNREWARDED = 0.05
_AMONG_ITEMS = command_name(CollaborativeBandit.__name__)
_FEWEST_VISITORS = 10  # A judgement: fewer say too little of how visitors differ.


@dataclass(frozen=True, repr=False)
class BanditLog:
    """For each round in order: the arm's position in `labels`, its probability, its reward.

    Attributes
    ----------
    contexts
        A row of features for each round, which may be empty.
    grid
        All the fields of those rounds.
    visitors
        A number from 0 for each round's visitor, if any has several. The rounds in which one kept
        an arm are merged into the first.
    """

    labels: Labels
    arms: Indices
    probabilities: Floats
    rewards: Floats
    contexts: Floats
    grid: Grid
    options: Options
    visitors: Indices | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader decided and dropped."""
        return self.grid.notes

    def __len__(self) -> int:
        return len(self.arms)

    def __repr__(self) -> str:
        return f"<BanditLog of {counted(len(self), 'round')} on {counted(len(self.labels), 'arm')}>"


def read_log(
    source: Any,
    *,
    arm: FieldName | None = None,
    reward: FieldName | None = None,
    probability: FieldName | None = None,
    context: Sequence[FieldName] = (),
    visitor: FieldName | None = None,
    per_visitor: PerVisitor | None = None,
    unrewarded: Unrewarded | None = None,
    **options: Any,
) -> BanditLog:
    """Read logged rounds from a server's log, or from anything that `lacunar.read` takes.

    Parameters
    ----------
    source
        A path, a frame or any other table, with a line for each round.
    arm, reward, probability
        The fields, by name or by position from 1, where their names do not tell.
    context
        Fields that describe a round. Text becomes one feature for each value. By default, a
        field of lists named "context", as in a server's log.
    visitor
        The field with each round's visitor, where its name does not tell, or "none".
    per_visitor
        Where visitors kept their arms, each counts once, with the "max", "sum" or "mean" of their
        rewards. By default it is the max of rewards that are 0 or 1, and the sum of others.
    unrewarded
        Whether a round with no reward earned "zero", or is one to "skip". By default, a server's
        window decides. Of the rest, up to 5% are skipped, and more are refused.
    options
        Those of `lacunar.read` that concern the format, and `missing`.
    """
    check_value("unrewarded", unrewarded, Unrewarded | None)
    check_value("per_visitor", per_visitor, PerVisitor | None)
    is_served = options.get("query") is None and is_event_log(source)
    grid = _server_grid(source, unrewarded is None) if is_served else read_grid(source, **options)
    if not len(grid):
        raise TableError(f"{grid.source} holds no rounds.")
    chosen = Options.of(**options)
    given = {"arm": arm, "reward": reward, "probability": probability}
    roles = {role: _field_for(grid, role, name) for role, name in given.items()}
    if len(set(roles.values())) < len(roles):
        raise TableError("The arm, the reward and the probability must be three fields.")
    names = ", ".join(f"{grid.called(field)} as the {role}" for role, field in roles.items())
    grid = _oldest_first(_without_extra_lines(grid, roles).noting(f"Took {names}."), chosen)

    rewards = numbers_in(grid, roles["reward"], chosen)
    if (is_huge := np.abs(rewards) > LARGEST_REWARD).any():
        raise TableError(f"{grid.at(int(is_huge.argmax()), roles['reward'])} is beyond ±1e15.")
    grid, rewards = _settle_unrewarded(grid, rewards, roles["reward"], unrewarded)
    arms = labels_in(grid, roles["arm"])
    probabilities = probabilities_in(grid, roles["probability"], chosen)
    if (is_zero := probabilities < 1e-100).any():
        raise TableError(
            f"{grid.at(int(is_zero.argmax()), roles['probability'])} is 0, yet that arm was "
            "chosen. Log the probability before it is rounded."
        )
    described = [grid.find(name, "context") for name in as_list(context)] or [
        j for j, name in enumerate(grid.names) if name == "context" and is_list(grid.fields[j])
    ]
    if {roles["arm"], roles["reward"]}.intersection(described):
        raise TableError("The context comes before the arm and the reward, and cannot hold them.")
    features = [np.empty((len(grid), 0)), *(_features(grid, j, chosen) for j in described)]
    log = BanditLog(
        arms.labels, arms.codes, probabilities, rewards, np.hstack(features), grid, chosen
    )
    if (field := _visitor_field(grid, visitor, set(roles.values()))) is not None:
        return _with_visitors(log, field, per_visitor, is_served)
    if per_visitor:
        raise TableError(f"{option('per_visitor')} needs visitors. Name {option('visitor')}.")
    return log


def numbers_in(grid: Grid, field: int, options: Options) -> Floats:
    """Return a field as numbers, with NaN for none. 5% is 0.05."""
    cells, at = grid.fields[field], partial(grid.at, field=field)
    values = to_numbers(cells, at, options, decimal=grid.decimal, nulls_are_blank=True).values
    if is_text(cells):
        values = np.where(flags(pc.match_substring(cells, "%")), values / 100, values)
    return values


def probabilities_in(grid: Grid, field: int, options: Options) -> Floats:
    """Return a field of numbers from 0 to 1, with none missing."""
    values = numbers_in(grid, field, options)
    if not (is_valid := (values >= 0) & (values <= 1 + 1e-6)).all():
        line = int(is_valid.argmin())
        found = "has no number" if np.isnan(values[line]) else f"holds {values[line]:g}"
        raise TableError(
            f"{grid.at(line, field)} {found}, but each round needs a probability from 0 to 1."
        )
    return np.minimum(values, 1)


def labels_in(grid: Grid, field: int) -> Ids:
    """Return a field of arms, with none missing."""
    ids = field_ids(grid, field)
    if (is_missing := ids.codes == UNKNOWN).any():
        raise TableError(f"{grid.at(int(is_missing.argmax()), field)} names no arm.")
    return ids


def _field_for(grid: Grid, role: str, name: FieldName | None) -> int:
    if name is not None:
        return grid.find(name, role)
    keys = [key_of(name) for name in grid.names]
    for words in _NAMES[role]:
        found = [j for j, key in enumerate(keys) if key in words.split()]
        if len(found) == 1:
            return found[0]
        if found:
            raise TableError(
                f"In {grid.source}, the {role} could be any of "
                f"{listed([grid.names[j] for j in found])}. Choose with {option(role)}."
            )
    why = " No estimate is possible without it." if role == "probability" else ""
    raise TableError(
        f"{grid.source} has no field that is named as the {role} is.{why} Its fields are "
        f"{listed(grid.names, 10)}. Name one with {option(role)}."
    )


def _oldest_first(grid: Grid, options: Options) -> Grid:
    """Sort by a field of times, if each round has one. An export often has the newest first."""
    keys = [key_of(name) for name in grid.names]
    field = next((keys.index(key) for key in _TIME_NAMES if key in keys), None)
    if field is None or not Profile(grid.fields[field]).may_be_time:
        return grid
    try:
        times = to_times(grid.fields[field], grid.source, options.date_order)
    except DateOrderError:
        return grid
    if np.isnan(times).any() or (np.diff(times) >= 0).all():
        return grid
    lines = np.arange(len(grid))[:: -1 if (np.diff(times) <= 0).all() else 1]  # Ties too.
    order = lines[np.argsort(times[lines], kind="stable")]
    fields = [cells.take(order) for cells in grid.fields]
    return replace(grid, fields=fields, place=lambda line: grid.place(int(order[line]))).noting(
        f"Put the rounds in the order of {grid.called(field)}."
    )


def _visitor_field(grid: Grid, name: FieldName | None, taken: set[int]) -> int | None:
    if name is not None:
        return None if name == NO_FIELD else grid.find(name, "visitor")
    fields = {key_of(name): j for j, name in enumerate(grid.names) if j not in taken}
    return next((fields[key] for key in _VISITOR_NAMES if key in fields), None)


def _with_visitors(log: BanditLog, field: int, how: PerVisitor | None, is_kept: bool) -> BanditLog:
    """Merge the rounds in which a visitor kept an arm. A round with no visitor stands alone."""
    codes, called = field_ids(log.grid, field).codes, log.grid.called(field)
    codes = np.where(codes == UNKNOWN, -1 - np.arange(len(log)), codes)
    visitors = np.unique(codes, return_inverse=True)[1].astype(np.int32)
    if (n_visitors := int(visitors.max()) + 1) == len(log):
        return log
    returns = returns_of(visitors, log.arms)
    who = f"The {len(log):,} rounds are those of {counted(n_visitors, 'visitor')} ({called})"
    is_many = n_visitors >= _FEWEST_VISITORS
    if not (is_kept or how or keep_arms(returns, log.probabilities)):
        grid = log.grid.noting(f"{who}, who drew an arm each time. Intervals allow for that.")
        return replace(log, grid=grid, visitors=visitors) if is_many else log
    how = how or ("max" if np.isin(log.rewards, (0, 1)).all() else "sum")
    is_draw, rewards = merged(returns, log.rewards, how)
    note = (
        f"{who}, who kept their arms. Each counts as one round, with the {how} of their rewards "
        f"({option('per_visitor')})."
    )
    return replace(
        log,
        arms=log.arms[is_draw],
        probabilities=log.probabilities[is_draw],
        rewards=rewards,
        contexts=log.contexts[is_draw],
        grid=log.grid.keep(is_draw).noting(note),
        visitors=visitors[is_draw] if is_many else None,
    )


def _without_extra_lines(grid: Grid, roles: dict[str, int]) -> Grid:
    """Drop a line of totals, and the copies of the header that joining files leaves."""
    field = roles["probability"]
    if is_text(cells := grid.fields[field]):
        grid = grid.keep(~flags(pc.equal(cells, grid.names[field])) | (not grid.has_header))

    def is_no_round() -> bool:
        try:
            probabilities_in(replace(grid, fields=[f[-1:] for f in grid.fields]), field, Options())
        except TableError:
            return True
        return False

    return without_total_line(grid, grid.usable(()), is_no_round)


def _settle_unrewarded(
    grid: Grid, rewards: Floats, field: int, unrewarded: Unrewarded | None
) -> tuple[Grid, Floats]:
    is_known = ~np.isnan(rewards)
    if is_known.all():
        return grid, rewards
    how_many = counted(int((~is_known).sum()), "round")
    if unrewarded == "zero":
        return grid.noting(f"Took {how_many} with no reward as 0."), np.nan_to_num(rewards)
    if not is_known.any():
        raise TableError(f"No round in {grid.source} has a reward.")
    # Where only clicks are logged, skipping the rest would make every policy look perfect.
    is_doubtful = 1 - is_known.mean() > _FEW_UNREWARDED or not np.ptp(rewards[is_known])
    if unrewarded is None and is_doubtful:
        raise TableError(
            f"{grid.source} has {how_many} of {len(grid):,} with no reward, from "
            f"{grid.place(int(is_known.argmin()))}. If only successes are logged, pass "
            f"{option('unrewarded', 'zero')}. If the rewards are still to come, pass "
            f"{option('unrewarded', 'skip')}."
        )
    return grid.keep(is_known).noting(f"Skipped {how_many} with no reward."), rewards[is_known]


def _features(grid: Grid, field: int, options: Options) -> Floats:
    cells = grid.fields[field]
    if is_list(cells):
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        if (is_odd := lengths != lengths[0]).any():
            raise TableError(f"{grid.at(int(is_odd.argmax()), field)} differs in length.")
        flat = to_numbers(
            pc.list_flatten(cells),
            lambda k: grid.at(k // lengths[0], field),
            options,
            decimal=".",
            nulls_are_blank=True,
        )
        values = flat.values.reshape(len(grid), lengths[0])
    elif Profile(cells).is_numeric:
        values = numbers_in(grid, field, options)[:, None]
    else:
        codes, levels = to_ids(cells, partial(grid.at, field=field))
        if len(levels) > MOST_FEATURES // 10:
            raise TableError(
                f"In {grid.source}, {grid.called(field)} has {len(levels):,} values, and a field "
                f"of the context may have {MOST_FEATURES // 10}. Group them, or leave it out."
            )
        require_memory(24 * len(grid) * len(levels), "The contexts", "Use fewer fields.")
        values = (codes[:, None] == np.arange(len(levels))).astype(np.float64)
    if not (is_usable := (np.abs(values) <= LARGEST_REWARD).all(axis=1)).all():
        raise TableError(
            f"{grid.at(int(is_usable.argmin()), field)} is empty or beyond ±1e15, "
            "but a context needs all its numbers."
        )
    return values


def _server_grid(path: Any, by_window: bool) -> Grid:
    with EventLog(path) as log:
        now, windows, logged = time.time(), log.windows() if by_window else {}, list(log.rounds())
    # Choices among a catalogue's items are another problem than those among arms.
    rounds = [r for r in logged if r.choice.policy != _AMONG_ITEMS] or logged
    choices, rewards = [r.choice for r in rounds], np.array([r.reward for r in rounds], np.float64)
    waits = np.array([r.time + windows.get(r.choice.policy, math.inf) - now for r in rounds])
    is_over, is_silent = waits <= 0, np.isnan(rewards)
    fields = {
        "arm": pa.array([choice.arm for choice in choices], pa.large_string()),
        "probability": pa.array([choice.probability for choice in choices], pa.float64()),
        "reward": pa.array(np.where(is_silent & is_over, 0, rewards), from_pandas=True),
    }
    if any(visitors := [choice.visitor for choice in choices]):
        fields["visitor"] = pa.array(visitors, pa.large_string())
    contexts = [choice.given for choice in choices]
    lengths = {len(context) if isinstance(context, list) else 0 for context in contexts}
    if len(lengths) == 1 and 0 not in lengths:
        fields["context"] = pa.array(contexts, pa.list_(pa.float64()))
    grid = Grid(
        str(path),
        list(fields),
        [pa.chunked_array([field]) for field in fields.values()],
        lambda line: Place("choice", line + 1),
        is_typed=True,
    )
    if n_others := len(logged) - len(rounds):
        grid = grid.noting(f"Skipped {counted(n_others, 'round')} of the collaborative policy.")
    if len(rounds) and 0 < waits.min() < math.inf and is_silent.mean() > _FEW_UNREWARDED:
        raise TableError(
            f"In {path}, {counted(int(is_silent.sum()), 'round')} of {len(rounds):,} may still get "
            f"a reward. The first window closes in {counted(math.ceil(waits.min()), 'second')}. "
            f"Wait, or count them as 0 now with {option('unrewarded', 'zero')}."
        )
    if n_zeros := int((is_silent & is_over).sum()):
        grid = grid.noting(f"Took {counted(n_zeros, 'round')} with no reward in the window as 0.")
    # A click is known at once and a 0 only after the window, so open rounds bias the mean upward.
    if is_over.any() and (is_silent & ~is_over).any():
        how_many = counted(int((~is_over).sum()), "round")
        return grid.keep(is_over).noting(f"Skipped {how_many} that may still get a reward.")
    return grid

"""What a shop reads to check its model: a user's history, and how the model did when held out."""

from dataclasses import asdict

import numpy as np

from lacunar.data.clock import spelled
from lacunar.data.labels import UNKNOWN, spelling
from lacunar.estimator.persistence.registry import command_name
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import EventLog
from lacunar.runtime.errors import UnknownLabelError, listed
from lacunar.selection.auto.model import Auto
from lacunar.selection.auto.time_mix import TimeMix
from lacunar.server.replies import Json


def attribute_names(model: Recommender) -> list[str]:
    """Return the names of the items' attributes."""
    return [] if model.attributes_ is None else model.attributes_.names


def item_of(model: Recommender, column: int) -> Json:
    """Return an item's id, with any title and attributes."""
    names, attributes = model.finder.names(column), model.attributes_
    return names if attributes is None else names | {"attributes": attributes.of(names["item"])}


def users_of(model: Recommender, n: int, offset: int) -> Json:
    """Return a page of the users' ids."""
    rows = model.table_.rows
    return {"users": [rows[k] for k in range(len(rows))[offset : offset + n]], "total": len(rows)}


def history_of(model: Recommender, log: EventLog, user: str, n: int, offset: int) -> Json:
    """Return a page of a user's lines, the latest first, or with no times the largest."""
    table = model.table_
    if (rows := table.rows.find([user]))[0] == UNKNOWN:
        raise UnknownLabelError(f"The model has no user {listed([user])}.")
    own = table.cells.take(rows)
    lines = own.lines()
    times = np.full(len(lines.values), np.nan) if lines.times is None else lines.times
    order = np.lexsort((-lines.values, -times))[offset : offset + n]
    logged, history = log.kinds_of(user), []
    for column, value, time in zip(
        *(field[order].tolist() for field in (lines.columns, lines.values, times)), strict=True
    ):
        # A table keeps the weight of each line, and only the log keeps its kind.
        alike = [kind for kind, weight in table.event_weights.items() if np.isclose(weight, value)]
        kind = logged.get((str(spelling(table.columns[column])), time))
        line = {"value": float(f"{value:.7g}"), "time": time, "event": kind, "weighs_as": alike}
        history.append(item_of(model, column) | line)
    return {"user": table.rows[rows[0]], "items": own.size, "total": len(times), "history": history}


def description_of(model: Recommender) -> Json:
    """Return a model's summary, and the figures behind it."""
    mix = next((member for member in model.members if isinstance(member, TimeMix)), None)
    backtest = mix and mix.backtest_
    results = [asdict(result) for result in model.results_] if isinstance(model, Auto) else []
    if backtest and not results:
        results = [
            {"model": name, "metric": metric, "value": value, "share": float(name == "TimeMix")}
            for name, metric, value in backtest.figures()
        ]
    return {
        "model": command_name(type(model).__name__),
        "summary": model.summary(),
        "notes": list(model.table_.notes),
        "leaderboard": results,
        "backtest": mix
        and backtest
        and {
            "horizon": mix.horizon_,
            "period": spelled(mix.horizon_) if mix.horizon_ else None,
            "verdict": " ".join(backtest.verdict()),
            "users": backtest.n_users,
            "repeats": backtest.repeats,
            "loses_on_new": backtest.loses_on_new,
            "loses_on_repeats": backtest.loses_on_repeats,
        },
    }

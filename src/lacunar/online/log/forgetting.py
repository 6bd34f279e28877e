"""Deleting users from a log file, whether or not a server has it open."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from lacunar.data.labels import spelling
from lacunar.estimator.items import as_list, tidy_label
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import Erased, EventLog
from lacunar.online.log.log_replay import OverlapError, mark_of
from lacunar.runtime.files import PathLike


def forget_in_log(log: PathLike, users: Any, model: Recommender | None = None) -> Erased:
    """Erase users from a log. Servers drop them before the next answer, and fits leave them out.

    Parameters
    ----------
    log
        The path of the log, which is brought to today's format.
    users
        One id or several. The log need not hold them.
    model
        A model that is about to forget them too, and so will not be known by its data any more.
        Its `last_event_` is set to say how much of the log it includes.
    """
    names = {str(spelling(tidy_label(user, "user"))) for user in as_list(users)}
    with _for_writing(log) as opened:
        if model is not None:
            with suppress(OverlapError):  # A server will ask, as it would have.
                model.last_event_ = opened.marked(model.last_event_, mark_of(model, opened))
        return forget_everywhere(opened, names)


def forget_everywhere(log: EventLog, users: Collection[str]) -> Erased:
    """Erase users from an open log, and from the copies that were rescued from it."""
    erased = log.forget(users)
    for path in log.rescued_copies():
        with _for_writing(path) as copy:
            copy.forget(users)
    return erased


def _for_writing(path: PathLike) -> EventLog:
    with EventLog(path) as log:
        kind = log.kind
    return EventLog(path, kind)

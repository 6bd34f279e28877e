"""One model file, loaded and ready to answer."""

import math
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from lacunar.data.clock import DAY, Clock, just_now, to_time
from lacunar.data.labels import UNKNOWN, spelling
from lacunar.data.table import Table
from lacunar.estimator.persistence.model_file import load
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import EventLog
from lacunar.online.log.log_replay import LiveModel
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed
from lacunar.server.list_cache import ListCache
from lacunar.server.messages import LARGEST_VALUE
from lacunar.server.replies import Json, records
from lacunar.server.search import TitleSearch


def load_recommender(path: Path, titles: Any) -> Recommender:
    """Open a model file, or say why it cannot be served."""
    model = load(path)
    if not isinstance(model, Recommender):
        raise ParameterError(f"{path} holds a {type(model).__name__}, not a recommender.")
    return model if titles is None else model.set_titles(titles)


class LoadedModel:
    """A model with the log's events folded in, and its answers as plain values.

    Attributes
    ----------
    lowest, highest
        The ends of the scale that the model was fitted to.
    """

    def __init__(self, model: Recommender, log: EventLog, written: float = math.inf) -> None:
        self.lowest, self.highest = model.table_.scale.lowest, model.table_.scale.highest
        self.plausible = _plausible_values(model.table_)
        self.live, self.model = LiveModel(model, log, written), model
        self._search = TitleSearch(model.table_, model.popularity_)
        self._warm_up()
        self._ready = ListCache(model)
        self._ready.fill()
        self.loaded_at = time.time()

    def catch_up(self, log: EventLog) -> None:
        """Fold in the events that came since."""
        self.live.catch_up(log, self._ready.drop)

    def recommend(
        self,
        user: str | None,
        n: int,
        *,
        history: Any = None,
        allow: list[str] | None = None,
        deny: list[str] | None = None,
        keep_seen: bool = False,
        only_seen: bool = False,
    ) -> Json | bytes:
        """Return one list, which may be encoded already."""
        is_plain = not (keep_seen or only_seen) and (history, allow, deny) == (None,) * 3
        if user is not None and is_plain:
            return self._ready.get(user, n)
        for items, name in (allow, "allow"), (deny, "deny"):
            self.model.finder.checked_list(items or [], name)
        unknown: list[str] = []
        history, allow, deny = (self._known(items, unknown) for items in (history, allow, deny))
        best = self.model.list_for(
            user,
            n,
            history=history,
            allow=allow,
            deny=deny,
            keep_seen=keep_seen,
            only_seen=only_seen,
        )
        return {"items": best, "unknown": unknown}

    def predict(self, users: list[str], items: list[str]) -> list[Json]:
        """Score pairs, and say of each whether the model knows both sides."""
        model = self.model
        known = (model.table_.rows.find(users) != UNKNOWN) & (model.finder.find(items) != UNKNOWN)
        pairs = zip(model.predict(users, items).tolist(), known.tolist(), strict=True)
        return [{"prediction": score, "known": is_known} for score, is_known in pairs]

    def similar(self, item: str, n: int) -> Json:
        """Return the items most like one."""
        return {"items": records(self.model.similar(item, n).drop(columns="reference"))}

    def explain(self, user: str | None, item: str, history: Any = None) -> Json:
        """Split one score into its reasons."""
        unknown: list[str] = []
        reasons = self.model.explain(user, item, history=self._known(history, unknown))
        score = float(reasons["contribution"].sum())
        return {"score": score, "reasons": records(reasons), "unknown": unknown}

    def search(self, query: str, n: int, offset: int) -> Json:
        """Return a page of the items that match `query`, and how many there are."""
        found = self._search.find(query)
        page = found[offset : offset + n].tolist()
        return {"items": list(map(self.model.finder.names, page)), "total": len(found)}

    def label_of(self, item: str) -> str:
        """Return the label of the item with this label or title. A new one stays as it is."""
        try:
            column = int(self.model.finder.find([item])[0])
        except UnknownLabelError as ambiguous:
            raise ParameterError(str(ambiguous)) from None
        return item if column == UNKNOWN else str(spelling(self.model.table_.columns[column]))

    def next_time(self, user: str) -> float:
        """Return the present, or a moment after the user's history if that reaches further."""
        table = self.model.table_
        rows = table.rows.find([user])
        is_timed = table.cells.has_times and rows[0] != UNKNOWN
        return just_now(table.cells.take(rows) if is_timed else None)

    def checked_time(self, given: str | float) -> float:
        """Return an event's time. A day's grace allows for a missing zone, or a fast clock."""
        when = to_time("time", given)
        if when > time.time() + DAY and when > self._end_of_table + DAY:
            raise ParameterError(
                f"time is {listed([given])}, more than a day ahead of the server's clock and of "
                "the model's data. Correct it, or leave it out to mean now."
            )
        return when

    @cached_property
    def _end_of_table(self) -> float:
        clock = Clock.of(self.model.table_.cells)
        return -math.inf if clock is None else clock.now

    def title_of(self, label: str) -> Json:
        """Return `{"title": ...}` for an item of a model with titles, and otherwise nothing."""
        table = self.model.table_
        column = int(table.columns.find([label])[0])
        if table.titles is None or column == UNKNOWN:
            return {}
        return {"title": self.model.finder.names(column)["title"]}

    def _known(self, items: Any, unknown: list[str]) -> Any:
        """Move unknown items to `unknown`. The model would warn, and search for a spelling."""
        if not items:
            return items
        names = list(items)
        is_known = (self.model.finder.find(names) != UNKNOWN).tolist()
        unknown += [name for name, known in zip(names, is_known, strict=True) if not known]
        kept = [name for name, known in zip(names, is_known, strict=True) if known]
        return {name: items[name] for name in kept} if isinstance(items, dict) else kept

    def _warm_up(self) -> None:
        """Compile and fill caches now, so that no request waits for either."""
        table = self.model.table_
        user, item = table.rows[0], table.columns[int(self.model.popularity_.argmax())]
        for history in [item], []:
            self.recommend(None, 1, history=history)
        self.model.list_for(user, 1)
        self.predict([user], [item])
        self.similar(item, 1)
        self.explain(None, item, [item])


def _plausible_values(table: Table) -> tuple[float, float]:
    """Return the range of values that an event may have.

    One rating of 50 among stars would shift, at the next fit, what counts as a liking. So a short
    scale is fixed, and another may grow by its width each way. That is a judgement, which
    `value_range` overrides.
    """
    scale = table.scale
    if table.kind == "counts":
        return -LARGEST_VALUE, LARGEST_VALUE
    if scale.is_short:
        return min(scale.lowest, 1), scale.highest
    width = scale.highest - scale.lowest
    return scale.lowest - width, scale.highest + width

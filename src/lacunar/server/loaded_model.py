"""One model file, loaded and ready to answer."""

import copy
import math
import time
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lacunar.data.clock import DAY, Clock, just_now, to_time
from lacunar.data.labels import UNKNOWN, spelling
from lacunar.data.table import Table
from lacunar.estimator.events import twin_of
from lacunar.estimator.persistence.model_file import load
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.rules.record import Rules
from lacunar.online.log.event_log import EventLog
from lacunar.online.log.log_replay import LiveModel
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed
from lacunar.runtime.threads import spans
from lacunar.server.inspection import item_of
from lacunar.server.list_batches import ListBatches
from lacunar.server.list_cache import ListCache
from lacunar.server.messages import LARGEST_VALUE
from lacunar.server.pacing import paced
from lacunar.server.replies import Json, records
from lacunar.server.search import TitleSearch

_ITEMS_AT_ONCE = 900  # About a millisecond of look-ups.


class Assortment(NamedTuple):
    """What a server adds to each model that it loads. `create_app` describes the fields."""

    titles: Any = None
    items: Any = None
    rules: Rules = Rules()


def load_recommender(path: Path, assortment: Assortment) -> Recommender:
    """Open a model file, or say why it cannot be served."""
    model = load(path)
    if not isinstance(model, Recommender):
        raise ParameterError(f"{path} holds a {type(model).__name__}, not a recommender.")
    if assortment.titles is not None:
        model.set_titles(assortment.titles)
    return model if assortment.items is None else model.set_items(assortment.items)


class LoadedModel:
    """A model with the log's events folded in, and its answers as plain values.

    Attributes
    ----------
    lowest, highest
        The ends of the scale that the model was fitted to.
    written, loaded_at
        When its file was written, and read.
    """

    def __init__(
        self, model: Recommender, log: EventLog, written: float = math.inf, rules: Rules = Rules()
    ) -> None:
        self.lowest, self.highest = model.table_.scale.lowest, model.table_.scale.highest
        self.plausible, self.written = _plausible_values(model.table_), written
        # Changes in the log may bring a rule's attribute, or sell out all that the file had.
        was_fault = _fault_of(rules, model)
        self.live, self.model = LiveModel(model, log, written), model
        if was_fault and (fault := _fault_of(rules, model)):
            raise fault
        self._rules, self._barred = rules.lenient(), (object(), frozenset[str]())
        names = [*(c.attribute for c in rules.conditions), *(name for name, _ in rules.limits)]
        self._n_valued = {name: model.terms(show=name).shown[0].count() for name in names}
        self._search = TitleSearch(model.table_, model.popularity_)
        twin_of(model).record(model.table_.rows[0], "\0")  # Compiles what an event needs.
        self._start_answering()
        self._ready.fill()
        self.loaded_at = time.time()

    def check_replaces(self, served: "LoadedModel") -> None:
        """Refuse to take over without the attributes that the standing rules go by.

        A few logged changes would meet the rules, and be all that is listed. Half is a judgement.
        """
        n_items = self.model.table_.shape[1]
        for name, count in self._n_valued.items():
            if 2 * count < min(before := served._n_valued[name], n_items):
                raise ParameterError(
                    f"Of its {n_items:,} items, {count:,} have {listed([name])}, against "
                    f"{before:,} in the served one. Fit it with the product file, as --items."
                )

    def catch_up(self, log: EventLog) -> None:
        """Take in all that came since."""
        self.live.catch_up(log, self._ready.drop)

    def notice(self, log: EventLog) -> None:
        """Take in items' attributes, and see what else there is."""
        self.live.notice(log, self._ready.drop)

    def quick_step(self, log: EventLog) -> bool:
        """Take in the next few events, or return False if what comes next is slow."""
        return self.live.step(log, self._ready.drop, quick=True)

    def caught_up_twin(self, log: EventLog) -> Self:
        """Return a copy that has all that is known so far. This one can answer meanwhile."""
        twin = copy.copy(self)
        twin.live = self.live.twin()
        twin.model = twin.live.model
        twin.live.step_to(twin.live.known, log)
        twin._start_answering()
        return twin

    def _start_answering(self) -> None:
        self._ready = ListCache(self.model, self._rules)
        self._batches = ListBatches(self.model, rules=self._rules)
        self.warm_up()

    def knows(self, items: Collection[str]) -> bool:
        """Say whether the model has all of some items. Of many, it does not trouble to look."""
        return len(items) <= _ITEMS_AT_ONCE and bool(
            (self.model.finder.find(list(items)) != UNKNOWN).all()
        )

    def stored_list(self, user: str, n: int) -> bytes:
        """Return a user's list under the standing rules alone, encoded."""
        return self._ready.get(user, n)

    async def recommend(self, user: str | None, n: int, **options: Any) -> Json:
        """Work out one list. The options are those of `list_for`."""
        unknown: list[str] = []
        options["history"] = self._known(options.get("history"), unknown)
        options |= await self._known_lists(options, unknown)
        if user is None or options["history"] is not None or options.keys() & {"allow", "deny"}:
            best = self.model.list_for(user, n, rules=self._rules, **options)
        else:
            del options["history"]
            best = await self._batches.list_for(user, n=n, **options)
        return {"items": best, "unknown": unknown}

    def barred(self) -> frozenset[str]:
        """Return the ids of the items that the standing rules leave out."""
        model = self.model
        if self._rules and self._barred[0] is not model.epoch:
            columns = np.flatnonzero(~model.terms(rules=self._rules).allowed)
            labels = map(spelling, model.table_.columns.take(columns))
            self._barred = model.epoch, frozenset(map(str, labels))
        return self._barred[1]

    def predict(self, users: list[str], items: list[str]) -> list[Json]:
        """Score pairs, and say of each whether the model knows both sides."""
        model = self.model
        known = (model.table_.rows.find(users) != UNKNOWN) & (model.finder.find(items) != UNKNOWN)
        pairs = zip(model.predict(users, items).tolist(), known.tolist(), strict=True)
        return [{"prediction": score, "known": is_known} for score, is_known in pairs]

    async def similar(self, item: str, n: int, show: Any = None, **options: Any) -> Json:
        """Return the items most like one. The options are those of `Recommender.similar`."""
        model, unknown = self.model, list[str]()
        options |= await self._known_lists(options, unknown)
        shown = model.terms(show=show).shown
        best = records(
            model.similar(item, n, rules=self._rules, **options).drop(columns="reference")
        )
        for line in best if shown else ():
            column = int(model.table_.columns.find([line["item"]])[0])
            line["attributes"] = {attribute.name: attribute.value_of(column) for attribute in shown}
        return {"items": best, "unknown": unknown}

    def explain(self, user: str | None, item: str, history: Any = None) -> Json:
        """Split one score into its reasons."""
        unknown: list[str] = []
        reasons = self.model.explain(user, item, history=self._known(history, unknown))
        score = float(reasons["contribution"].sum())
        return {"score": score, "reasons": records(reasons), "unknown": unknown}

    def search(self, query: str, n: int, offset: int) -> Json:
        """Return a page of the items that match `query`, and how many there are."""
        self._search = self._search.following(self.model.table_)
        found = self._search.find(query)
        page = found[offset : offset + n].tolist()
        return {"items": [item_of(self.model, k) for k in page], "total": len(found)}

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

    async def _known_lists(self, options: dict[str, Any], unknown: list[str]) -> dict[str, Any]:
        """Return `allow` and `deny`, which may be long, with each known item once."""
        lists = {name: list[str]() for name in ("allow", "deny") if options.get(name)}
        for name, kept in lists.items():
            items = list(dict.fromkeys(options[name]))
            async for span in paced(spans(len(items), _ITEMS_AT_ONCE)):
                kept += self._known(self.model.finder.checked_list(items[span], name), unknown)
        return lists

    def _known(self, items: Any, unknown: list[str]) -> Any:
        """Move unknown items to `unknown`. The model would warn, and search for a spelling."""
        if not items:
            return items
        names = list(items)
        is_known = (self.model.finder.find(names) != UNKNOWN).tolist()
        unknown += [name for name, known in zip(names, is_known, strict=True) if not known]
        kept = [name for name, known in zip(names, is_known, strict=True) if known]
        return type(items)({k: items[k] for k in kept}) if isinstance(items, dict) else kept

    def warm_up(self) -> None:
        """Compile and fill caches now, so that no request waits for either."""
        table = self.model.table_
        user, item = table.rows[0], table.columns[int(self.model.popularity_.argmax())]
        for history in [item], []:
            self.model.list_for(None, 1, history=history, rules=self._rules)
        self.model.list_for(user, 1, rules=self._rules)
        if attributes := self.model.attributes_:  # A request may then ask for `max_per`.
            self.model.list_for(user, 1, max_per=dict.fromkeys(attributes.names[:1], 1))
        self.predict([user], [item])
        self.model.similar(item, 1, rules=self._rules)
        self.explain(None, item, [item])


def _fault_of(rules: Rules, model: Recommender) -> ParameterError | None:
    """Return what is wrong with the standing rules' attributes and values."""
    try:
        model.check_rules(replace(rules, denied=frozenset()))
    except ParameterError as fault:
        return fault
    return None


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

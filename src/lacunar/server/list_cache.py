"""Users' plain lists, kept encoded until an event could change them."""

import time
from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from lacunar.data.labels import spelling
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.rules.record import Rules
from lacunar.runtime.threads import spans
from lacunar.server.replies import Json, encoded

USUAL_LENGTH, MOST_BYTES, SECONDS_AHEAD = 10, 64 << 20, 8.0

_USERS_AT_ONCE, _BYTES_PER_ENTRY = 256, 250


class ListCache:
    """A least-recently-used cache of encoded lists, of up to `MOST_BYTES`.

    A stored list is never stale. An event drops its user's, and all of them if it changed
    what the model knows of items. The standing `rules` hold for every list.
    """

    def __init__(self, model: Recommender, rules: Rules | None = None) -> None:
        self._model, self._rules, self._basis = model, rules, _basis(model)
        self._lists: OrderedDict[str, tuple[int, bytes]] = OrderedDict()
        self._n_bytes = 0

    def get(self, user: str, n: int) -> bytes:
        """Return the reply for a user's best `n` items."""
        length, reply = self._lists.get(user, (0, b""))
        if length == n:
            self._lists.move_to_end(user)
            return reply
        return self._keep(user, n, self._model.list_for(user, n, rules=self._rules))

    def drop(self, users: Iterable[str]) -> None:
        """Take note that the model has had events of these users."""
        if (basis := _basis(self._model)) != self._basis:
            self._basis, self._lists, self._n_bytes = basis, OrderedDict(), 0
        for user in users:
            self._discard(user)

    def fill(self) -> None:
        """Work out lists ahead, in batches: the most active users first, for a few seconds."""
        table, deadline = self._model.table_, time.monotonic() + SECONDS_AHEAD
        order = np.argsort(-table.cells.counts, kind="stable")
        for span in spans(len(order), _USERS_AT_ONCE):
            if time.monotonic() > deadline or self._n_bytes > MOST_BYTES / 2:
                break
            users = table.rows.objects_at(order[span])
            lists = self._model.lists_for(users, USUAL_LENGTH, rules=self._rules)
            for user, items in zip(users, lists, strict=True):
                self._keep(str(spelling(user)), USUAL_LENGTH, items)

    def _keep(self, user: str, n: int, items: list[Json]) -> bytes:
        self._discard(user)
        self._lists[user] = n, (reply := encoded({"items": items, "unknown": []}))
        self._n_bytes += _size(user, reply)
        while self._n_bytes > MOST_BYTES:
            self._discard(next(iter(self._lists)))
        return reply

    def _discard(self, user: str) -> None:
        if user in self._lists:
            self._n_bytes -= _size(user, self._lists.pop(user)[1])


def _basis(model: Recommender) -> tuple[object, ...]:
    """Return what all lists depend on. Predictions are clipped to the scale, which can widen."""
    scale = model.table_.scale
    return model.epoch, *((scale.lowest, scale.highest) if model.predicts_ratings else ())


def _size(user: str, reply: bytes) -> int:
    return _BYTES_PER_ENTRY + 4 * len(user) + len(reply)

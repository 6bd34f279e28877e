"""Lists that are asked for together, worked out together: most of one list's cost is fixed."""

import asyncio
from typing import Any

from lacunar.estimator.recommender import Recommender
from lacunar.server.replies import Json

_MOST_USERS = 32  # Other requests wait for a whole batch.
_TURNS = 3  # A request that has arrived takes up to so many turns of the loop to get here.

Waiting = list[tuple[str, asyncio.Future[list[Json]]]]


class ListBatches:
    """Joins the requests with the same options that have arrived by now.

    No timer waits for a batch to fill, so a lone request loses only microseconds.
    """

    def __init__(self, model: Recommender, **standing: Any) -> None:
        self._model, self._standing = model, standing
        self._open: dict[str, Waiting] = {}

    async def list_for(self, user: str, **options: Any) -> list[Json]:
        """Return what the model's `list_for` would."""
        loop, key = asyncio.get_running_loop(), repr(options)
        if key not in self._open or len(self._open[key]) == _MOST_USERS:
            self._open[key] = []
            loop.call_soon(self._answer, key, self._open[key], options, _TURNS)
        self._open[key].append((user, reply := loop.create_future()))
        items: list[Json] = await reply
        return items

    def _answer(self, key: str, batch: Waiting, options: dict[str, Any], turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._answer, key, batch, options, turns - 1)
            return
        if self._open.get(key) is batch:  # A full one has made way for the next already.
            del self._open[key]
        batch = [(user, reply) for user, reply in batch if not reply.cancelled()]
        try:
            lists = self._model.lists_for([user for user, _ in batch], **self._standing, **options)
        except Exception as error:
            for _, reply in batch:
                reply.set_exception(error)
        else:
            for (_, reply), items in zip(batch, lists, strict=True):
                reply.set_result(items)

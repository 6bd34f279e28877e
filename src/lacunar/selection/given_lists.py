"""Lists that were made elsewhere, to be judged beside the models'."""

from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.data.labels import UNKNOWN
from lacunar.estimator import held_out
from lacunar.estimator.items import ItemFinder
from lacunar.io.fields.names import key_of
from lacunar.io.formats.sources import read_grid
from lacunar.io.pairs import read_pairs
from lacunar.runtime.errors import TableError, listed
from lacunar.validation.folds import Fold
from lacunar.validation.metrics import Hits


def are_lists(source: Any) -> bool:
    """Say whether `source` is a frame or a path, and not a model or a model's name."""
    return isinstance(source, PathLike | dict) or hasattr(source, "__arrow_c_stream__")


class GivenLists:
    """Lines of a user, a rank and an item. With no rank, a user's lines are in order."""

    def __init__(self, name: str, source: Any) -> None:
        self._name, (self._users, self._items) = name, read_pairs(source)
        grid = read_grid(source)
        ranks = [grid.fields[j] for j, field in enumerate(grid.names) if key_of(field) == "rank"]
        try:
            self._ranks = ranks[0].cast(pa.float64()).to_numpy() if ranks else np.zeros(len(grid))
        except pa.ArrowException as error:
            raise TableError(
                f"The ranks of the lists {name!r} must be numbers: {error}."
            ) from error

    def judge(self, fold: Fold, n: int, *, keep_seen: bool) -> held_out.Lists:
        """Return the lists of the fold's users. A missing list or an unknown item is a miss."""
        users, items = fold.labels or (fold.train.rows, fold.train.columns)
        rows, _, relevant = held_out.relevant_in(fold.judged, fold.train, keep_seen=keep_seen)
        owners, columns = users.take(rows).find(self._users), items.find(self._items)
        by_title = ItemFinder(fold.train.columns, fold.train.titles).find(self._items)
        columns = np.where(columns == UNKNOWN, by_title, columns)
        if len(rows) and ((owners == UNKNOWN).all() or (columns == UNKNOWN).all()):
            raise TableError(
                f"The lists {self._name!r} name none of the tested users, or none of the items, "
                f"such as {listed(users.take(rows), 2)} and {listed(items, 2)}. Check their ids."
            )
        order = np.lexsort((self._ranks, owners))
        owners, columns = owners[order], columns[order]
        places = np.arange(len(order)) - np.searchsorted(owners, owners)
        is_first = np.zeros(len(order), np.bool_)  # An item that is listed twice is found once.
        is_first[np.unique(owners.astype(np.int64) << 32 | columns + 1, return_index=True)[1]] = (
            True
        )
        kept, top = is_first & (owners != UNKNOWN) & (places < n), Top.empty(len(rows), n)
        top.indices[owners[kept], places[kept]] = np.where(columns == UNKNOWN, EMPTY, columns)[kept]
        return held_out.Lists(rows, relevant, top, Hits(top.indices, relevant, n))

"""Rules that name users: the items that each must not be offered, and who may be in an audience."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Flags
from lacunar.compute.sparse.assemble import from_lines
from lacunar.compute.sparse.cells import Cells
from lacunar.compute.sparse.times import Lines
from lacunar.data.labels import UNKNOWN, Labels, label_array
from lacunar.estimator.items import ItemFinder, flat_list
from lacunar.runtime.errors import ParameterError, TableError, counted, listed, warn


class Exclusions(NamedTuple):
    """A row of items for each of some users, and an empty one after them.

    The users go by label, since a stranger's fallback list must keep the rule too.
    """

    users: Labels
    cells: Cells

    @classmethod
    def read(cls, pairs: Any, finder: ItemFinder, n_items: int, *known: Labels) -> "Exclusions":
        """Read a frame or file of users and items, or `{user: items}`. Some must be `known`."""
        users, items = _encoded_pairs(pairs)
        distinct = users.dictionary.dictionary_encode()  # Tidying may have made two labels one.
        names, labels = items.dictionary.to_pylist(), Labels(distinct.dictionary)
        found = finder.find(names)
        rows = distinct.indices.take(users.indices).fill_null(UNKNOWN).to_numpy()
        columns = np.append(found, UNKNOWN)[items.indices.fill_null(UNKNOWN).to_numpy()]
        is_anyone = any(label in side for side in known for label in labels)
        if len(rows) and not (is_anyone and (found != UNKNOWN).any()):
            raise ParameterError(
                f"deny pairs the users {listed(labels, 3)} with the items {listed(names, 3)}, and "
                f"the model knows none of those {'items' if is_anyone else 'users'}. Name its "
                'fields "user" and "item". For items that nobody may get, give a plain list.'
            )
        finder.find_known([names[k] for k in np.flatnonzero(found == UNKNOWN) if names[k]], "deny")
        kept = (rows != UNKNOWN) & (columns != UNKNOWN)
        lines = Lines(rows[kept], columns[kept].astype(np.int32), np.ones(kept.sum(), np.float32))
        return cls(labels, from_lines(lines, (len(labels) + 1, n_items), add=False))

    def of(self, users: Any) -> Cells:
        """Return a row for each of some users."""
        rows = self.users.find(users)
        return self.cells.take(np.where(rows == UNKNOWN, np.int32(len(self.users)), rows))


def are_pairs(deny: Any, known: Any) -> bool:
    """Tell pairs from a list. Text names a file only if `known.find` does not have it."""
    if isinstance(deny, str):
        return bool(known.find([deny])[0] == UNKNOWN) and os.path.exists(deny)  # noqa: PTH110
    if isinstance(deny, list) and deny and all(type(x) is tuple and len(x) == 2 for x in deny):
        return True
    n_fields = len(deny.columns) if hasattr(deny, "columns") else 0
    return isinstance(deny, Mapping | os.PathLike) or n_fields > 1


def allowed_users(users: Labels, allow: Any, deny: Any) -> Flags:
    """Flag the users who are in `allow`, if that is given, and not in `deny`."""
    allowed = np.full(len(users), allow is None)
    for given, name in (allow, "allow"), (deny, "deny"):
        if given is None:
            continue
        rows = users.find(labels := Labels(label_array(flat_list(given, name))))
        if len(rows) and (rows == UNKNOWN).all():
            raise ParameterError(
                f"{name} has {listed(labels, 3)}, and the model knows none of them. Its users are "
                f"{listed(users, 3)}. Give each id by itself: in a file, one a line."
            )
        if len(unknown := labels.take(np.flatnonzero(rows == UNKNOWN))):
            warn(f"Skipped {counted(len(unknown), 'unknown user')} in {name}: {listed(unknown)}.")
        allowed[rows[rows != UNKNOWN]] = name == "allow"
    return allowed


def _encoded_pairs(pairs: Any) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
    from lacunar.io.pairs import read_pairs

    if isinstance(pairs, Mapping) and set(pairs) != {"user", "item"}:
        pairs = [(user, item) for user, own in pairs.items() for item in flat_list(own, "deny")]
    if isinstance(pairs, list):
        users, items = (label_array([pair[k] for pair in pairs]) for k in range(2))
        return users.dictionary_encode(), items.dictionary_encode()
    try:
        return read_pairs(pairs)
    except TableError as error:
        raise ParameterError(f"deny needs a user and an item on each line. {error}") from error

"""From positions and scores to the labelled frames that users get."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.ranking.heap import EMPTY, Top
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels
from lacunar.data.labels import to_frame as to_frame
from lacunar.data.occasions import Occasions
from lacunar.data.table import Kind, Table
from lacunar.runtime.docstrings import documented

if TYPE_CHECKING:
    import pandas as pd

    from lacunar.estimator.rules.matching import Attribute

TIE_BREAK = 1e-12
"""Times an item's popularity, it orders the items that a model has nothing to say about."""


class Entries(NamedTuple):
    """The taken places of a `Top`, list after list."""

    owners: Offsets
    ranks: Offsets
    indices: Indices
    scores: Floats

    @classmethod
    def of(cls, top: Top) -> "Entries":
        """Leave out the padding of short lists."""
        taken = top.indices != EMPTY
        owners, places = np.nonzero(taken)
        return cls(owners, places + 1, top.indices[taken], top.scores[taken].astype(np.float64))


def item_fields(table: Table, columns: Indices) -> dict[str, pa.Array]:
    """Return the fields that name items: their labels, and their titles if there are any."""
    fields = {"item": table.columns.array.take(columns)}
    if table.titles is not None:
        fields["title"] = table.titles.take(columns)
    return fields


def plain_lists(
    entries: Entries,
    numbers: dict[str, Floats],
    served: Flags,
    names: Callable[[int], dict[str, Any]],
    shown: Sequence["Attribute"],
) -> list[list[dict[str, Any]]]:
    """Return each user's entries as dicts, with the items' `names` and some `numbers` for each."""
    owners, ranks, columns = (side.tolist() for side in entries[:3])
    lines = [{"rank": rank, **names(column)} for rank, column in zip(ranks, columns, strict=True)]
    for name, values in numbers.items():
        for line, value in zip(lines, values.tolist(), strict=True):
            line[name] = value
    sources = ["model" if is_served else "fallback" for is_served in served.tolist()]
    lists: list[list[dict[str, Any]]] = [[] for _ in sources]
    for line, owner, column in zip(lines, owners, columns, strict=True):
        line["source"] = sources[owner]
        if shown:
            line["attributes"] = {attribute.name: attribute.value_of(column) for attribute in shown}
        lists[owner].append(line)
    return lists


TermKind = Literal["repeat", "popularity", "trend", "baseline", "factor", "returned", "other"]


class Term(str):
    """The name of a term of a score, with a `kind` for code to look at."""

    kind: TermKind

    def __new__(cls, name: str, kind: TermKind = "other") -> Self:
        term = super().__new__(cls, name)
        term.kind = kind
        return term


POPULARITY = Term("popularity", "popularity")
MEAN, USER_EFFECT, ITEM_EFFECT = (
    Term(name, "baseline") for name in ("mean", "user effect", "item effect")
)


@documented
@dataclass(frozen=True)
class Reasons:
    """The terms of one score, as a model's `_explain` returns them.

    Parameters
    ----------
    named
        Terms by their names, such as "popularity".
    positions, contributions
        The items that have a term each, and those terms.
    of_users
        The positions are of users, and not of items.
    wording
        Words to put before each item's name, in place of its bare label.
    """

    named: dict[str, float]
    positions: Indices = field(default_factory=lambda: np.empty(0, np.int32))
    contributions: Floats = field(default_factory=lambda: np.empty(0))
    of_users: bool = False
    wording: str | None = None

    def times(self, weight: float) -> "Reasons":
        """Return the terms of the score times `weight`."""
        named = {name: weight * part for name, part in self.named.items()}
        return replace(self, named=named, contributions=weight * self.contributions)

    def plus(self, other: "Reasons") -> "Reasons":
        """Return the terms of the sum of two scores. At most one of them names users."""
        named = self.named | {k: self.named.get(k, 0) + v for k, v in other.named.items()}
        positions, owners = np.unique(
            np.append(self.positions, other.positions), return_inverse=True
        )
        parts = np.bincount(owners, np.append(self.contributions, other.contributions))
        of_users = self.of_users or other.of_users
        return Reasons(named, positions, parts.astype(np.float64), of_users, self.wording)

    def to_frame(self, table: Table) -> "pd.DataFrame":
        """Return the terms as a frame, the largest first."""
        import pandas as pd

        labels: Labels = table.rows if self.of_users else table.columns
        names = ids = labels.take(self.positions).tolist()
        if self.wording:
            names = [f"{self.wording} {name}" for name in table.names("columns", self.positions)]
        fields: dict[str, Any] = {"reason": [*map(str, self.named), *names]}
        if table.titles is not None and len(self.positions) and not self.of_users:
            titles = table.titles.take(self.positions).to_pylist()
            fields["title"] = [None] * len(self.named) + titles
        fields["contribution"] = np.concatenate([list(self.named.values()), self.contributions])
        side = "user" if self.of_users else "item"
        kinds = [name.kind if isinstance(name, Term) else "other" for name in self.named]
        fields["kind"], fields["item"] = kinds + [side] * len(ids), None
        exact = None if all(type(label) is str for label in ids) else object  # 7 must not be 7.0.
        fields[side] = pd.Series([None] * len(kinds) + ids, dtype=exact)
        frame = pd.DataFrame(fields)
        return frame.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)


def times_taken(history: Cells, column: int, kind: Kind) -> Term:
    """Say how often a user took an item of their history, as a reason."""
    if kind == "ratings":
        return Term("rated already", "repeat")
    occasions = Occasions(history.keep(history.indices == column), None)
    n = int(np.sum(occasions.weights == 1) if history.has_times else occasions.cells.values.sum())
    return Term({0: "looked at", 1: "bought once"}.get(n, f"bought {n:,} times"), "repeat")

"""Any factorisation as a table, a line of numbers for each row and column, and their names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from lacunar.compute.kernel import Floats, Offsets
from lacunar.data.notes import topic_of
from lacunar.data.table import Table
from lacunar.estimator.base import Estimator
from lacunar.report.surface import Surface
from lacunar.report.wording import largest
from lacunar.runtime.errors import TableError

if TYPE_CHECKING:
    import pandas as pd

Side = Literal["rows", "columns"]
SIDES: tuple[Side, Side] = ("rows", "columns")


@dataclass(frozen=True, eq=False)
class RankSearch:
    """What the plot of a non-negative factorisation's ranks shows.

    Attributes
    ----------
    path
        The held-out `error` of each rank that was tried, which may be none.
    survey
        Tries a range of ranks now.
    """

    path: "pd.DataFrame"
    error: str
    survey: Callable[[], "pd.DataFrame"]


@dataclass(frozen=True, eq=False)
class FactorView:
    """What plots, pages and the command show of a fitted `model`.

    Attributes
    ----------
    rows
        None if the model saw a covariance matrix.
    fields
        The factors' names in a frame, such as "axis_1".
    shares, plain_shares
        Each factor's share of the whole, which `whole` names, and that of plain PCA.
    name, method, facts
        The method's name, a paragraph on it, and the figures that head the page.
    surfaces
        The searches for sparsity, or None if the method has none.
    ranks
        Given for a non-negative factorisation alone.
    prominence
        Given where the factors are topics: how far each word sets each one apart.
    """

    model: Estimator
    table: Table
    rows: Floats | None
    columns: Floats
    fields: list[str]
    shares: Floats
    whole: str
    name: str = "Singular value decomposition"
    method: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()
    is_sparse: bool = False
    plain_shares: Floats | None = None
    correlations: "pd.DataFrame | None" = None
    surfaces: Sequence[Surface] | None = None
    ranks: RankSearch | None = None
    prominence: Floats | None = None

    @property
    def topics(self) -> list[str] | None:
        """For each factor that is a topic, its three most distinctive words."""
        if self.prominence is None:
            return None
        tops = (self.heaviest("columns", k, 3) for k in range(len(self.fields)))
        return [", ".join(self.table.names("columns", top)) for top in tops]

    @property
    def nouns(self) -> Sequence[str]:
        """What to call the rows and the columns."""
        usual = ("texts", "words") if self.part == "topic" else SIDES
        nouns: Sequence[str] = getattr(self.model, "nouns", usual)
        return nouns

    @property
    def part(self) -> str:
        """What to call one of a non-negative factorisation's factors."""
        is_of_texts = "words" in map(topic_of, self.table.notes)
        return "topic" if self.ranks and is_of_texts else "factor"

    @property
    def has_holes(self) -> bool:
        """Whether some cells of the table are unknown."""
        return self.table.kind == "ratings" and self.table.n_cells < math.prod(self.table.shape)

    @property
    def names(self) -> list[str]:
        """The factors' names in words."""
        return [field.replace("_", " ").capitalize() for field in self.fields]

    def of_side(self, side: Side) -> Floats:
        """Return the numbers of the rows, or of the columns."""
        if side == "columns":
            return self.columns
        if self.rows is None:
            raise TableError("A covariance matrix has no rows to show. Fit the data instead.")
        return self.rows

    def heaviest(self, side: Side, factor: int, n: int) -> Offsets:
        """Return the `n` largest non-zero entries of a factor, from the highest to the lowest.

        Of a topic, they are its most distinctive words.
        """
        values = self.of_side(side)[:, factor]
        if side == "columns" and self.prominence is not None:
            return self._in_order(side, factor)[: min(n, np.count_nonzero(values))]
        top = largest(values, n)
        return top[np.argsort(-values[top], kind="stable")]

    def to_frame(self, side: Side) -> "pd.DataFrame":
        """Return a line for each row, or column: its label, any title, and the factors."""
        import pandas as pd

        table, frame = self.table, pd.DataFrame(self.of_side(side) + 0, columns=self.fields)
        if side == "columns" and table.titles is not None:
            frame.insert(0, "title", table.titles.to_pandas())
        frame.insert(0, side[:-1], (table.rows if side == "rows" else table.columns).to_pandas())
        return frame

    def in_words(self, side: Side, factor: int, n: int) -> str:
        """List a factor's heaviest rows or columns, with the negative ones set against the rest."""
        values = self.of_side(side)[:, factor]
        order = self._in_order(side, factor)
        ends = [end for sign in (1, -1) if len(end := order[sign * values[order] > 0])]
        if len(ends) == 2 and sum(map(len, ends)) > n:
            n = -(-n // 2)
        return "; against ".join(
            ", ".join([*self.table.names(side, end[:n]), *["…"] * (len(end) > n)]) for end in ends
        )

    def _in_order(self, side: Side, factor: int) -> Offsets:
        if side == "columns" and self.prominence is not None:
            return np.argsort(-self.prominence[:, factor], kind="stable")
        return np.argsort(-np.abs(self.of_side(side)[:, factor]), kind="stable")

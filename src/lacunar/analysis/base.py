"""What every analysis shares: notes, labelled results, and the signs of axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.svd import Decomposition
from lacunar.data.labels import Labels
from lacunar.data.notes import Note, topic_of
from lacunar.data.table import Table
from lacunar.estimator.base import Estimator, estimator
from lacunar.estimator.state import learned
from lacunar.estimator.transformer import Projection, as_samples
from lacunar.report.factor_view import FactorView
from lacunar.runtime.errors import DataWarning, LacunarWarning, ParameterError, TableError, warn
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from lacunar.report.saving import Plots

T = TypeVar("T")
Side = Literal["rows", "columns"]
SIDES: tuple[Side, Side] = ("rows", "columns")


class Sides(NamedTuple, Generic[T]):
    """One result for the rows, and one for the columns."""

    rows: T
    columns: T

    def of(self, side: Side) -> T:
        """Return the result for `side`."""
        return self.rows if side == "rows" else self.columns


def opposite(side: Side) -> Side:
    """Return the other side."""
    return "columns" if side == "rows" else "rows"


class Caveat(Note):
    """A note that was also given as a warning. Its `finding` leaves out the advice on options."""

    TOPIC = "caveat"

    @classmethod
    def of(cls, finding: str, advice: str = "") -> Self:
        """Return the caveat that reads as the two together."""
        return cls(f"{finding} {advice}" if advice else finding, cls.TOPIC, str(finding))

    @property
    def finding(self) -> str:
        """What was found, in words for a reader who did not run the program."""
        return str(self.value)


@estimator
class Analysis(Projection, Estimator):
    """A decomposition of a table into axes.

    Parameters
    ----------
    n_components
        The number of axes. A table that has fewer gives fewer, with a note.
    nouns
        What plots and reports call the rows and the columns, such as ("presidents", "words").

    Attributes
    ----------
    table_
        The table, as it was analysed.
    notes_
        What the analysis left out, and what a reader of its results should know.
    singular_values_
        For each axis, d = p'Xq, where p and q are its unit vectors.
    """

    n_components: Count = 2
    nouns: Sequence[str] = SIDES

    table_: Table = learned()
    notes_: tuple[str, ...] = learned()
    singular_values_: Floats = learned("axes")
    _row_vectors: Floats = learned("rows", "axes")
    _column_vectors: Floats = learned("columns", "axes")
    _is_silent = False

    def fit(self, table: Any, y: Any = None) -> Self:
        """Analyse a `Table`, or anything that `lacunar.read` takes.

        A pipeline's `y` only says that each line of a frame is a row, and each field a column.
        """
        with self._atomic_fit(self.clone()) as draft:
            draft.notes_ = ()
            draft._fit(table if y is None else as_samples(table))
        return self

    @property
    def n_components_(self) -> int:
        """The number of axes that were found."""
        return len(self.singular_values_)

    @property
    def caveats(self) -> list[str]:
        """The notes that were also given as warnings."""
        return [note for note in self.notes_ if isinstance(note, Caveat)]

    def plot(
        self, kind: str | None = None, path: PathLike | None = None, **options: Any
    ) -> "Figure":
        """Draw a figure.

        Parameters
        ----------
        kind
            A correspondence analysis has "map", "scree" and "contributions". A sparse one has
            "weights" and "tuning" too, as `SparseSVD` has in place of the map. Principal components
            have "loadings", "variance" and "scores", and `SparsePCA` "tuning". By default, the map,
            weights or loadings.
        path
            Also write it to this .png, .svg or .pdf file.
        options
            Those of its function in `lacunar.analysis.figures` or `lacunar.report.factor_plots`.
        """
        from lacunar.report.saving import draw

        return draw(self._plots(), self, kind, path, options)

    def restore(self, state: dict[str, Any]) -> None:
        """Take the learned attributes that a model file holds, or raise `ValueError`."""
        notes = (
            Caveat(note, note.topic, note.value) if topic_of(note) == Caveat.TOPIC else note
            for note in state["notes_"]
        )
        super().restore(state | {"notes_": tuple(notes)})

    def check_params(self) -> None:
        """Raise `ParameterError` for an impossible parameter, or combination of them."""
        super().check_params()
        if len(self.nouns) != 2 or self.nouns[0] == self.nouns[1]:
            raise ParameterError(f"nouns must be two different words, not {self.nouns!r}.")

    def noun(self, side: Side) -> str:
        """Return what to call the rows, or the columns."""
        return self.nouns[SIDES.index(side)]

    def unit_vectors(self, side: Side) -> Floats:
        """Return p, or q, with a line for each of the table's rows, or columns."""
        return self._row_vectors if side == "rows" else self._column_vectors

    def names(self, side: Side, positions: NDArray[np.integer[Any]]) -> list[str]:
        """Return what to call some rows, or columns: the title if there is one, or the label."""
        return self.table_.names(side, positions)

    def axis_positions(self, numbers: Sequence[int]) -> list[int]:
        """Return the positions of axes that are counted from 1. Refuse any that is not there."""
        check_value("axes", numbers, Sequence[Count])
        if not self.n_components_:
            raise TableError("There is no axis to show: all rows have the same profile.")
        if not len(numbers) or max(numbers) > self.n_components_ or len({*numbers}) < len(numbers):
            raise ParameterError(
                f"Cannot use axes {list(numbers)}: this analysis has {axes(self.n_components_)}. "
                "Name each once, or fit more with n_components= / --axes."
            )
        return [number - 1 for number in numbers]

    def _fit(self, source: Any) -> None:
        raise NotImplementedError

    def _plots(self) -> "Plots":
        """Return the plots by name, the default first. Import them here: they load matplotlib."""
        raise NotImplementedError

    def _view(self, shares: Floats, whole: str) -> FactorView:
        factors = self._row_vectors, self._column_vectors, axis_names(self.n_components_), shares
        return FactorView(
            self, self.table_, *factors, whole, notes=self.notes_, caveats=self.caveats
        )

    def _features_out(self, input_features: Any) -> list[str]:
        return axis_names(self.n_components_)

    def _set_axes(self, axes: Decomposition) -> None:
        self._row_vectors, self.singular_values_, self._column_vectors = axes

    def _note(self, text: str) -> None:
        self.notes_ += (text,)

    def _warn(
        self, finding: str, category: type[LacunarWarning] = DataWarning, *, advice: str = ""
    ) -> None:
        self.notes_ += (caveat := Caveat.of(finding, advice),)
        if not self._is_silent:
            warn(str(caveat), category)

    def _labelled(self, side: Side, values: Floats) -> "pd.DataFrame":
        """Label an array that has a line for each of the table's rows, or columns."""
        return by_axis(values, self.table_.rows if side == "rows" else self.table_.columns, side)


def oriented(axes: Decomposition, guides: Floats | None = None) -> Decomposition:
    """Turn each axis so that its largest column weight is positive.

    An axis whose cosine with its column of `guides` exceeds 0.25 in size takes that one's sign
    instead. The threshold is a judgement, and changes only signs.
    """

    def leading_signs(vectors: Floats) -> Floats:
        sizes = np.abs(vectors)
        leading = (sizes >= sizes.max(axis=0) * (1 - 1e-7)).argmax(axis=0)
        return np.asarray(np.sign(vectors[leading, np.arange(len(leading))]))

    signs = leading_signs(axes.right)
    if guides is not None:
        cosines = np.einsum("jk,jk->k", axes.right, guides) * leading_signs(guides)
        signs = np.where(np.abs(cosines) > 0.25, np.sign(cosines), signs)
    # Adding zero turns -0.0, which prints with its sign, into 0.0.
    return Decomposition(axes.left * signs + 0.0, axes.values, axes.right * signs + 0.0)


def by_axis(values: Floats, labels: Labels, side: Side) -> "pd.DataFrame":
    """Return a frame with a line for each label, and a field for each axis."""
    import pandas as pd

    return pd.DataFrame(values, labels.to_pandas(side[:-1]), axis_names(values.shape[1]), copy=True)


def axis_names(n_axes: int) -> list[str]:
    """Name the axes, counting from 1."""
    return [f"axis_{k + 1}" for k in range(n_axes)]


def axes(n: int) -> str:
    """Write a number of axes in words."""
    return "1 axis" if n == 1 else f"{n:,} axes"

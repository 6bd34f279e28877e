"""`lacunar factorize`: a table as a few factors that can be read."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from lacunar.cli.modelling import Flag, RunOptions
from lacunar.cli.output import FIGURES, MODELS, PAGES, DrawnOutputOptions
from lacunar.cli.reading import DataPath, ReadOptions
from lacunar.cli.texts import TextOptions
from lacunar.data.notes import Decision, topic_of
from lacunar.runtime.errors import ParameterError

if TYPE_CHECKING:
    from lacunar.analysis.pca.components import Components
    from lacunar.analysis.sparse.sparse_svd import SparseSVD
    from lacunar.data.table import Table
    from lacunar.models.factor.svd import SVD
    from lacunar.models.nmf.model import NMF
    from lacunar.report.factor_view import FactorView

    Factorisation = NMF | SVD | SparseSVD | Components

Method = Literal["nmf", "svd", "sparse-svd", "sparse-pca", "simple"]

_APPLIES: dict[str, tuple[Method, ...]] = {
    "nonzero": ("sparse-svd", "sparse-pca"),
    "loss": ("nmf",),
    "preset": ("nmf",),
    "scale": ("sparse-pca", "simple"),
    "covariance": ("sparse-pca", "simple"),
}
_USUAL_AXES = 5  # A judgement: more factors fit better, and are more to read.
_LINES_ON_SCREEN = 30


@Parameter(name="*", group=Group("Factorisation", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """Which factorisation to run.

    Parameters
    ----------
    method
        For sparse-pca, --set method= takes pmd, scotlass or elastic-net.
        For simple, it takes hausman, vines or blocks.
    components
        The number of factors. By default NMF chooses on held-out cells, and the others take 5.
    nonzero
        The number of columns on each axis. By default a search chooses, from 2 to 50.
    loss
        NMF's loss. kl suits counts, and is the default for texts.
    preset
        A method of R's NMF package, such as brunet, lee or snmf/r.
    scale
        Standardise the columns. By default simple does, and sparse-pca if their units differ.
    covariance
        The data are a covariance or correlation matrix.
    """

    method: Method = "nmf"
    components: Annotated[int | None, Parameter(alias="-k")] = None
    nonzero: int | None = None
    loss: Literal["frobenius", "kl"] | None = None
    preset: str | None = None
    scale: bool | None = None
    covariance: Flag = False

    def model(self, settings: dict[str, Any]) -> "Factorisation":
        """Return the model, checked but not fitted."""
        from lacunar import NMF, SVD, SimpleComponents, SparsePCA, SparseSVD

        for name, methods in _APPLIES.items():
            if getattr(self, name) != getattr(MethodOptions, name) and self.method not in methods:
                raise ParameterError(f"--{name} needs --method {' or '.join(methods)}.")
        count = "n_nonzero_columns" if self.method == "sparse-svd" else "n_nonzero"
        options = {"n_components": self.components, "loss": self.loss, "scale": self.scale}
        given = {k: v for k, v in (options | {count: self.nonzero}).items() if v is not None}
        models: dict[Method, Factorisation] = {
            "nmf": NMF(),
            "svd": SVD(n_components=_USUAL_AXES),
            "sparse-svd": SparseSVD(n_components=_USUAL_AXES, sparse="columns"),
            "sparse-pca": SparsePCA(n_components=_USUAL_AXES),
            "simple": SimpleComponents(n_components=_USUAL_AXES),
        }
        model = models[self.method]
        if self.preset is not None:
            model = NMF.preset(self.preset, **given | settings)
        else:
            model.set_params(**given | settings)
        model.check_params()
        return model

    def fit(
        self, data: str, texts: TextOptions, reading: ReadOptions, running: RunOptions
    ) -> tuple["Factorisation", str]:
        """Read `data`, settle the defaults that depend on it, and fit.

        For texts, also return the step in Python that must follow the model's.
        """
        from lacunar import NMF, SVD, SparsePCA, SparseSVD
        from lacunar.analysis.pca.components import Components
        from lacunar.io.text.corpus import TEXT_OPTIONS
        from lacunar.selection.imputer.leaderboard import needs_scaling

        settings = running.parameters()
        model = self.model(settings)
        table, is_texts = self._read(data, texts, reading)
        running.tell_of(table, "cells")
        if is_texts:
            decisions = (note for note in table.notes if isinstance(note, Decision))
            running.tell(*(note for note in decisions if note.topic in TEXT_OPTIONS))
        if self.method != "nmf" and self.components is None and "n_components" not in settings:
            most = min(table.shape[0] - isinstance(model, Components), table.shape[1])
            model.set_params(n_components=max(min(_USUAL_AXES, most), 1))
        if isinstance(model, Components) and self.covariance:
            return model.fit_covariance(table), ""
        is_full = table.n_cells == table.shape[0] * table.shape[1]
        is_open = self.scale is None and "scale" not in settings and table.kind == "ratings"
        if isinstance(model, SparsePCA) and is_open and is_full and needs_scaling(table):
            model.scale = True
            running.tell(
                "Standardised the columns, whose spreads differ. To keep them: --no-scale."
            )
        if isinstance(model, SVD) and is_full and table.kind == "ratings":
            # The recommender would first take out row and column effects.
            shared = {k: v for k, v in model.get_params().items() if k in SparseSVD().get_params()}
            model = SparseSVD(sparse="columns", n_nonzero_columns=table.shape[1], **shared)
        is_loss_open = not (self.loss or self.preset or "loss" in settings)
        if isinstance(model, NMF) and table.kind == "counts" and is_loss_open:
            if is_texts:
                model.loss = "kl"
            else:
                running.tell("On counts, --loss kl usually gives parts that are easier to read.")
        fitting = f".fit({_texts_call(data, table, texts, reading)})" if is_texts else ""
        return model.fit(table), fitting

    def _read(self, data: str, texts: TextOptions, reading: ReadOptions) -> tuple["Table", bool]:
        """Return the table, and whether it counts the words of texts."""
        from lacunar.analysis.pca.covariance import full_table
        from lacunar.data.kinds import sparse_as_counts
        from lacunar.io.formats.files import named_stream, read_bytes
        from lacunar.io.formats.sources import peek_grid
        from lacunar.io.text.corpus import FORMAT_OPTIONS, as_corpus, read_corpus

        if self.covariance:
            if texts.keywords():
                raise ParameterError("--covariance does not apply to texts.")
            return replace(reading, layout="wide").read(data, "ratings"), False
        source: Any = named_stream(read_bytes(data), data) if data == "-" else data  # To reread.
        if reading.spark is None or texts.keywords():
            given = reading.keywords()
            dialect = {name: given[name] for name in FORMAT_OPTIONS & given.keys()}
            grid = peek_grid(source, **dialect) if given.keys() <= {*dialect, "skip"} else None
            if (corpus := read_corpus(source, grid, **texts.keywords(), **given)) is not None:
                return corpus, True
            del grid
        if self.method in ("nmf", "svd"):
            table = sparse_as_counts(reading.read(source))
        else:
            table = full_table(source, **reading.keywords())
        return (corpus := as_corpus(table)), corpus is not table


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class FactorOutputOptions(DrawnOutputOptions):
    """Where the factors go.

    Parameters
    ----------
    output
        A report (.html), a plot (.png, .svg, .pdf), the model (.lacunar) or the factors (.csv).
    side
        Whose numbers to write: the columns' weights, or the rows' scores.
    plot
        For nmf: columns, heatmap or ranks. Otherwise: loadings, variance, scores or tuning.
    """

    side: Literal["columns", "rows"] = "columns"
    plot: str | None = None

    def deliver(self, model: "Factorisation", running: RunOptions) -> None:
        """Write the report, the plot, the model or the factors."""
        view = _view_of(model)
        for k, (name, share) in enumerate(zip(view.names, view.shares, strict=True)):
            running.tell(f"{name} ({share:.1%}): {view.in_words('columns', k, 8)}")
        if self.output is not None and self.suffix in MODELS:
            model.save(self.output)
        elif self.output is not None and self.suffix in (*PAGES, *FIGURES):
            from lacunar.report import factor_page, factor_plots

            if self.suffix in PAGES:
                factor_page.write_report(view, self.output, self.title)
            else:
                factor_plots.plot(view, self.plot, self.output)
        else:
            frame = view.to_frame(self.side)
            if self.is_screen and len(frame) > _LINES_ON_SCREEN:
                running.tell("For all the weights, pass -o FILE.csv, or -o FILE.html for a report.")
            else:
                self.write(frame)
        if self.output is not None:
            running.tell(f"Wrote {self.output}.")


def factorize(
    data: DataPath,
    /,
    *,
    factorising: MethodOptions = MethodOptions(),
    texts: TextOptions = TextOptions(),
    writing: FactorOutputOptions = FactorOutputOptions(),
    running: RunOptions = RunOptions(),
    reading: ReadOptions = ReadOptions(),
) -> None:
    """Break a table or texts into a few factors: non-negative, singular, sparse or simple."""
    writing.check(data, reading.titles)
    with running.working():
        model, fitting = factorising.fit(data, texts, reading, running)
        running.tell_summary(model)
        running.tell(
            f"In Python this is lc.{model.clone(n_threads=None, progress=False)}{fitting}."
        )
        writing.deliver(model, running)


def _texts_call(data: str, table: "Table", texts: TextOptions, reading: ReadOptions) -> str:
    """Spell the Python that counts the words as the command did."""
    from lacunar.io.text.corpus import usual_wording

    def call(name: str, source: str, options: dict[str, Any]) -> str:
        return f"lc.{name}({', '.join([source, *(f'{k}={v!r}' for k, v in options.items())])})"

    wording, options = usual_wording(**texts.keywords()), replace(reading, spark=None).keywords()
    if "kind" not in map(topic_of, table.notes) and not data.startswith("example:"):
        return call("read_texts", repr(data), wording | options)
    counted = call("read", repr(data), options | {"kind": "counts"})  # They came as a table.
    return call("read_texts", counted, wording)


def _view_of(model: "Factorisation") -> "FactorView":
    import numpy as np

    from lacunar.analysis.base import axis_names
    from lacunar.compute.sparse.margins import sum_of_squares
    from lacunar.models.factor.svd import SVD
    from lacunar.report.factor_view import FactorView

    if not isinstance(model, SVD):
        return model.view()
    table, values, columns = model.table_, model.singular_values_, model.column_factors_
    total = sum_of_squares(model.effects_.standardise(table.cells, np.float64)) or 1.0
    signs = np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(len(values))])
    factors = model.row_factors_ * signs, columns * signs, axis_names(len(values))
    return FactorView(model, table, *factors, values**2 / total, "sum of squares")

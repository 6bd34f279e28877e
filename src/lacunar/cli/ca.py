"""`lacunar ca`: from a table, texts or a survey to a map."""

import io
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Group, Parameter

from lacunar.cli.modelling import Flag, Repeated, RunOptions
from lacunar.cli.output import FIGURES, MODELS, PAGES, DrawnOutputOptions
from lacunar.cli.reading import Data, ReadOptions
from lacunar.cli.texts import TextOptions
from lacunar.data.notes import Decision, decided, flag, topic_of
from lacunar.io.options import LayoutError, UndecidedError
from lacunar.runtime.errors import ParameterError, TableError

if TYPE_CHECKING:
    from lacunar.analysis.ca.base import CorrespondenceAnalysis
    from lacunar.analysis.clusters import Clusters
    from lacunar.io.grid import Grid

Content = Literal["table", "texts", "survey"]
Plot = Literal["map", "scree", "contributions", "weights", "tuning", "dendrogram", "clusters"]

_FORMAT_OPTIONS = {"header", "separator", "decimal", "encoding", "sheet", "query"}
_LINES_ON_SCREEN = 15


@Parameter(name="*", group=Group("Analysis", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """Which analysis to run.

    Parameters
    ----------
    axes
        The number of axes.
    sparse
        Make each axis of a few columns, a few rows, or both.
    nonzero
        How many to keep on each axis. By default a search chooses, from 2 to 50. Without
        --sparse, it applies to the columns.
    clusters
        Cut Ward's hierarchy of the rows into this many. 0 leaves them out of a report.
    weighted
        Weigh each row by its mass in the clusters.
    response
        The side that the other predicts, for a non-symmetric analysis.
    mca
        Take each line as an individual, and each field as a categorical variable.
    supplementary_row
        A row to place on the map without letting it shape the axes. Repeat it for several.
    supplementary_column
        The same for a column, or with --mca for a variable.
    largest_block
        Analyse only the heaviest of the blocks that share no row or column.
    nouns
        What to call the rows and the columns, as in: --nouns presidents words.
    """

    axes: int = 2
    sparse: Literal["both", "columns", "rows"] | None = None
    nonzero: int | None = None
    clusters: int | None = None
    weighted: Flag = False
    response: Literal["columns", "rows"] | None = None
    mca: Flag = False
    supplementary_row: Repeated = ()
    supplementary_column: Repeated = ()
    largest_block: Flag = False
    nouns: tuple[str, str] | None = None

    def model(self, *, content: Content, settings: dict[str, Any]) -> "CorrespondenceAnalysis":
        """Return the analysis, checked but not fitted."""
        from lacunar import CA, MCA, SparseCA
        from lacunar.runtime.parameters import Count, Natural, check_value

        check_value("--axes", self.axes, Count)
        check_value("--nonzero", self.nonzero, Count | None)
        check_value("--clusters", self.clusters, Natural | None)
        sparse = self.sparse or ("columns" if self.nonzero else None)
        is_survey = content == "survey"
        model: CorrespondenceAnalysis = MCA() if is_survey else CA(response=self.response)
        if is_survey and (sparse or self.response):
            raise ParameterError(
                "--sparse, --nonzero and --response need a two-way table, not a survey. To cross "
                "two of its fields, name them with --row-field and --column-field."
            )
        if sparse:
            sides = ("rows", "columns") if sparse == "both" else (sparse,)
            counts = {f"n_nonzero_{side}": self.nonzero for side in sides}
            model = SparseCA(sparse=sparse, response=self.response).set_params(**counts)
        model.set_params(
            n_components=self.axes,
            supplementary_rows=self.supplementary_row,
            supplementary_columns=self.supplementary_column,
            largest_block=self.largest_block,
            nouns=self.nouns or (("texts", "words") if content == "texts" else model.nouns),
        )
        model.set_params(**settings).check_params()
        return model


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class MapOutputOptions(DrawnOutputOptions):
    """Where the analysis goes.

    Parameters
    ----------
    output
        Write a report (.html), a plot (.png, .svg, .pdf), the fitted analysis (.lacunar), or
        the coordinates (.csv, .tsv, .json, .jsonl, .parquet, .txt).
    plot
        Which plot to write.
    """

    plot: Plot | None = None

    def deliver(
        self, analysis: "CorrespondenceAnalysis", analysing: AnalysisOptions, running: RunOptions
    ) -> None:
        """Write the report, the plot, the model or the coordinates."""
        clusters = None
        is_drawn = self.plot in ("dendrogram", "clusters")
        if analysing.clusters or is_drawn or (analysing.weighted and analysing.clusters is None):
            clusters = analysis.clusters(analysing.clusters or None, weighted=analysing.weighted)
            for number, line in clusters.to_frame().iloc[:20].iterrows():
                members = f"{line['size']:,}, such as {line['typical']}"
                running.tell(f"Cluster {number} ({members}): {line['characteristic']}")
        if self.output is None or self.suffix not in (*PAGES, *FIGURES, *MODELS):
            self._write_points(analysis, clusters, running)
        elif self.suffix in MODELS:
            analysis.save(self.output)
        elif self.suffix in PAGES:
            if clusters is None and analysing.clusters is None:
                analysis.report(self.output, title=self.title)
            else:
                analysis.report(self.output, title=self.title, clusters=clusters)
        elif clusters and self.plot in (None, "dendrogram", "clusters"):
            clusters.plot("dendrogram" if self.plot == "dendrogram" else "map", self.output)
        else:
            analysis.plot(self.plot, self.output)
        if self.output is not None:
            running.tell(f"Wrote {self.output}.")

    def _write_points(
        self, analysis: "CorrespondenceAnalysis", clusters: "Clusters | None", running: RunOptions
    ) -> None:
        frame = analysis.to_frame()
        if clusters:
            members = frame.index[(frame["side"] == "row") & (frame["role"] == "active")]
            frame["cluster"] = clusters.labels.set_axis(members).astype("Int64")
        if self.is_screen:
            importance = frame.filter(like="contribution").sum(axis=1)
            main = importance.groupby(frame["side"]).rank(method="first", ascending=False)
            frame = frame[main <= _LINES_ON_SCREEN].filter(regex="side|label|mass|axis|cluster")
            running.tell(
                "The main points follow. For all of them, pass -o FILE.csv or -o FILE.html."
            )
        self.write(frame)


def ca(
    data: Data,
    /,
    *,
    analysing: AnalysisOptions = AnalysisOptions(),
    texts: TextOptions = TextOptions(),
    writing: MapOutputOptions = MapOutputOptions(),
    running: RunOptions = RunOptions(),
    reading: ReadOptions = ReadOptions(),
) -> None:
    """Map a table of counts, texts or a survey, by correspondence analysis.

    Parameters
    ----------
    data
        A table of counts, a folder of texts, a file with a field of texts, or a survey.
        "-" is standard input. Try example:colours or example:state-of-the-union.
    """
    writing.check(data)
    with running.working():
        analysing.model(content="table", settings={})  # Check the options before any long reading.
        content, source = _read(data, analysing, texts, reading)
        analysis = analysing.model(content=content, settings=running.parameters())
        notes = (source.grid if content == "survey" else source).notes
        running.tell(*[note for note in notes if _is_news(note, content)])
        analysis.fit(source)
        running.tell_summary(analysis)
        writing.deliver(analysis, analysing, running)


def _is_news(note: str, content: Content) -> bool:
    """The fit warns of totals itself, and `describe` has the reader's usual decisions."""
    if isinstance(note, Decision):
        return content != "table" and note.topic not in _FORMAT_OPTIONS
    return topic_of(note) != "margin"


def _read(
    data: str, analysing: AnalysisOptions, texts: TextOptions, reading: ReadOptions
) -> tuple[Content, Any]:
    """Read texts, a survey or a table: as the options say, or else as the fields suggest."""
    from lacunar.io.formats.files import data_name, named_stream, read_bytes
    from lacunar.io.formats.header_footer import named_by_first_line
    from lacunar.io.read import as_table
    from lacunar.io.surveys.answers import Responses, holds_answers
    from lacunar.io.text.corpus import as_corpus, read_corpus

    if reading.spark is not None and texts == TextOptions() and not analysing.mca:
        return "table", reading.read(data, "counts", net_returns=False)
    given = reading.keywords()
    dialect = {name: given.pop(name) for name in _FORMAT_OPTIONS & given.keys()}
    source: Any = named_stream(read_bytes(data), data) if data == "-" else data  # To read twice.
    grid = None if analysing.mca or given.keys() - {"skip"} else _peek(source, dialect)
    if (corpus := read_corpus(source, grid, **texts.keywords(), **given, **dialect)) is not None:
        _refuse("texts", *["mca"] * analysing.mca)
        return "texts", corpus
    named = grid and (grid if "header" in dialect else named_by_first_line(grid))
    if analysing.mca or (named and holds_answers(named)):
        _refuse("a survey", *given.keys() - {"row", "skip"})
        note = decided("Each field is a categorical variable, so this is an MCA", "layout")
        read = Responses.of(named.noting(note) if named else source, **given, **dialect)
        return "survey", replace(read, name=data_name(data))
    del grid, named
    try:
        table = as_table(source, "counts", net_returns=False, **given, **dialect)
        return ("table", table) if (corpus := as_corpus(table)) is table else ("texts", corpus)
    except LayoutError as error:
        if given or isinstance(error, UndecidedError):
            raise
        raise TableError(f"{error} For a survey pass --mca, and for texts --text.") from error


def _peek(source: Any, dialect: dict[str, Any]) -> "Grid | None":
    """Return the fields of a file, if it has any. Its faults are left for the reader to word."""
    from lacunar.io.formats.sources import read_grid

    try:
        is_example = isinstance(source, str) and source.startswith("example:")
        return None if is_example else read_grid(source, **dialect)
    except TableError:
        return None
    finally:
        if isinstance(source, io.BytesIO):
            source.seek(0)


def _refuse(what: str, *names: str) -> None:
    for name in names:
        raise ParameterError(f"--{flag(name)} does not apply to {what}.")

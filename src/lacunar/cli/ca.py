"""`lacunar ca`: from a table, texts or a survey to a map."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from lacunar.cli.modelling import Flag, Repeated, RunOptions
from lacunar.cli.output import FIGURES, MODELS, PAGES, DrawnOutputOptions
from lacunar.cli.reading import Data, ReadOptions, roles_line
from lacunar.cli.texts import TextOptions
from lacunar.data.notes import Decision, topic_of

if TYPE_CHECKING:
    from lacunar.analysis.ca.base import CorrespondenceAnalysis
    from lacunar.analysis.clusters import Clusters

Plot = Literal["map", "scree", "contributions", "weights", "tuning", "dendrogram", "clusters"]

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
        Make each axis of a few columns, a few rows, or both. In a survey, of a few questions.
    nonzero
        How many to keep on each axis. By default a search chooses, from 2 to 50. Without
        --sparse, it applies to the columns.
    robust
        Damp the counts, so that a few odd rows cannot capture an axis. By default, if they would.
    clusters
        Group the rows into this many, or "auto" for the suggested number. 0 leaves them out of a
        report.
    weighted
        Weigh each row by its mass in the clusters.
    response
        The side that the other predicts, for a non-symmetric analysis.
    supplementary_row
        A row to place on the map without letting it shape the axes. Repeat it, or give a list or
        a range: a,b,c or a:c.
    supplementary_column
        The same for a column, or for a field of a survey.
    largest_block
        Analyse only the heaviest of the blocks that share no row or column.
    nouns
        What to call the rows and the columns, as in: --nouns presidents words.
    """

    axes: int = 2
    sparse: Literal["both", "columns", "rows"] | None = None
    nonzero: int | None = None
    robust: Annotated[bool | None, Parameter(negative="--no-robust")] = None
    clusters: int | Literal["auto"] | None = None
    weighted: Flag = False
    response: Literal["columns", "rows"] | None = None
    supplementary_row: Repeated = ()
    supplementary_column: Repeated = ()
    largest_block: Flag = False
    nouns: tuple[str, str] | None = None

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, as `lacunar.analyse` names them."""
        from lacunar.runtime.parameters import Automatic, Count, Natural, check_value

        check_value("--axes", self.axes, Count)
        check_value("--nonzero", self.nonzero, Count | None)
        check_value("--clusters", self.clusters, Natural | Automatic | None)
        return _given(
            n_components=self.axes,
            sparse=self.sparse,
            n_nonzero=self.nonzero,
            robust=self.robust,
            response=self.response,
            supplementary_rows=self.supplementary_row,
            supplementary_columns=self.supplementary_column,
            largest_block=self.largest_block,
            nouns=self.nouns,
        )


@Parameter(name="*", group=Group("Surveys", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class SurveyOptions:
    """How a survey is read. Fields may be given as a list, a range or a pattern.

    Parameters
    ----------
    mca
        Take each line as a respondent, and each field as a question. The next options imply it.
    variables
        The fields that shape the axes, as in: Q1,Q4 or Q1:Q9 or 1-18 or "Q5_*". By default all, but
        for any that has over 20 categories or only recodes another.
    weights
        The field with each line's weight or frequency, or "none". By default, one that plainly is.
    passive
        A category to keep out of the axes: VARIABLE=VALUE, a value wherever it occurs, or all
        below a share such as 2%. Repeat it for several. By default "auto": non-response, and
        answers given by under 5%. "none" keeps all in.
    numeric_column
        Fields to take as supplementary numbers, however few their values.
    categorical_column
        Fields of numbers to take as categories, however many their values.
    """

    mca: Flag = False
    variables: Repeated = ()
    weights: str | None = None
    passive: Repeated = ()
    numeric_column: Repeated = ()
    categorical_column: Repeated = ()

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, as `lacunar.analyse` names them."""
        passive = [
            float(entry[:-1]) / 100 if re.fullmatch(r"\d*\.?\d+%", entry) else entry
            for entry in self.passive
        ]
        given = _given(
            content="survey" if self.mca else None,
            variables=self.variables,
            weights=self.weights,
            passive_categories=tuple(passive),
            numeric_columns=self.numeric_column,
            categorical_columns=self.categorical_column,
        )
        return {k: None if v in ("none", ("none",)) else v for k, v in given.items()}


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
            number = None if analysing.clusters == "auto" else analysing.clusters or None
            clusters = analysis.clusters(number, weighted=analysing.weighted or None)
            running.tell(*clusters.summary().splitlines())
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
    survey: SurveyOptions = SurveyOptions(),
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
    from lacunar.analysis.analyse import analyse

    writing.check(data)
    with running.working():
        options = analysing.keywords() | survey.keywords() | texts.keywords() | running.parameters()
        if reading.spark is not None and texts == TextOptions() and survey == SurveyOptions():
            analysis = analyse(reading.read(data, "counts", net_returns=False), **options)
        else:
            analysis = analyse(data, **options | reading.keywords())
        took = roles_line(analysis.table_, of_users=False)
        running.tell(*filter(None, [took]), *_news(analysis.table_.notes))
        running.tell_summary(analysis)
        writing.deliver(analysis, analysing, running)


def _news(notes: tuple[str, ...]) -> list[str]:
    """The fit warns of totals itself, and `describe` has the reader's usual decisions."""
    from lacunar.io.text.corpus import FORMAT_OPTIONS

    usual = {*FORMAT_OPTIONS, "margin", "kind", "time"}
    if any(isinstance(note, Decision) and note.value in ("wide", "long") for note in notes):
        usual |= {"layout", "row", "column", "value"}
    return [note for note in notes if topic_of(note) not in usual]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}

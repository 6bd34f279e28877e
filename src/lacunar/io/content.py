"""Reading what is to be mapped: counts, texts or a survey."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import Any, Literal

import numpy as np

from lacunar.data.notes import decided
from lacunar.data.table import Table
from lacunar.io.corner import read_counts
from lacunar.io.fields.frequencies import is_frequency_name
from lacunar.io.fields.numbers import is_number
from lacunar.io.fields.profile import MOST_ANSWERS
from lacunar.io.formats.files import data_name, rereadable
from lacunar.io.formats.header_footer import named_by_first_line
from lacunar.io.formats.sources import peek_grid
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import Fields
from lacunar.io.layouts.totals import without_total_line
from lacunar.io.options import LayoutError, Options, UndecidedError, option
from lacunar.io.read import read
from lacunar.io.surveys.answers import Responses
from lacunar.io.surveys.crossing import crossed
from lacunar.io.surveys.field_lists import find_fields
from lacunar.io.surveys.weights import find_weights
from lacunar.io.text.corpus import FORMAT_OPTIONS, TEXT_OPTIONS, as_corpus, read_corpus
from lacunar.io.text.documents import is_folder_of_texts
from lacunar.runtime.errors import ParameterError, TableError

Content = Literal["counts", "texts", "survey"]

READING_OPTIONS = TEXT_OPTIONS | frozenset(signature(read).parameters) - {"source"}
_OF_SURVEYS = {"row", "skip", "missing"}


def read_content(
    source: Any, content: Content | None, expects_corner: bool, **options: Any
) -> tuple[Content, Table | Responses]:
    """Read a source as the `content` that is given, or that the options or its fields suggest.

    `expects_corner` says that there are supplementary rows and columns, as `read_counts` takes it.
    """
    dialect = {name: options.pop(name) for name in FORMAT_OPTIONS & options.keys()}
    members = source.values() if isinstance(source, Mapping) else source
    if isinstance(source, Mapping | list | tuple) and all(isinstance(x, str) for x in members):
        content = content or "texts"
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[1] > 2:
        is_worded = all(isinstance(cell, str) and not is_number(cell) for cell in source[:20].flat)
        content = content or ("survey" if is_worded else None)
    if content == "survey":
        _refuse(options.keys() - _OF_SURVEYS, "a survey")
        return "survey", Responses.of(source, **options, **dialect)
    source, grid = rereadable(source), None
    if content != "texts" and options.keys() <= {*_OF_SURVEYS, "column"} and _has_fields(source):
        grid = peek_grid(source, **dialect)
    if grid and (read := _as_survey(grid, content, options, dialect.get("header"))):
        return "counts" if isinstance(read, Table) else "survey", replace(
            read, name=data_name(source)
        )
    if content == "counts":
        _refuse(options.keys() & TEXT_OPTIONS, "counts")
    else:
        options |= {"text": options.get("text")} if content == "texts" else {}
        if (corpus := read_corpus(source, grid, **options, **dialect)) is not None:
            return "texts", replace(corpus, name=data_name(source) or corpus.name)
    del grid
    try:
        table = read_counts(source, expects_corner, **options, **dialect)
    except LayoutError as error:
        if options or content or isinstance(error, UndecidedError):
            raise
        advice = f"For a survey pass content='survey' / --mca, and for texts {option('text')}."
        raise TableError(f"{error} {advice}") from error
    corpus = table if content else as_corpus(table)
    return "counts" if corpus is table else "texts", corpus


def _as_survey(
    grid: Grid, content: Content | None, options: dict[str, Any], header: bool | None
) -> Responses | Table | None:
    """Return a survey's lines, or a cross-table if two questions are named or stand alone."""
    grid = named_by_first_line(grid) if header is None else grid
    if any(map(is_frequency_name, grid.names)):  # A line of totals lacks some answers.
        ends = [field[-1].is_valid for field in grid.fields if len(field)]
        grid = without_total_line(grid, grid.usable(()), lambda: not all(ends))
    row, column = options.get("row"), options.get("column")
    skip = find_fields(grid, Options.of(skip=options.get("skip")).skip, "skip")
    given = {"skip": [j + 1 for j in skip], "missing": options.get("missing"), "header": True}
    fields = Fields(grid, Options.of(row=None if column else row, skip=given["skip"]))
    others = {j: p for j, p in fields.free.items() if not (p.is_position and p.is_distinct)}
    if (
        len(others) == 2
        and grid.has_header
        and all(p.is_text and p.is_question for p in others.values())
    ):
        pair = list(others)
    elif not (_counts_answers(fields, given) if fields.frequencies else fields.holds_answers()):
        return None
    elif column is None:
        note = decided("The fields hold answers to questions, so this is an MCA", "layout")
        return None if content else Responses.of(grid.noting(note), row=row, **given)
    elif row is None or any(p.role == "value" and not p.is_question for p in others.values()):
        return None  # The reader chooses the rest.
    if row is not None and column is not None:
        pair = [grid.find(row, "row"), grid.find(column, "column")]
    elif row is not None or column is not None:
        return None
    return crossed(Responses.of(grid, **given), pair[0], pair[1])


def _counts_answers(fields: Fields, given: dict[str, Any]) -> bool:
    """Say whether a table of frequencies crosses three or more questions, as a survey does."""
    if not (found := fields.frequencies) or len(found.factors) < 3:
        return False
    if fields.holds_answers():
        return True
    questions = [q for q in Responses.of(fields.grid, **given).questions().values() if q]
    asked = [q for q in questions if q.field in found.labels and not q.is_measure]
    is_few = all(fields.free[j].n_values <= MOST_ANSWERS for j in found.factors)
    return is_few and len(asked) > 2 and find_weights(questions) is not None


def _has_fields(source: Any) -> bool:
    is_matrix = isinstance(source, np.ndarray) and source.dtype.kind in "biuf"
    return not (is_matrix or isinstance(source, Table) or is_folder_of_texts(source))


def _refuse(names: set[str], what: str) -> None:
    for name in sorted(names):
        raise ParameterError(f"{option(name)} does not apply to {what}.")

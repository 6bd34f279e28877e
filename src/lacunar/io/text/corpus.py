"""Texts as the analyses read them: without function words, and with only the commoner others."""

from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import Any

from lacunar.data.notes import option
from lacunar.data.table import Table
from lacunar.io.formats.files import data_name
from lacunar.io.grid import Grid
from lacunar.io.layouts.detection import reading_of
from lacunar.io.read import as_table
from lacunar.io.text.documents import is_folder_of_texts
from lacunar.io.text.texts import function_words, is_of_words, read_texts
from lacunar.runtime.errors import ParameterError, TableError

FORMAT_OPTIONS = frozenset({"header", "separator", "decimal", "encoding", "sheet", "query"})
TEXT_OPTIONS = frozenset(signature(read_texts).parameters) - {"source", "options"}

# Judgements. With fewer columns, or fewer stop words among them, "a" or "no" is just a label.
_FEWEST_WORDS, _FEWEST_STOPS = 10, 3
_USUAL_WORDS = 1000  # A judgement: more words keep more detail, and let rare ones shape the axes.


def read_corpus(source: Any, grid: Grid | None = None, **options: Any) -> Table | None:
    """Return the counts of words, or None if neither the source nor an option speaks of texts.

    `grid` is the source's fields, if it has any. The options are those of `read_texts` and `read`.
    """
    wording = {name: options.pop(name) for name in TEXT_OPTIONS & options.keys()}
    others = sorted(options.keys() - FORMAT_OPTIONS)
    is_found = grid is not None and set(others) <= {"skip"} and reading_of(grid) == "texts"
    if not (is_found or is_folder_of_texts(source) or wording.keys() & {"text", "group"}):
        if not wording:
            return None
        with suppress(TableError):  # Short texts are left, which are no table at all.
            if is_of_words(table := as_table(source, "counts", **options)):
                return _usual(table, **wording)
    for name in others:
        raise ParameterError(f"{option(name)} does not apply to texts.")
    return replace(_usual(grid or source, **wording, **options), name=data_name(source))


def as_corpus(table: Table) -> Table:
    """Thin a table that counts every word of some texts, as if those had been read."""
    is_running = table.shape[1] >= _FEWEST_WORDS and function_words(table).sum() >= _FEWEST_STOPS
    return _usual(table) if is_running else table


def usual_wording(**options: Any) -> dict[str, Any]:
    """Return options of `read_texts`, with the defaults that the analyses add."""
    options.setdefault("stop_words", "auto")
    if not options.keys() & {"min_count", "min_documents"}:
        options.setdefault("max_words", _USUAL_WORDS)
    return options


def _usual(source: Any, **options: Any) -> Table:
    return read_texts(source, **usual_wording(**options))

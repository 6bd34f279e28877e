"""From answers to a table of indicators."""

from collections.abc import Sequence

import numpy as np

from lacunar.compute.kernel import Indices
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.table import Table
from lacunar.io.surveys.questions import MISSING, Question, parts_of
from lacunar.runtime.errors import TableError
from lacunar.runtime.memory import require_memory


def indicators(
    questions: Sequence[Question], separators: Sequence[str], rows: Labels
) -> tuple[Table, Indices]:
    """Return the lines by the categories, and the position of each category's question.

    A line has 1 for each question: in one category, or shared equally among several.
    """
    categories: list[str] = []
    choices, sizes = [], []
    for question, separator in zip(questions, separators, strict=True):
        values, chosen = _choices(question, separator)
        choices.append(np.where(chosen == UNKNOWN, UNKNOWN, chosen + len(categories)))
        categories += [f"{question.name}={value}" for value in values]
        sizes.append(len(values))
    if len(set(categories)) < len(categories):
        raise TableError("Two categories would get one label. Rename the fields that hold '='.")
    width = sum(map(len, choices))
    require_memory(24 * len(rows) * width, "The indicators", "Leave out some fields.")
    by_question = [c.take(q.codes, axis=1) for c, q in zip(choices, questions, strict=True)]
    indices = np.vstack(by_question).T.ravel()
    if width == len(questions):
        counts, shares = np.full(len(rows), width), np.ones(len(indices), np.float32)
    else:
        is_chosen = indices != UNKNOWN
        n_chosen = np.column_stack([(part != UNKNOWN).sum(axis=0) for part in by_question])
        counts, indices = n_chosen.sum(axis=1), indices[is_chosen]
        shares = np.repeat(1 / n_chosen.ravel(), n_chosen.ravel())
    cells = Cells(np.append(0, np.cumsum(counts, dtype=np.int64)), indices, shares, len(categories))
    table = Table(cells, rows, Labels.of(categories), "counts")
    return table, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)


def _choices(question: Question, separator: str) -> tuple[list[str], Indices]:
    """Return the categories, and a column for each different answer with those that it names.

    The last column, which `UNKNOWN` picks, is for no answer. `UNKNOWN` also pads the columns.
    """
    answers = [parts_of(value, separator) or [MISSING] for value in question.values]
    answers += [[MISSING]] * (question.n_answers < len(question.codes))
    values = list(dict.fromkeys(part for parts in answers for part in parts))
    if separator:
        values.sort(key=lambda value: (value == MISSING, value))
    positions = {value: k for k, value in enumerate(values)}
    chosen = np.full((max(map(len, answers)), len(answers)), UNKNOWN, np.int32)
    for column, parts in enumerate(answers):
        chosen[: len(parts), column] = sorted(map(positions.__getitem__, parts))
    return values, chosen

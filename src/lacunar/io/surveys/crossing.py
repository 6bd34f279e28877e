"""The table that crosses two questions of a survey."""

import numpy as np

from lacunar.compute.sparse.assemble import from_dense
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.notes import decided
from lacunar.data.table import Table
from lacunar.io.surveys.answers import Responses
from lacunar.io.surveys.indicators import indicators
from lacunar.io.surveys.questions import MISSING, Question
from lacunar.io.surveys.weights import find_weights, read_weights
from lacunar.runtime.errors import counted
from lacunar.runtime.memory import require_memory


def crossed(responses: Responses, row: int, column: int) -> Table:
    """Count the respondents who gave each pair of answers, by any weights that they have."""
    grid, missing = responses.grid, responses.missing
    fields = responses.questions()
    pair = [Question.read(grid, j, missing).tidied() for j in (row, column)]
    notes: list[str] = [decided(f"The table crosses {' and '.join(q.called for q in pair)}", "row")]
    weights = np.ones(len(grid))
    found = find_weights([question for question in fields.values() if question])
    if found and found.field not in (row, column):
        weights = np.nan_to_num(read_weights(grid, found.field, missing))
        notes.append(decided(f"Each line is weighted by {found.called}", "value"))
    if n_silent := int(np.sum((pair[0].codes == UNKNOWN) | (pair[1].codes == UNKNOWN))):
        notes.append(f"Left out {counted(n_silent, 'line')} with no answer to one of the two.")
    sides, labels = [], []
    for question in pair:
        table = indicators([question], [question.separator], Labels.numbered(len(grid)))[0]
        values = [label.removeprefix(f"{question.name}=") for label in table.columns]
        given = [k for k, value in enumerate(values) if value != MISSING]
        sides.append(table.cells.apply(np.ones_like).to_scipy()[:, given])
        labels.append(Labels.of([values[k] for k in given]))
    require_memory(24 * len(labels[0]) * len(labels[1]), "The cross-table", "Merge some answers.")
    counts = (sides[0].T @ (sides[1] * weights[:, None])).toarray(order="C")
    cells = from_dense(counts, counts != 0)
    return Table(cells, labels[0], labels[1], "counts", (*grid.notes, *notes))

"""Reading a file or frame with a line for each respondent, and deciding what each field is."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices
from lacunar.data.labels import Labels
from lacunar.data.notes import decided
from lacunar.data.table import Table
from lacunar.io.fields.names import is_id_name, key_of
from lacunar.io.fields.numbers import is_number
from lacunar.io.formats.files import data_name
from lacunar.io.formats.frames import with_categories
from lacunar.io.formats.header_footer import named_by_first_line
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid
from lacunar.io.options import FieldName, Options, option
from lacunar.io.surveys.field_lists import find_fields
from lacunar.io.surveys.indicators import indicators
from lacunar.io.surveys.questions import MISSING, Question
from lacunar.io.surveys.screening import MOST_DRAWN, unfit_to_be_active
from lacunar.io.surveys.weights import find_weights, given_weights, may_be_weights, read_weights
from lacunar.runtime.errors import ParameterError, TableError, counted, listed
from lacunar.runtime.threads import parallel_map

# What Qualtrics, SurveyMonkey, Microsoft Forms, LimeSurvey and KoboToolbox record of a response.
# A lone "status" or "duration" may be a question, so they count only where several meet.
_RECORD = re.compile(
    "(start|end|recorded|submit)date|(start|completion|lastmodified|submission)time|datestamp"
    "|(response|respondent|collector|uu)id|(recipient)?((first|last)name|email)|(email|ip)address"
    "|status|progress|duration|finished|lastpage|seed|submittedby|externalreference|customdata1"
    "|location(latitude|longitude)|distributionchannel|(user|start)language"
)
_FEWEST_RECORDS = 3


@dataclass(frozen=True)
class Responses:
    """The lines of a survey, with what the reader's options say of them."""

    grid: Grid
    row: FieldName | None = None
    skip: Sequence[FieldName] = ()
    missing: Sequence[str | float] = ()
    name: str = ""

    @classmethod
    def of(cls, source: Any, **options: Any) -> Self:
        """Open a file or a frame. The options are those of `lacunar.read` that suit a survey."""
        if isinstance(source, cls):
            return source
        if isinstance(source, np.ndarray) and source.ndim == 2:  # Not a matrix of counts.
            source = dict(enumerate(source.T))
        chosen = Options.of(**options)
        dialect = {k: v for k, v in options.items() if k not in ("row", "skip", "missing")}
        if hasattr(source, "isetitem") and not dialect:
            source = with_categories(source)
        grid = source if isinstance(source, Grid) else read_grid(source, **dialect)
        grid = named_by_first_line(grid) if chosen.header is None else grid
        grid = grid if grid.is_typed else grid.without_blank_lines()
        if not len(grid):
            raise TableError(f"{grid.source} has no lines of data.")
        return cls(grid, chosen.row, chosen.skip, chosen.missing, data_name(source))

    def questions(self, *others: int) -> dict[int, Question | None]:
        """Return the fields that are not skipped nor `others`, with None for essays and records."""
        grid = self.grid
        skipped = {*find_fields(grid, self.skip, "skip"), *others}
        usable = [j for j in grid.usable(()) if j not in skipped]

        def read(position: int) -> Question | None:
            try:
                return Question.read(grid, position, self.missing).tidied()
            except TableError:
                return None

        return dict(zip(usable, parallel_map(read, usable), strict=True))


class Roles(NamedTuple):
    """The fields that the user has given a part. `MCA` documents each."""

    variables: Sequence[FieldName] | Literal["auto"] | None
    supplementary_columns: Sequence[FieldName]
    numeric_columns: Sequence[FieldName]
    categorical_columns: Sequence[FieldName]
    weights: Any


class Answers(NamedTuple):
    """A survey, ready to be analysed.

    Attributes
    ----------
    table
        The lines by the categories of `variables`, active and supplementary.
    variable_of
        For each category, the position of its variable.
    is_supplementary, separators
        For each variable. A separator is "" unless the question takes several answers.
    numbers
        The lines by the `numeric` variables, with NaN for no answer.
    notes, caveats
        What was decided, and which fields were left out unasked.
    """

    table: Table
    variables: Labels
    variable_of: Indices
    is_supplementary: Flags
    separators: list[str]
    numeric: list[str]
    numbers: Floats | None
    weights: Floats | None
    weights_name: str | None
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()


def read_answers(responses: Responses, roles: Roles) -> Answers:
    """Sort the fields into variables, measures, weights and the rest, and code the answers."""
    return _Sorting(responses, roles).answers()


def read_new_answers(source: Any, separators: dict[str, str], known: Collection[str]) -> Table:
    """Code new lines' answers to the variables that `separators` names, as a fit did."""
    grid = Responses.of(source).grid
    questions = []
    for name in separators:
        position = grid.find(name, "column")
        named = replace(grid, names=[name] * len(grid.names))  # As the fit spelled it.
        questions.append(Question.read(named, position).tidied(known))

    return indicators(questions, [*separators.values()], _row_labels(grid, grid.index))[0]


@dataclass
class _Sorting:
    """One reading of a survey, which gathers notes as it goes."""

    responses: Responses
    roles: Roles
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        grid, roles, row = self.responses.grid, self.roles, self.responses.row
        self.grid, self.naming = grid, grid.index if row is None else grid.find(row, "row")
        self.screens = isinstance(roles.variables, str)
        self.is_listed = roles.variables is not None and not self.screens
        lists = roles if self.is_listed else roles._replace(variables=())
        self.active, self.supplementary, self.numeric, self.categorical = (
            set(find_fields(grid, getattr(lists, role), role)) for role in Roles._fields[:4]
        )
        for both in self.numeric & self.categorical:
            raise ParameterError(f"The {grid.called(both)} cannot be both numeric and categorical.")
        self.named = self.active | self.supplementary | self.numeric | self.categorical

    def answers(self) -> Answers:
        grid = self.grid
        fields = self._read_fields()
        weights, weighing = self._weights(fields)
        if self.is_listed:
            fields = [q for q in fields if q.field in self.named]
        fields = [q for q in fields if q.field != weighing and self._is_variable(q)]
        for name in _repeated([q.name for q in fields]):
            raise TableError(f"{grid.source} has two fields named {name!r}. Rename one.")
        measures = [q for q in fields if self._is_measure(q)]
        questions = [q for q in fields if q not in measures]
        if not questions:
            advice = f"To take numbers as categories, pass {option('categorical_columns')}."
            reasons = " ".join([advice] if measures else self.caveats[:3])
            raise TableError(f"{grid.source} has no categorical field. {reasons}")
        questions = self._screened(questions) if self.screens else questions
        self._tell_of(questions, measures, is_weighted=weights is not None)
        separators = [q.separator for q in questions]
        table, variable_of = indicators(questions, separators, _row_labels(grid, self.naming))
        return Answers(
            replace(table, notes=grid.notes, name=self.responses.name),
            Labels.of([q.name for q in questions]),
            variable_of,
            np.array([q.field in self.supplementary for q in questions]),
            separators,
            [q.name for q in measures],
            np.column_stack([q.by_line() for q in measures]) if measures else None,
            weights,
            None if weighing is None else grid.names[weighing],
            self.notes,
            self.caveats,
        )

    def _read_fields(self) -> list[Question]:
        grid, given = self.grid, self.roles.weights
        is_named = isinstance(given, str) and given != "auto"  # Then they need not be factorised.
        questions = self.responses.questions(*([grid.find(given, "weights")] if is_named else []))
        fields = {j: q for j, q in questions.items() if j != self.naming}
        for position in (j for j, question in fields.items() if question is None):
            self.caveats.append(f"The {grid.called(position)} holds no categories. It is left out.")
        records = [q for q in fields.values() if q and _RECORD.fullmatch(key_of(q.name))]
        if len(records) < _FEWEST_RECORDS:
            records = []
        records = [q for q in records if q.field not in self.named]
        if records:
            names = listed([q.name for q in records], 20)
            self.notes.append(f"Left out what the survey tool records of a response: {names}.")
            ids = (q.field for q in records if q.is_unique and key_of(q.name).endswith("id"))
            self.naming = next(ids, None) if self.naming is None else self.naming
        return [q for q in fields.values() if q and q not in records]

    def _weights(self, fields: list[Question]) -> tuple[Floats | None, int | None]:
        """Return the weights, and the field that holds them."""
        given, grid = self.roles.weights, self.grid
        if given is None:
            return None, None
        if np.ndim(given):
            return given_weights(given, grid), None
        if given != "auto":
            position = grid.find(given, "weights")
        elif (found := find_weights(fields)) and found.field not in self.named:
            position = found.field
        else:
            return None, None
        self.notes.append(decided(f"Each line is weighted by {grid.called(position)}", "weights"))
        return read_weights(grid, position, self.responses.missing), position

    def _is_variable(self, question: Question) -> bool:
        """Say whether a field is of any use. If not, say why, and let a first id name the lines."""
        use = "It is left out"
        if question.is_constant:
            fault = "is the same on every line"
        elif question.field in self.numeric | self.categorical:
            return True
        elif question.is_time:
            self.notes.append(f"Left out the times in {question.called}.")
            return False
        elif question.is_id and not (question.field in self.supplementary and question.is_measure):
            n_values, n_lines = len(question.labels), len(self.grid)
            fault = f"has {n_values:,} different values on {n_lines:,} lines, like an id"
            if self.naming is None and question.is_unique:
                self.naming, use = question.field, "It labels the rows"
        else:
            return True
        is_expected = question.field == 0 or is_id_name(question.name)
        told = self.notes if is_expected and question.is_unique else self.caveats
        told.append(f"The {question.called} {fault}. {use}.")
        return False

    def _screened(self, questions: list[Question]) -> list[Question]:
        """Make supplementary those that should shape no axis, and drop any that cannot be drawn."""
        free = [q for q in questions if q.field not in self.supplementary]
        for question, reason in unfit_to_be_active(free).items():
            if question.field in self.named:
                continue
            if len(question.labels) > MOST_DRAWN:
                questions = [q for q in questions if q is not question]
                self.caveats.append(f"The {question.called} {reason}. It is left out.")
            else:
                self.supplementary.add(question.field)
                finding = f"The {question.called} {reason}, so it is supplementary"
                self.notes.append(decided(finding, "variables"))
        return questions

    def _is_measure(self, question: Question) -> bool:
        if question.field in self.numeric:
            if question.numbers is None:
                words = [value for value in question.values if not is_number(value)]
                raise TableError(
                    f"{self.grid.source}: {question.called} is not numeric. It holds "
                    f"{listed(words)}. Name what stands for no answer with {option('missing')}."
                )
            return True
        return question.field not in self.categorical and question.is_measure

    def _tell_of(
        self, questions: list[Question], measures: list[Question], *, is_weighted: bool
    ) -> None:
        def names(fields: list[Question]) -> str:
            return listed([q.name for q in fields], 8)

        if guessed := [q for q in measures if q.field not in self.numeric]:
            finding = f"These numbers are set against the axes, and shape none: {names(guessed)}"
            self.notes.append(decided(finding, "categorical_columns"))
        for question in measures:
            if question.numbers is not None and (words := np.isnan(question.numbers)).any():
                strays = listed(question.labels.take(np.flatnonzero(words)))
                self.caveats.append(f"In {question.called}, {strays} is taken as no number.")
            if self.roles.weights is not None and not is_weighted and may_be_weights(question):
                finding = f"The {question.called} is taken as a measure, and weighs nothing"
                self.notes.append(decided(finding, "weights"))
        if recased := [word for q in questions for word in q.recased]:
            self.notes.append(
                f"Merged with the same answer in another letter case: {listed(recased, 8)}."
            )
        if several := [q for q in questions if q.separator]:
            self.notes.append(f"A respondent's several answers share one vote in {names(several)}.")
        if incomplete := [q for q in questions if q.n_answers < len(self.grid)]:
            self.notes.append(
                f"No answer is the category {MISSING!r} of "
                f"{counted(len(incomplete), 'variable')}: {names(incomplete)}."
            )


def _repeated(names: list[str]) -> list[str]:
    return [name for name in names if names.count(name) > 1]


def _row_labels(grid: Grid, field: int | None) -> Labels:
    if field is not None:
        ids = Question.read(grid, field)
        if ids.is_unique:
            return ids.labels.take(ids.codes)
        if field != grid.index:
            raise TableError(
                f"{grid.source}: {grid.called(field)} cannot label the rows, since some of its "
                "values repeat or are missing."
            )
    return Labels.numbered(len(grid))

"""Finding and checking the weights of a survey's lines."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.io.fields.frequencies import fills_crossing, is_frequency_name
from lacunar.io.fields.names import key_of, meaning_of, words_of
from lacunar.io.fields.numbers import to_numbers
from lacunar.io.grid import Grid
from lacunar.io.options import Options, option
from lacunar.io.surveys.questions import Question
from lacunar.runtime.errors import ParameterError, TableError

_WEIGHT = "(wt|wgt|wght|weights?|pond|ponderation|poids|peso|gewicht)"
_SURELY_WEIGHT = re.compile(
    rf"(survey|svy|sampl(e|ing)|samp|final|design|case|person|per|hh|post|p|d|psp|fnl){_WEIGHT}\w*"
    r"|wt(mec|int|ss)\w*"
)
_PERHAPS_WEIGHT = re.compile(rf"{_WEIGHT}\d*")


def may_be_weights(question: Question) -> bool:
    """Say whether a field has the name of sampling weights, and numbers that could be them."""
    is_named = _SURELY_WEIGHT.fullmatch(key_of(question.name)) or any(
        map(_PERHAPS_WEIGHT.fullmatch, words_of(question.name))
    )
    return bool(is_named) and question.numbers is not None and bool((question.numbers >= 0).all())


def find_weights(fields: Sequence[Question]) -> Question | None:
    """Return the field that holds frequencies or sampling weights, if one plainly does.

    A field called "weight" may be a body's. So it must also have fractions, and average about 1
    or, as weights that add up to a population do, over 300. These limits are judgements.
    """
    for question in fields:
        if _counts_lines(question, fields):
            return question
        if may_be_weights(question) and question.n_answers and not question.is_constant:
            mean = np.nanmean(question.by_line())
            is_scaled = question.has_fractions and (0.8 < mean < 1.25 or mean > 300)
            if is_scaled or _SURELY_WEIGHT.fullmatch(key_of(question.name)):
                return question
    return None


def read_weights(grid: Grid, field: int, missing: Sequence[str | float]) -> Floats:
    """Return a field's weights, with NaN for a blank."""

    def at(line: int) -> str:
        return grid.at(line, field)

    weights = to_numbers(
        grid.fields[field], at, Options(missing=tuple(missing)), grid.decimal
    ).values
    if (weights < 0).any():
        line = int(np.argmax(weights < 0))
        raise TableError(f"{at(line)} holds the weight {weights[line]:g}. None may be negative.")
    return weights


def given_weights(weights: Any, grid: Grid) -> Floats:
    """Check a list that has a weight for each line."""
    try:
        values = np.array(weights, np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape != (len(grid),) or (values < 0).any() or np.isinf(values).any():
        raise ParameterError(
            f"{option('weights')} must name a field, or give a finite number of at least 0 for "
            f"each of the {len(grid):,} lines of {grid.source}."
        )
    return values


def _counts_lines(counts: Question, fields: Sequence[Question]) -> bool:
    """Tell a table of frequencies, where no two lines have the same answers, from a question."""
    is_named = is_frequency_name(counts.name)
    if not (is_named or (meaning_of(counts.name).role == "value" and counts.is_measure)):
        return False
    numbers = counts.numbers
    others = [q for q in fields if q is not counts and not q.is_id]
    if numbers is None or not len(numbers) or not (numbers >= 0).all() or not others:
        return False
    answers = np.column_stack([q.codes for q in others])
    if len(np.unique(answers, axis=0)) < len(answers):
        return False
    sizes = [max(len(q.labels), 1) for q in others]
    is_filled = fills_crossing(counts.name, len(answers), sizes)
    if is_named:  # A judgement: a "frequency" of up to 12 may be an answer on a scale.
        return bool(numbers.max() > 12 or is_filled)
    return is_filled and len(answers) <= math.prod(sizes)

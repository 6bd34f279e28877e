"""The parts of a report that only a survey has: its questions, weights and passive answers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.survey.base import Survey
from lacunar.report.chart import MOST_AXES
from lacunar.report.page import Block, Folded, Listing, Section, Subheading
from lacunar.report.wording import in_a_list, percent, quoted, shown
from lacunar.runtime.errors import counted

NOTABLE = 2.0
"""Chance takes a test value beyond this about once in twenty."""

FEWEST_PEOPLE = 5
"""The usual least count for a normal approximation."""

_MOST_QUESTIONS, _MOST_ANSWERS = 60, 6


def survey_size(survey: Survey) -> str:
    """Say how many answered how many questions, and whether they are weighted."""
    lines, questions = survey.points("rows").margin.size, len(survey.active_variables_)
    size = f"the answers of {lines:,} {survey.nouns[0]} to {questions:,} questions"
    if survey.weights_ is None:
        return size
    if survey.has_frequencies:
        size = f"{lines:,} lines of answers to {questions:,} questions, which stand for "
        size += f"{survey.n_respondents_:,.0f} {survey.nouns[0]}"
    return f"{size}, weighted" + f" by {survey.weights_name_}" * bool(survey.weights_name_)


def survey_terms(survey: Survey) -> dict[str, str]:
    """Explain the terms that only a survey's page uses."""
    terms = {
        "Inertia": (
            f"How much the {survey.nouns[0]} differ in their answers. The percentage beside an "
            "axis is its share of this."
        ),
        "Category": "One answer to one question, written as question=answer.",
    }
    if survey.points("columns").margin.supplementary.any():
        terms["Test value"] = (
            "How far those who gave an answer lie from the average, in standard errors. Chance "
            "gives one beyond ±2 about once in twenty."
        )
    return terms


def by_question(survey: Survey, labels: Sequence[str]) -> dict[str, list[str]]:
    """Group categories by their questions, and keep of each its answer."""
    answers = defaultdict(list)
    questions = survey.variables_.take(survey.variable_of[survey.table_.columns.find(labels)])
    for label, question in zip(labels, map(str, questions), strict=True):
        answers[question].append(label.removeprefix(f"{question}="))
    return answers


def answers_in_words(survey: Survey, labels: Sequence[str]) -> str:
    """Write categories as a sentence would: “yes” or “maybe” to “Tea?”."""
    return in_a_list(
        [
            f"{' or '.join(quoted([answer]) for answer in answers)} to {quoted([question])}"
            for question, answers in by_question(survey, labels).items()
        ]
    )


def background(survey: Survey, axis: int) -> list[str]:
    """Name the supplementary answers and numbers that go most with each end of an axis."""
    lines = survey.describe_axes()
    lines = lines[(lines.axis == axis + 1) & (lines.role == "supplementary")]
    lines = lines[(lines.kind == "numeric") | lines.label.isin(_background_answers(survey))]
    ends = []
    for tests in -lines.test_value, lines.test_value:
        own = lines.loc[tests[tests >= NOTABLE].nlargest(2).index]
        numbers = [f"higher {quoted([name])}" for name in own.label[own.kind == "numeric"]]
        answers = answers_in_words(survey, list(own.label[own.kind != "numeric"]))
        ends.append(in_a_list([*numbers, *filter(None, [answers])]))
    return ends


def _background_answers(survey: Survey) -> list[str]:
    """Return the supplementary categories that enough people chose for a test to mean much."""
    shares = survey.category_shares_[survey.points("columns").margin.supplementary]
    return list(shares.index[shares * survey.n_respondents_ >= FEWEST_PEOPLE])


def survey_section(survey: Survey) -> Section:
    """Say which questions each axis is about, and how the other variables go with it."""
    ratios = _by_axis(survey.correlation_ratios_, "Question")
    is_active = survey.correlation_ratios_.index.isin(list(survey.active_variables_))
    text = (
        "The share of each axis that a question's answers explain. At 100%, a person's answer "
        "tells their place on the axis; at 0%, it says nothing of it."
    )
    blocks: list[Block] = [text, _strongest(ratios[is_active], ".0%")]
    if isinstance(survey, Sparsity):
        shares = _by_axis(survey.variable_contributions_, "")
        kept = (own[own > 0].sort_values(ascending=False).index for _, own in shares.items())
        lines = {"": shares.columns, "The questions that make it": [list(own) for own in kept]}
        blocks.insert(0, Listing.of(pd.DataFrame(lines)))
    if not is_active.all() or len(survey.numeric_correlations_):
        text = "These supplementary variables did not shape the axes, and are set against them."
        blocks += [Subheading("Background variables"), text]
    if not is_active.all():
        caption = "The share of each axis that they explain."
        blocks += [_strongest(ratios[~is_active], ".0%", caption), _marks(survey)]
    if len(survey.numeric_correlations_):
        caption = (
            "Correlations, from −1 to 1. A positive one rises towards the axis's positive end."
        )
        blocks.append(
            _strongest(_by_axis(survey.numeric_correlations_, "Number"), "+z.2f", caption)
        )
    if passive := survey.passive_categories_:
        text = (
            f"{counted(len(passive), 'answer')} had no part in the axes or the map, so that a few "
            "people could not take them over. The other answers of those people count as usual."
        )
        given = survey.category_shares_[passive]
        names = "; ".join(f"{shown(name, 300)} ({percent(s)})" for name, s in given.items())
        listing = Folded(
            "These passive answers, with the share who gave each", names, is_open=len(passive) <= 40
        )
        blocks += [Subheading("Answers left out"), text, listing]
    return Section("Questions", blocks)


def _by_axis(frame: pd.DataFrame, heading: str) -> pd.DataFrame:
    frame = frame.iloc[:, :MOST_AXES]
    frame = frame.set_axis([f"Axis {k + 1}" for k in range(frame.shape[1])], axis=1)
    return frame.rename_axis(heading)


def _strongest(frame: pd.DataFrame, form: str, caption: str = "") -> Listing:
    """List the lines that matter most to any axis, in the order of the first."""
    main = frame.iloc[np.argsort(-frame.abs().max(axis=1).to_numpy())[:_MOST_QUESTIONS]]
    if len(main) < len(frame):
        caption += f" The {len(main)} strongest of {len(frame):,} are shown."
    main = main.sort_values("Axis 1", key=abs, ascending=False, kind="stable").reset_index()
    return Listing.of(main, dict.fromkeys(frame.columns, form), caption.strip())


def _marks(survey: Survey) -> Listing:
    """List the supplementary categories that lie clearly to one side of each axis."""
    tests = _by_axis(survey.test_values_.loc[_background_answers(survey)], "")
    lines = []
    for axis, values in tests.items():
        ends = values[values <= -NOTABLE].nsmallest, values[values >= NOTABLE].nlargest
        texts = ([f"{n} ({v:+.1f})" for n, v in end(_MOST_ANSWERS).items()] for end in ends)
        lines.append([axis, *(text or "None" for text in texts)])
    frame = pd.DataFrame(lines, columns=["", "Negative end", "Positive end"])
    return Listing.of(frame, None, "The answers that lie clearly to one side, with test values.")

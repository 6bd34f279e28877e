"""Finding the questions that would take a survey's axes for no good reason."""

from collections.abc import Sequence

import numpy as np

from lacunar.compute.kernel import Indices
from lacunar.data.labels import UNKNOWN
from lacunar.io.surveys.questions import Question

# Judgements. A variable's inertia grows with its categories, so one of fifty states outweighs ten
# scales, and with hundreds it cannot even be drawn. In fewer lines, answers may agree by chance.
MOST_ACTIVE, MOST_DRAWN, _FEWEST_LINES, _FEWEST_LEFT, _SAMPLE = 20, 200, 50, 3, 500


def unfit_to_be_active(questions: Sequence[Question]) -> dict[Question, str]:
    """Return those with too many categories, or that only recode another, each with its reason.

    At least three questions are left.
    """
    reasons = {
        q: f"has {len(q.labels):,} categories"
        for q in questions
        if len(q.labels) > MOST_ACTIVE and not q.separator
    }
    if len(questions) - len(reasons) < _FEWEST_LEFT:
        return {}
    rest = [q for q in questions if q not in reasons and not q.separator]
    if not rest or len(rest[0].codes) < _FEWEST_LINES:
        return reasons
    sample = np.array([q.codes[:: len(q.codes) // _SAMPLE + 1] for q in rest])
    for source, codes in zip(rest, sample, strict=True):
        for other in (rest[k] for k in np.flatnonzero(_follow(sample, codes))):
            is_open = other is not source and not {source, other} & reasons.keys()
            has_room = len(questions) - len(reasons) > _FEWEST_LEFT
            if is_open and has_room and _follow(other.codes[None], source.codes)[0]:
                reasons[other] = f"follows from {source.called}"
    return reasons


def _follow(others: Indices, codes: Indices) -> np.ndarray:
    """Flag the `others` that vary, and are a function of `codes`, where that has an answer."""
    others, codes = others[:, codes != UNKNOWN], codes[codes != UNKNOWN]
    if len(codes) < _FEWEST_LINES:
        return np.zeros(len(others), np.bool_)
    _, firsts, inverse = np.unique(codes, return_index=True, return_inverse=True)
    is_function = (others[:, firsts][:, inverse] == others).all(axis=1)
    highest = others.max(axis=1, keepdims=True)
    return np.asarray(is_function & ((others != highest) & (others != UNKNOWN)).any(axis=1))

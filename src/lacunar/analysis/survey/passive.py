"""Choosing the categories that take no part in the axes."""

import re
from collections.abc import Sequence

import numpy as np

from lacunar.compute.kernel import Flags, Floats
from lacunar.io.surveys.answers import Answers
from lacunar.io.surveys.questions import MISSING, codes_for_no_answer
from lacunar.runtime.errors import UnknownLabelError, suggestion

RARE = 0.05
"""The share of respondents below which a category is rare, by Le Roux and Rouanet's rule."""

_NO_OPINION = re.compile(
    r"(i )?(do ?n.?t|do not) know|dk|(i.d |i would )?(prefer|rather) not( to)? (say|answer)"
    r"|refus(ed|al)|no (answer|response)|not (applicable|answered|asked|stated)|missing|unknown"
    r"|nsp|ne sai[st] pas|sans réponse|wei(ß|ss) nicht|keine angabe|no sabe|ns/nc",
    re.IGNORECASE,
)


def find_passive(
    wanted: str | float | Sequence[str | float], answers: Answers, shares: Floats
) -> Flags:
    """Flag the passive categories of the active variables. `MCA` says what may be `wanted`."""
    labels, variable_of = answers.table.columns, answers.variable_of
    names = [str(name) for name in answers.variables]
    values = np.array([x[len(names[k]) + 1 :] for x, k in zip(labels, variable_of, strict=True)])
    is_candidate = ~answers.is_supplementary[variable_of] & (shares > 0)
    passive = np.zeros(len(labels), np.bool_)
    for entry in [wanted] if isinstance(wanted, str | int | float) else wanted:
        if entry == "auto":
            passive |= _automatic(values, answers, shares, is_candidate)
        elif isinstance(entry, str):
            named = (values == entry) | (np.array(labels.tolist()) == entry)
            if not named.any() and entry != MISSING:
                raise UnknownLabelError(
                    f"The survey has no category {entry!r} to make passive."
                    f"{suggestion(entry, [*labels[:10_000], *values[:10_000].tolist()])}"
                )
            passive |= named
        else:
            passive |= shares < entry
    return passive & is_candidate


def _automatic(values: np.ndarray, answers: Answers, shares: Floats, is_candidate: Flags) -> Flags:
    """Flag non-response in all its forms, and the rare categories."""
    variable_of, is_blank = answers.variable_of, values == MISSING
    silent = is_blank | np.array([bool(_NO_OPINION.fullmatch(value)) for value in values])
    for own in np.split(np.arange(len(values)), np.flatnonzero(np.diff(variable_of)) + 1):
        given = own[~is_blank[own]]
        if len(given) == 1:  # A box that is ticked or left blank.
            silent[own] = False
        elif all(re.fullmatch(r"-?\d+", value) for value in values[given]):
            silent[given] = codes_for_no_answer(values[given].astype(np.float64))
    # Where answers are spread so thinly that most are rare, rare is what stands out among those.
    mean = 1 / np.bincount(variable_of)[variable_of]
    is_rare = shares < RARE * (1 - 1e-9)
    is_thin = np.bincount(variable_of, shares * is_rare) > np.bincount(variable_of, shares) / 2
    if np.sum(~is_thin & ~answers.is_supplementary) < 2:
        is_rare &= ~is_thin[variable_of] | (shares < mean / 2)
    return np.asarray((silent | is_rare) & is_candidate)

"""Choosing the categories that take no part in the axes."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Flags, Floats
from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.io.surveys.answers import Answers
from lacunar.io.surveys.questions import MISSING, codes_for_no_answer
from lacunar.runtime.errors import UnknownLabelError, suggestion

Wanted = str | float | Sequence[str | float]

RARE = 0.05
"""The share of respondents below which a category is rare, by Le Roux and Rouanet's rule."""

# Judgements. Fewer such lines make no axis, and more are the design of the survey.
_FEW_DROPOUTS, _MANY_DROPOUTS = 0.02, 0.5
_NO_OPINION = re.compile(
    r"(i )?(do ?n.?t|do not) know|dk|(i.d |i would )?(prefer|rather) not( to)? (say|answer)"
    r"|refus(ed|al)|no (answer|response)|not (applicable|answered|asked|stated)|missing|unknown"
    r"|nsp|ne sai[st] pas|sans réponse|wei(ß|ss) nicht|keine angabe|no sabe|ns/nc",
    re.IGNORECASE,
)


def entries_of(wanted: Wanted | None) -> list[str | float]:
    """Return `passive_categories` as a list."""
    return (
        [] if wanted is None else [wanted] if isinstance(wanted, str | int | float) else [*wanted]
    )


def find_passive(wanted: Wanted, answers: Answers, shares: Floats) -> Flags:
    """Flag the passive categories of the active variables. `MCA` says what may be `wanted`."""
    labels, values = answers.table.columns, _values(answers)
    passive = np.zeros(len(labels), np.bool_)
    for entry in entries_of(wanted):
        if entry == "auto":
            passive |= _non_response(answers) | _rare(answers, shares)
        elif isinstance(entry, str):
            named = (values == entry) | (np.array(labels.tolist(), object) == entry)
            if not named.any() and entry != MISSING:
                raise UnknownLabelError(
                    f"The survey has no category {entry!r} to make passive."
                    f"{suggestion(entry, [*labels[:10_000], *values[:10_000]])}"
                )
            passive |= named
        else:
            passive |= shares < entry
    return passive & ~answers.is_supplementary[answers.variable_of]


def find_dropouts(answers: Answers, lines: Flags) -> Flags:
    """Flag those of the `lines` that answer under half of the active questions, if they matter.

    They share the lack of every common answer, so they make an axis even though that is passive.
    """
    is_active = ~answers.is_supplementary
    silent = _non_response(answers) & is_active[answers.variable_of]
    if not silent.any():
        return np.zeros_like(lines)
    n_silent = SparsePlusLowRank(answers.table.cells) @ silent.astype(np.float64)
    found = lines & (n_silent > is_active.sum() / 2 + 1e-6)
    dropouts: Flags = found & (_FEW_DROPOUTS <= found.sum() / lines.sum() < _MANY_DROPOUTS)
    return dropouts


def _values(answers: Answers) -> NDArray[np.object_]:
    starts = [len(str(name)) + 1 for name in answers.variables]
    pairs = zip(answers.table.columns, answers.variable_of, strict=True)
    return np.array([label[starts[k] :] for label, k in pairs], object)


def _non_response(answers: Answers) -> Flags:
    """Flag the categories that say "no answer", in words or in a code."""
    values = _values(answers)
    is_blank: Flags = values == MISSING
    silent = is_blank | np.array([bool(_NO_OPINION.fullmatch(value)) for value in values])
    for own in np.split(np.arange(len(values)), np.flatnonzero(np.diff(answers.variable_of)) + 1):
        given = own[~is_blank[own]]
        if len(given) == 1:  # A box that is ticked or left blank.
            silent[own] = False
        elif all(re.fullmatch(r"-?[0-9]+", value) for value in values[given]):
            silent[given] = codes_for_no_answer(values[given].astype(np.float64))
    return np.asarray(silent, np.bool_)


def _rare(answers: Answers, shares: Floats) -> Flags:
    """Where nearly all variables are spread so thinly, rare is under half of a variable's mean."""
    variable_of, is_rare = answers.variable_of, shares < RARE * (1 - 1e-9)
    is_thin = np.bincount(variable_of, shares * is_rare) > np.bincount(variable_of, shares) / 2
    if np.sum(~is_thin & ~answers.is_supplementary) < 2:
        is_rare &= ~is_thin[variable_of] | (2 * shares * np.bincount(variable_of)[variable_of] < 1)
    return is_rare

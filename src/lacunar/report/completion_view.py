"""What plots and pages are told of a filled table."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lacunar.compute.kernel import Floats

LEVEL = 0.9
"""Of the intervals that are shown."""

BARELY = 0.9
"""A judgement: an error above this share of the simple guess's is hardly a gain."""


class Timing(NamedTuple):
    """Each row's time and group, and how to name them.

    Attributes
    ----------
    moments
        Each row's time in the table's own words.
    """

    times: Floats
    moments: list[str]
    groups: Floats
    group_names: list[str]


@dataclass(frozen=True)
class Completion:
    """A table in the order of its rows, its fills, and how good they are.

    Attributes
    ----------
    values
        The modelled `fields`, with NaN holes.
    fills
        As `Imputer.intervals` gives them, with `row` as a position.
    errors
        As `Imputer.errors_`.
    method
        What the fills were made from, in words.
    summary
        What the program printed.
    """

    labels: list[str]
    fields: list[str]
    values: Floats
    timing: Timing | None
    fills: pd.DataFrame
    errors: pd.DataFrame
    method: str
    cautions: list[str]
    summary: str


def barely_helped(errors: pd.DataFrame) -> list[str]:
    """Name the fields that are filled hardly better than by a simple guess, which itself errs."""
    is_weak = (errors.error > BARELY * errors.simple_error) & (errors.simple_error > 0)
    return list(errors.field[is_weak])


def error_text(error: float, measure: str) -> str:
    """Write an error for a reader.

    >>> error_text(12345.6, "RMSE"), error_text(0.04567, "RMSE"), error_text(0.125, "share wrong")
    ('12,346', '0.0457', '12% wrong')
    """
    if pd.isna(error):
        return "unknown"
    if measure != "RMSE":
        return f"{error:.0%} wrong"
    return f"{error:,.0f}" if 100 <= error < 1e12 else f"{error:.3g}"

"""Combining the analyses of several filled tables."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtr, stdtrit

from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Level, Positive, check_value

if TYPE_CHECKING:
    import pandas as pd


def pool(
    estimates: Any, variances: Any, *, level: float = 0.95, df: float | None = None
) -> "pd.DataFrame":
    """Combine one analysis of each table from `Imputer.sample`, by Rubin's (1987) rules.

    The estimate is the mean of the m estimates. Its variance is the mean of their variances, plus
    1 + 1/m times the variance between them. The result has a line for each quantity: `estimate`,
    `standard_error`, `lower`, `upper`, `df`, `p_value` (against 0), and `missing_information`,
    the share of the variance that the holes cause.

    Parameters
    ----------
    estimates
        For each table a number, an array, or a Series, whose labels name the lines.
    variances
        The squares of their standard errors, in the same form, or covariance matrices.
    level
        The coverage of the interval.
    df
        The degrees of freedom that the analysis would have with no holes. Give it for a small
        table, for Barnard and Rubin's (1999) correction.

    Examples
    --------
    >>> pool([1.0, 1.2, 1.1], [0.04, 0.05, 0.03]).iloc[0, :2].round(3).tolist()
    [1.1, 0.231]
    """
    import pandas as pd

    check_value("level", level, Level)
    check_value("df", df, Positive | None)
    try:
        table = pd.DataFrame(_lines(estimates)).astype(float)
        spreads = pd.DataFrame([_diagonal(line) for line in _lines(variances)]).astype(float)
    except (TypeError, ValueError) as fault:
        raise ParameterError(f"Give estimates and variances for each table: {fault}.") from fault
    if set(spreads.columns) == set(table.columns):
        spreads = spreads[table.columns]
    if len(table) < 2 or spreads.shape != table.shape:
        raise ParameterError(
            f"Pooling needs at least 2 tables, and a variance for each estimate. The estimates "
            f"are {len(table)} x {table.shape[1]}, and the variances {len(spreads)} x "
            f"{spreads.shape[1]}."
        )
    values, squares, m = table.to_numpy(), spreads.to_numpy(), len(table)
    if not np.isfinite([values, squares]).all() or (squares < 0).any():
        raise ParameterError(
            "Every estimate must be finite, and every variance finite and not negative."
        )
    estimate, between = values.mean(axis=0), (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = squares.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.nan_to_num(between / total)
        freedom = (m - 1) / share**2
        if df is not None:
            freedom = 1 / (1 / freedom + (df + 3) / ((df + 1) * df * (1 - share)))
        error = np.sqrt(total)
        reach = error * stdtrit(freedom, (1 + level) / 2)
        p_values = 2 * stdtr(freedom, -np.abs(estimate) / error)
    fields = {
        "estimate": estimate,
        "standard_error": error,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "df": freedom,
        "p_value": p_values,
        "missing_information": share + (1 - share) * 2 / (freedom + 3),
    }
    return pd.DataFrame(fields, table.columns)


def _lines(source: Any) -> list[Any]:
    lines = [line for _, line in source.iterrows()] if hasattr(source, "iterrows") else source
    return [line if hasattr(line, "iloc") else np.atleast_1d(line) for line in lines]


def _diagonal(line: Any) -> Any:
    if line.ndim == 1:
        return line
    import pandas as pd

    return pd.Series(np.diag(line), pd.DataFrame(line).columns)

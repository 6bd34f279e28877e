"""What a fitted NMF says about itself: warnings of wasted factors, and a rank's stability."""

from collections.abc import Iterable

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.data.table import Table
from lacunar.models.convergence import Factors
from lacunar.runtime.errors import ConvergenceWarning, counted, listed, warn


def warn_of_lone_cells(table: Table, rows: Floats, columns: Floats) -> None:
    """Warn of a factor that has nine tenths of its squares in one count of `table`."""
    if min(table.shape) < 5 * rows.shape[1]:  # Then small factors are what was asked for.
        return
    rows, columns = rows**2, columns**2
    is_lone = rows.max(0) * columns.max(0) > 0.9 * rows.sum(0) * columns.sum(0)
    for k in np.flatnonzero(is_lone)[:1]:
        cell = [table.rows[int(rows[:, k].argmax())], table.columns[int(columns[:, k].argmax())]]
        warn(
            f"Factor {k + 1} fits little but one large count, at {listed(cell)}. "
            "Pass loss='kl' / --loss kl, which suits counts."
        )


def warn_of_dead_factors(shares: Floats, is_penalised: bool) -> None:
    """Warn of factors whose `shares` of the fitted cells are 0."""
    if n_dead := int(np.sum(shares == 0)):
        cause = "the penalties left nothing of" if is_penalised else "the table has no use for"
        warn(
            f"Of {counted(len(shares), 'factor')}, {cause} {n_dead}. "
            f"Lower {'the penalties or ' if is_penalised else ''}n_components.",
            ConvergenceWarning,
        )


def stability(fits: Iterable[Factors], rank: int) -> tuple[float, float]:
    """Return the cophenetic correlation and the dispersion of the columns' consensus matrix.

    Its entries are the share of the fits in which two columns have the same largest factor. Both
    figures are 1 if the fits agree (Brunet and others, 2004; Kim and Park, 2007).
    """
    from scipy.cluster.hierarchy import cophenet, linkage
    from scipy.spatial.distance import pdist

    sized = (fit.columns[:, :rank] * np.linalg.norm(fit.rows[:, :rank], axis=0) for fit in fits)
    apart = pdist(np.column_stack([columns.argmax(axis=1) for columns in sized]), "hamming")
    if not len(apart):
        return 1.0, 1.0
    heights = cophenet(linkage(apart, "average"))
    is_flat = min(np.ptp(apart), np.ptp(heights)) < 1e-12
    correlation = 1.0 if is_flat else float(np.corrcoef(apart, heights)[0, 1])
    return correlation, float(np.mean((2 * apart - 1) ** 2))

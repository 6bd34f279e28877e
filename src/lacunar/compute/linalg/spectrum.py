"""Summaries of a table's singular values."""

from lacunar.compute.linalg.operator import SparsePlusLowRank
from lacunar.compute.linalg.svd import truncated_svd
from lacunar.compute.sparse.cells import Cells


def spectral_norm(cells: Cells, tol: float) -> float:
    """Return the top singular value, with absent cells as 0."""
    return float(truncated_svd(SparsePlusLowRank(cells), 1, tol=tol, dtype=cells.dtype).values[0])


def noise_level(cells: Cells) -> float:
    """Return √(cells / rows) + √(cells / columns): about the spectral norm of unit noise."""
    return float(sum((max(cells.size, 1) / length) ** 0.5 for length in cells.shape))

"""Uncertainty for a matrix that one model fills, and what to beware of in its pattern of holes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from lacunar.compute.kernel import Floats
from lacunar.compute.linalg.dense import reciprocal, spread
from lacunar.compute.sparse.connected import connected_blocks
from lacunar.data.labels import Labels
from lacunar.data.table import Table
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.variants import fit_quietly
from lacunar.models.completion.gaussian_em import GaussianEM
from lacunar.models.completion.soft_impute import SoftImpute
from lacunar.models.completion.stack.domain import Domain
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.joint import Joint
from lacunar.models.completion.stack.spread import GRID
from lacunar.runtime.errors import counted, listed

# Judgements. Beyond this many columns the stack takes minutes. Beyond the few, it also needs
# twice as many rows as columns and this share of the cells, or a model of low rank does better.
_MOST_COLUMNS, _FEW_COLUMNS, _LEAST_SHARE = 100, 25, 0.25


def is_wide_or_sparse(values: Floats) -> bool:
    """Say whether numbers with holes are a matrix for one model, and no frame of records."""
    n_rows, n_columns = values.shape
    if n_columns <= _FEW_COLUMNS:
        return False
    is_sparse = np.isnan(values).mean() > 1 - _LEAST_SHARE
    return bool(n_columns > min(_MOST_COLUMNS, n_rows / 2) or is_sparse)


def dense_values(table: Table) -> Floats:
    """Return a table's cells, with NaN holes."""
    return np.where(spread(table.cells.apply(np.ones_like)) > 0, spread(table.cells), np.nan)


def normal_forecast(fills: Floats, errors: Floats, limits: Floats) -> Forecast:
    """Return the forecast of cells with normal errors."""
    domain = Domain(fills[:0], False, False, *limits, *limits)
    return Forecast(domain, fills[:, None], errors, ndtri(GRID), 0 * errors)


def draws(model: Recommender, table: Table, errors: Floats, n: int, seed: int) -> Iterator[Floats]:
    """Yield `table` in full `n` times, each from the model as fitted to a bootstrap sample.

    `errors` are the columns' held-out RMSEs, for a model that has no noise of its own.
    """
    fitted = model.table_
    for random in (np.random.default_rng([seed, 2, k]) for k in range(n)):
        if isinstance(model, GaussianEM):
            old, new = (
                (dense_values(t) - model.means_) * reciprocal(model.units_) for t in (fitted, table)
            )
            start = np.vstack([0 * model.means_, model.standard_covariance_])
            joint = Joint(start[None], model.shrinkage_).resampled(old, random)
            yield model.means_ + model.units_ * (joint.means(new) + joint.noise(new, random))
        else:
            assert isinstance(model, SoftImpute)
            rows = np.sort(random.integers(fitted.shape[0], size=fitted.shape[0], dtype=np.int32))
            sample = replace(fitted, cells=fitted.cells.take(rows), rows=Labels.numbered(len(rows)))
            again = fit_quietly(model.clone(penalty=model.penalty_), sample)
            filled = np.asarray(again.complete(table))
            yield filled + np.nan_to_num(errors) * random.standard_normal(filled.shape)


def weak_support(table: Table, model: Recommender) -> list[str]:
    """Say where the observed cells are too few, or too loosely tied, to settle the holes."""
    cells, cautions = table.cells, []
    everything = (np.ones(length, np.bool_) for length in cells.shape)
    if (n_blocks := int(connected_blocks(cells.apply(np.ones_like), *everything)[1].max()) + 1) > 1:
        cautions.append(
            f"The cells form {n_blocks:,} blocks that share no row or column. Nothing ties them "
            "together, so the cells between them get little more than column means."
        )
    rank = len(model.singular_values_) if isinstance(model, SoftImpute) else 0
    thin = np.flatnonzero(
        (cells.counts > 0) & (cells.counts < min(rank, cells.size / len(cells.counts) / 4))
    )
    if len(thin):
        cautions.append(
            f"{counted(len(thin), 'row')} with fewer cells than the rank, {rank}, and far fewer "
            f"than usual, will lean towards the column means: {listed(table.rows.take(thin))}."
        )
    return cautions

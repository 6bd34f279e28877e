"""Multiple imputation: drawing all of a table's holes together.

Each hole follows its own forecast. A Gaussian that is fitted to a bootstrap sample ties the holes
of a row to each other, and moves them all as the doubt about its parameters allows.
"""

from dataclasses import replace

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.models.completion.stack.model import Forecasts, Holes, Stack

# The stack has more parameters than the Gaussian that stands in for it, whose shrinkage also damps
# the bootstrap. With 1 here, simulated 95% intervals for a slope covered about 90%.
_MORE_DOUBT = 1.4


def draw(stack: Stack, forecasts: Forecasts, random: np.random.Generator) -> list[Floats]:
    """Return one value for each hole, in the order of `forecasts.holes`."""
    sheet, encoding, fitted = forecasts.sheet, stack.encoding, stack.gaussians.rows
    redrawn = stack.gaussians.resampled(stack.sheet, random)
    expected, variances = fitted.means(sheet.columns), fitted.variances(sheet.columns)
    values, columns = sheet.values.copy(), sheet.columns.copy()
    for j, rows, forecast in forecasts.holes:
        if forecast.domain.is_nominal:  # Classes come first, each given those before it.
            chances = forecast.probabilities()
            usual = chances.mean(axis=0)
            before = encoding.as_targets(j, expected[rows], usual)
            after = encoding.as_targets(j, redrawn.means(columns[rows]), usual)
            doubt = np.minimum(chances * (1 - chances) / (before * (1 - before) + 1e-9), 1)
            moved = replace(forecast, centres=chances + (after - before) * np.sqrt(doubt))
            normals = _along_runs(
                random.standard_normal(len(rows)), Holes(j, rows, forecast), forecasts
            )
            values[rows, j] = moved.draws(normals)
            columns[rows, encoding.own(j)] = encoding.indicators(j, values[rows, j])
    doubts = redrawn.means(sheet.columns) - expected
    noise = redrawn.means(columns) + redrawn.noise(columns, random) - expected - doubts
    for holes in forecasts.holes:
        j, rows, forecast = holes
        if not forecast.domain.is_nominal:
            k = encoding.own(j).start
            shift, own = (part[rows, k] / np.sqrt(variances[rows, k]) for part in (doubts, noise))
            shift = _MORE_DOUBT * shift
            # The forecast's spread was measured on held-out cells, so it holds this doubt already.
            normals = (shift + _along_runs(own, holes, forecasts)) / np.sqrt(1 + np.mean(shift**2))
            values[rows, j] = forecast.draws(normals)
    return [values[rows, j] for j, rows, _ in forecasts.holes]


def _along_runs(normals: Floats, holes: Holes, forecasts: Forecasts) -> Floats:
    """Make each standard normal number follow that of the hole before it in its run."""
    series = forecasts.sheet.timeline.series[holes.rows]
    continues = np.append(False, (np.diff(holes.rows) == 1) & (np.diff(series) == 0))
    shares = holes.forecast.persistence
    links = continues * np.sqrt(shares * np.roll(shares, 1))
    out, reach = normals * np.sqrt(1 - links**2), 1
    while links.any():  # The recursion out[i] += links[i] out[i - 1], doubling its reach.
        out[reach:] += links[reach:] * out[:-reach]
        links[reach:] = links[reach:] * links[:-reach]
        reach *= 2
    return np.asarray(out)

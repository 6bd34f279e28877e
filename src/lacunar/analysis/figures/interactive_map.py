"""The factor map for the browser: hover, zoom, search, and a choice of axes."""

from typing import Any

import numpy as np

from lacunar.analysis.base import SIDES
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.figures.layers import (
    COLOURS,
    SHAPES,
    Layer,
    axis_title,
    key_of,
    labelled_sides,
)
from lacunar.analysis.sparse.sparsity import Sparsity
from lacunar.analysis.survey.base import Survey
from lacunar.analysis.ward_cut import WardCut
from lacunar.compute.kernel import Floats
from lacunar.report.chart import MOST_AXES, Cloud, chart, kept
from lacunar.report.style import MUTED


def interactive_map(
    analysis: Correspondence, clusters: WardCut | None = None
) -> dict[str, Any] | None:
    """Return the chart of both sides, or of the side in `clusters`. One axis has none."""
    axes = list(range(min(analysis.n_components_, MOST_AXES)))
    if len(axes) < 2:
        return None
    sides = SIDES if clusters is None else [clusters.points.side]
    layers = [Layer.of(analysis, side, axes, None, clusters) for side in sides]
    clouds = [_cloud(analysis, layer) for layer in layers]
    if n := len(centres := layers[0].centres()):
        clouds.append(
            Cloud(
                noun="clusters",
                shape="square",
                colour=MUTED,
                names=[f"Cluster {k + 1}" for k in range(n)],
                total=n,
                coordinates=centres,
                shares=np.ones_like(centres),
                groups=np.arange(1, n + 1),
            )
        )
    return chart(clouds, [axis_title(analysis, axis) for axis in axes], key_of(analysis, layers))


def _cloud(analysis: Correspondence, layer: Layer) -> Cloud:
    points, side, n_axes = layer.points, layer.points.side, layer.coordinates.shape[1]
    is_named = side in labelled_sides(analysis)
    lines = kept(len(layer.positions), is_named=is_named)
    positions = layer.positions[lines]
    mass: Floats | None = points.masses[positions]
    mass_of = "of all counts" + ", once damped" * analysis.robust_
    if isinstance(analysis, Survey):
        mass = analysis.category_shares_.to_numpy()[positions] if side == "columns" else None
        mass_of = f"of the {analysis.nouns[0]} gave this answer"
    return Cloud(
        noun=analysis.noun(side),
        shape=SHAPES[side],
        colour=COLOURS[side],
        names=analysis.names(side, positions),
        total=len(layer.positions),
        coordinates=layer.coordinates[lines],
        shares=layer.shares[lines],
        is_named=is_named,
        contributes=not isinstance(analysis, Sparsity),
        is_sparse=layer.is_sparse,
        cos2=points.cos2[positions, :n_axes],
        mass=mass,
        mass_of=mass_of,
        hollow=layer.is_hollow[lines],
        groups=None if layer.groups is None else layer.groups[lines],
    )

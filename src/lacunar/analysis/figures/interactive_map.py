"""The factor map as a Vega chart: hover, zoom, search, and a choice of axes.

`templates/map.json` holds the chart. Users' labels enter it only as data.
"""

import json
from importlib.resources import files
from typing import Any

import numpy as np

from lacunar.analysis.base import SIDES
from lacunar.analysis.ca.correspondence import Correspondence
from lacunar.analysis.figures.layers import Layer, axis_title, usual_scaling
from lacunar.report.style import shown

_MOST_POINTS, _MOST_AXES = 5000, 5
_MOST_FOR_SVG = 2000


def interactive_map(analysis: Correspondence) -> dict[str, Any] | None:
    """Return the chart of the main points of each side, or None if there is only one axis."""
    axes = list(range(min(analysis.n_components_, _MOST_AXES)))
    if len(axes) < 2:
        return None
    chart: dict[str, Any] = json.loads(
        (files("lacunar.report") / "templates" / "map.json").read_text("utf-8")
    )
    layers = [Layer.of(analysis.points(side), axes, usual_scaling(analysis)) for side in SIDES]
    points = chart["data"][0]["values"] = [p for layer in layers for p in _records(analysis, layer)]
    n_left_out = sum(len(layer.positions) for layer in layers) - len(points)
    titles = [axis_title(analysis, axis) for axis in axes]
    signals = {signal["name"]: signal for signal in chart["signals"]}
    signals["titles"]["value"] = titles
    signals["nouns"]["value"] = [noun.capitalize() for noun in analysis.nouns]
    signals["anonymous"]["value"] = analysis.counts_per_observation > 1
    signals["omitted"]["value"] = f"; {n_left_out:,} minor ones are left out" * bool(n_left_out)
    for name in "across", "up":
        signals[name]["bind"] |= {"options": axes, "labels": titles}
    chart["usermeta"] = {"renderer": "svg" if len(points) <= _MOST_FOR_SVG else "canvas"}
    return chart


def _records(analysis: Correspondence, layer: Layer) -> list[dict[str, Any]]:
    points, positions = layer.points, layer.positions[:_MOST_POINTS]
    coordinates, n_axes = layer.coordinates[:_MOST_POINTS], layer.coordinates.shape[1]
    decimals = 4 - int(np.log10(np.abs(coordinates).max()))
    fields = {
        "name": [shown(name, 120) for name in analysis.names(points.side, positions)],
        "side": [SIDES.index(points.side)] * len(positions),
        "active": points.margin.active[positions].astype(int).tolist(),
        "mass": (points.margin.totals[positions] / points.margin.grand_total).round(7).tolist(),
        "at": coordinates.round(decimals).tolist(),
        "contribution": (points.vectors[positions, :n_axes] ** 2).round(6).tolist(),
        "cos2": points.cos2[positions, :n_axes].round(3).tolist(),
    }
    return [dict(zip(fields, line, strict=True)) for line in zip(*fields.values(), strict=True)]

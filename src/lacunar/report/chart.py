"""The data of an interactive map, which `templates/map.js` draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.data.labels import Labels
from lacunar.report.style import MUTED, colour_of
from lacunar.report.wording import shortened

Shape = Literal["circle", "triangle", "square"]

MOST_AXES = 5

_MOST_NAMED, _MOST_UNNAMED = 100_000, 10_000  # A point takes about 60 bytes of the page.
_FEW_NUMBERS = 60  # A judgement: so few line numbers may well be looked up.
_LIMITS = 44, 26  # The characters of a label, on a wide map and on a narrow one.
_STEPS = 20_000  # Coordinates are whole numbers up to this, which is finer than a zoom needs.


class Key(NamedTuple):
    """An entry of a map's key."""

    name: str
    shape: Shape
    colour: str
    is_hollow: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Cloud:
    """Points of one kind. Arrays have a line for each, and where it fits a field for each axis.

    Attributes
    ----------
    total
        How many there are, with those that are not given here.
    shares
        What each counts for on each axis, as a share. The largest are named first.
    contributes, is_sparse
        The shares are contributions, to be shown; a point with none is faint.
    mass, mass_of
        Each one's share of a whole, and words such as "of all counts".
    groups
        The cluster of each, or 0.
    """

    noun: str
    shape: Shape
    colour: str
    names: Sequence[str]
    total: int
    coordinates: Floats
    shares: Floats
    is_named: bool = True
    contributes: bool = False
    is_sparse: bool = False
    cos2: Floats | None = None
    mass: Floats | None = None
    mass_of: str = ""
    hollow: Flags | None = None
    groups: Offsets | None = None


def chart(
    clouds: Sequence[Cloud], axes: Sequence[str], key: Sequence[Key], *, is_equal: bool = True
) -> dict[str, Any]:
    """Return a map of these clouds, on the `axes` so titled. They have equal units, or not."""
    unit = max(float(np.abs(cloud.coordinates).max(initial=0)) for cloud in clouds) / _STEPS or 1.0
    n_groups = max((int(c.groups.max()) for c in clouds if c.groups is not None), default=0)
    return {
        "axes": list(axes),
        "unit": unit,
        "is_equal": is_equal,
        "colours": [MUTED, *map(colour_of, range(1, n_groups + 1))],
        "key": [entry._asdict() for entry in key],
        "clouds": [_packed(cloud, unit) for cloud in clouds],
    }


def kept(n: int, *, is_named: bool) -> Offsets:
    """Choose which of `n` points, the main ones first, a page holds: those, or an even sample."""
    if is_named:
        return np.arange(min(n, _MOST_NAMED))
    return np.linspace(0, n - 1, min(n, _MOST_UNNAMED)).round().astype(np.int64)


def are_numbered(labels: Labels) -> bool:
    """Say whether labels only count many lines, from 0 or from 1, and so tell a reader nothing."""
    if len(labels) <= _FEW_NUMBERS:
        return False
    sample = [str(label) for label in labels[:1000]]
    return all(text.isdecimal() and len(text) < 12 and int(text) <= len(labels) for text in sample)


def _packed(cloud: Cloud, unit: float) -> dict[str, Any]:
    """Write numbers as short integers. With `keep`, what is not 0 does not round to it."""

    def whole(values: Floats | None, scale: float, *, keep: bool = False) -> Any:
        if values is None:
            return None
        return np.maximum((values * scale).round(), keep * (values > 0)).astype(int).T.tolist()

    names = shortened(cloud.names, 200)
    is_long = max(map(len, names)) > min(_LIMITS)
    cuts = [shortened(names, limit) if is_long else [] for limit in _LIMITS]
    plain = ("noun", "shape", "colour", "total", "is_named", "contributes", "is_sparse", "mass_of")
    return {name: getattr(cloud, name) for name in plain} | {
        "names": names,
        "short": [{i: text for i, text in enumerate(cut) if text != names[i]} for cut in cuts],
        "at": (cloud.coordinates / unit).round().astype(int).T.tolist(),
        "pull": whole(np.sqrt(cloud.shares), 1000, keep=True),
        "cos2": whole(cloud.cos2, 100),
        "mass": whole(cloud.mass, 1e5, keep=True),
        "hollow": [] if cloud.hollow is None else np.flatnonzero(cloud.hollow).tolist(),
        "groups": None if cloud.groups is None else cloud.groups.tolist(),
    }

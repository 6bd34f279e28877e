"""The look and the marks that figures share, and how users' text gets into them."""

import colorsys
import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from lacunar.compute.kernel import Floats
from lacunar.report.wording import percent, shortened
from lacunar.report.wording import shown as shown

INK, MUTED, RULE, FAINT = "#1f2933", "#616e7c", "#cbd2d9", "#eef1f4"
BLUE, ORANGE = "#1d64a8", "#c8501e"
PALETTE = (
    *(BLUE, ORANGE, "#13866b", "#8a4fb0", "#a87900"),
    *("#c43d7d", "#1693b0", "#5d7a1f", "#7a5138", "#22262b"),
    *("#5b5bf0", "#8c1030", "#2fa32f", "#d032d0", "#0b4a44", "#38207a"),
)
"""Colours for groups. All are dark enough to serve as text on white."""

LINE = 0.17
"""Inches for one bar, or one labelled line of a heat map."""

PHONE_WIDTH = 3.5
"""Inches, of 100 pixels: what a screen of 390 leaves. Text of 7.5 points is then 10.4 pixels."""

_ON_PHONE = ContextVar("on_phone", default=False)
_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, which otherwise takes pyplot."""
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


@contextmanager
def for_phone() -> Iterator[None]:
    """Draw the figures that are made inside at a phone's width, with their text at full size."""
    token = _ON_PHONE.set(True)
    try:
        yield
    finally:
        _ON_PHONE.reset(token)


def on_phone() -> bool:
    """Say whether figures are being drawn for a phone."""
    return _ON_PHONE.get()


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, unknown to pyplot. A phone's is narrower."""
    size = PHONE_WIDTH if on_phone() else width, height
    figure = _Figure(size, dpi=100, facecolor="white", layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def panels(
    n: int, width: float, height: float, *, across: int = 3, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return `n` panels, each of this size, in lines of `across`. On a phone they are stacked."""
    across = 1 if on_phone() else min(n, across)
    n_lines = -(-n // across)
    figure = new_figure(width * across, height * n_lines)
    axes: list[Axes] = []
    for k in range(n):
        beside = axes[-1] if sharey and k % across else None
        axes.append(figure.add_subplot(n_lines, across, k + 1, sharey=beside))
        axes[-1].tick_params(labelleft=beside is None)
    return figure, axes


def tidy(ax: Axes, title: str = "", x: str = "", y: str = "", *, grid: Any = None) -> None:
    """Give a panel its words, light rules, and a grid along "x" or "y"."""
    size = 9.5 if on_phone() else 11
    ax.set_title(_folded(title, 26), loc="left", size=size, weight="bold", color=INK, **literal())
    ax.set_xlabel(_folded(x, 30), size=9.5, color=INK, **literal())
    ax.set_ylabel(y, size=9.5, color=INK, **literal())
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(RULE)
    ax.tick_params(color=RULE, labelcolor=MUTED, labelsize=8.5)
    ax.set_axisbelow(True)
    if grid:
        ax.grid(axis=grid, color=FAINT)


def tidy_key(bar: Colorbar, name: str) -> None:
    """Give a heat map's key its name, and the look of a panel."""
    bar.set_label(name, size=9.5, color=INK)
    bar.ax.tick_params(color=RULE, labelcolor=MUTED, labelsize=8.5)
    bar.ax.spines[:].set_visible(False)


def curve(ax: Axes, x: Floats, y: Floats, chosen: float | None = None) -> None:
    """Draw a line through some points, and a rule at the `chosen` x."""
    ax.plot(x, y, "o-", color=BLUE, markersize=4, linewidth=1.3)
    if chosen is not None:
        ax.axvline(chosen, color=ORANGE, linewidth=1, linestyle="--", label="Chosen")


def name_lines(
    ax: Axes, names: Sequence[object], colours: list[str] | None = None, limit: int = 36
) -> None:
    """Write one name beside each of the positions 0, 1, 2, from the top down."""
    limit = min(limit, 22) if on_phone() else limit
    ax.set_yticks(range(len(names)), shortened(names, limit), **literal())
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, labelcolor=INK)
    for label, colour in zip(ax.get_yticklabels(), colours or [], strict=False):
        label.set_color(colour)


def share_bars(series: dict[str, Floats], total: str) -> Figure:
    """Draw each axis's share of the `total`, for one series or two."""
    figure = new_figure(8, 3.1)
    ax = figure.add_subplot()
    n_axes, n_paired = max(map(len, series.values())), min(map(len, series.values()))
    for place, (name, shares) in enumerate(series.items()):
        is_paired = (np.arange(len(shares)) < n_paired) & (len(series) > 1)
        x = np.arange(1, len(shares) + 1) + is_paired * (place - 0.5) * 0.46
        bars = ax.bar(x, shares, 0.44 if len(series) > 1 else 0.6, color=PALETTE[place])
        bars.set_label(name)
        if n_axes <= (5 if on_phone() and len(series) == 1 else 0 if on_phone() else 15):
            ax.bar_label(bars, [percent(s) for s in shares], padding=2, size=7.5, color=INK)
    ax.set_xticks(range(1, n_axes + 1, n_axes // 20 + 1))
    ax.margins(y=0.12)
    ax.set_xlim(0.4, max(n_axes, 3) + 0.6)
    ax.yaxis.set_major_formatter(as_percent)
    tidy(ax, x="Axis", y=f"Share of the {total}", grid="y")
    if len(series) > 1:
        ax.legend(frameon=False, fontsize=9)
    return figure


def as_percent(share: float, _: object) -> str:
    """Format a tick."""
    return f"{100 * share:.4g}%"


def footnote(figure: Figure, text: str) -> None:
    """Write a line under a figure."""
    figure.supxlabel(_folded(text, 52), x=0.01, ha="left", size=8.5, color=MUTED, **literal())


def colour_of(group: int) -> str:
    """Return the colour of a group, counted from 1. Beyond the palette, each has a new hue."""
    if group <= len(PALETTE):
        return PALETTE[group - 1]
    turn = (0.25 + 0.381966 * group) % 1  # The golden angle keeps neighbours far apart.
    return to_hex(colorsys.hls_to_rgb(turn, (0.28, 0.4, 0.5)[group % 3], 0.6))


def literal() -> dict[str, Any]:
    """Return the keywords with which matplotlib takes text as it is: `$` starts no formula."""
    return {"parse_math": False, "usetex": False, "family": _fonts()}


def _folded(text: str, width: int) -> str:
    return textwrap.fill(text, width) if on_phone() else text


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"]

"""The look and the marks that figures share, and how users' text gets into them."""

import io
import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import textalloc
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from lacunar.compute.kernel import Floats
from lacunar.report.wording import percent

INK, MUTED, RULE, FAINT = "#1f2933", "#616e7c", "#cbd2d9", "#eef1f4"
BLUE, ORANGE = "#1d64a8", "#c8501e"
PALETTE = (
    *(BLUE, ORANGE, "#13866b", "#8a4fb0", "#a87900"),
    *("#c43d7d", "#1693b0", "#5d7a1f", "#7a5138", "#4d5866"),
)
"""Colours for groups. All are dark enough to serve as text on white."""

LINE = 0.17
"""Inches for one bar, or one labelled line of a heat map."""

_WIDE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, which otherwise takes pyplot."""
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


class Label(NamedTuple):
    """A name, and the point that it belongs to."""

    side: str
    text: str
    place: Floats
    colour: str


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, unknown to pyplot."""
    figure = _Figure((width, height), dpi=100, facecolor="white", layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def tidy(ax: Axes, title: str = "", x: str = "", y: str = "", *, grid: Any = None) -> None:
    """Give a panel its words, light rules, and a grid along "x" or "y"."""
    ax.set_title(title, loc="left", size=11, weight="bold", color=INK, **literal())
    ax.set_xlabel(x, size=9.5, color=INK, **literal())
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


def name_lines(ax: Axes, names: list[str], colours: list[str] | None = None) -> None:
    """Write one name beside each of the positions 0, 1, 2, from the top down."""
    ax.set_yticks(range(len(names)), [shown(name) for name in names], **literal())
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
        if n_axes <= 15:
            ax.bar_label(bars, [percent(s) for s in shares], padding=2, size=7.5, color=INK)
    ax.set_xticks(range(1, n_axes + 1, n_axes // 20 + 1))
    ax.margins(y=0.12)
    ax.set_xlim(0.4, max(n_axes, 3) + 0.6)
    ax.yaxis.set_major_formatter(as_percent)
    tidy(ax, x="Axis", y=f"Share of the {total}", grid="y")
    if len(series) > 1:
        ax.legend(frameon=False, fontsize=9)
    return figure


def place_labels(ax: Axes, labels: list[Label]) -> list[Label]:
    """Write the labels that find room, and return those."""
    if not labels:
        return []
    x, y = np.array([label.place for label in labels]).T
    _, _, texts, lines = textalloc.allocate(
        ax,
        x,
        y,
        [label.text for label in labels],
        x_scatter=x,
        y_scatter=y,
        textsize=8 if len(labels) > 40 else 9.5,
        textcolor=[label.colour for label in labels],
        linecolor=[label.colour for label in labels],
        linewidth=0.5,
        plot_kwargs={"alpha": 0.6},
        margin=0.003,
        min_distance=0.006,
        max_distance=0.085,
        nbr_candidates=240,
        draw_all=False,
        auto_ha=False,
        va="bottom",
        zorder=4,
        bbox={"facecolor": "white", "alpha": 0.55, "linewidth": 0, "pad": 0},
        **literal(),
    )
    for line in filter(None, lines):
        for part in np.atleast_1d(line):
            ends = ax.transData.transform(part.get_xydata())
            part.set_visible(np.linalg.norm(ends[1] - ends[0]) > 10)  # Adjacent needs no pointer.
    return [label for label, text in zip(labels, texts, strict=True) if text is not None]


def as_percent(share: float, _: object) -> str:
    """Format a tick."""
    return f"{100 * share:.4g}%"


def footnote(figure: Figure, text: str) -> None:
    """Write a line under a figure."""
    figure.supxlabel(text, x=0.01, ha="left", size=8.5, color=MUTED, **literal())


def colour_of(group: int) -> str:
    """Return the colour of a group, counted from 1."""
    return PALETTE[(group - 1) % len(PALETTE)]


def literal() -> dict[str, Any]:
    """Return the keywords with which matplotlib takes text as it is: `$` starts no formula."""
    return {"parse_math": False, "usetex": False, "family": _fonts()}


def shown(label: object, limit: int = 36) -> str:
    r"""Return a label on one line, without control codes, and cut to `limit` characters.

    >>> shown("a\nb\x00"), shown("abcdef", 4)
    ('a b�', 'abc…')
    """
    text = " ".join(str(label).split())
    text = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return "".join("\ufffd" if _is_unprintable(c) else c for c in text)


def _is_unprintable(character: str) -> bool:
    reorders = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return (
        reorders or character in "\ufffe\uffff" or unicodedata.category(character) in ("Cc", "Cs")
    )


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"]

"""The look that all figures share, and how users' text gets into them."""

import io
import unicodedata
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from lacunar.compute.kernel import Floats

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

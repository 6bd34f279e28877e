"""The plots that say how well a matrix was completed."""

from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from lacunar.compute.kernel import Floats, Offsets
from lacunar.report import style
from lacunar.report.completion_view import LEVEL, Completion
from lacunar.report.saving import Plots, draw
from lacunar.report.wording import shortened
from lacunar.runtime.errors import ParameterError, listed
from lacunar.runtime.files import PathLike

# Judgements: what a reader can take in.
_MOST_BANDS, _MOST_NAMES, _MOST_POINTS = 300, 40, 150


class Imputation(Protocol):
    """The searches of a fitted `Imputer`."""

    model_: Any
    penalty_steps_: Floats
    shrinkage_steps_: Floats


class Stretch(NamedTuple):
    """Some rows of one field and group, in the order of time."""

    field: str
    title: str
    rows: Offsets


def plot(
    imputer: Imputation, table: Completion, kind: str | None, path: PathLike | None, **options: Any
) -> Figure:
    """Draw one of the plots of a fitted imputer."""
    named: Plots = {"columns": columns, "holes": holes, "series": series}
    plots: Plots = {name: partial(function, table) for name, function in named.items()}
    return draw({"path": partial(penalty_path, imputer), **plots}, imputer, kind, path, options)


def penalty_path(imputer: Imputation) -> Figure:
    """Draw the held-out error along each model's search, and Soft-Impute's rank along its own."""
    model, soft, gaussian = imputer.model_, imputer.penalty_steps_, imputer.shrinkage_steps_
    panels: list[tuple[str, str, str, Floats, Floats, float | None]] = []
    if len(soft):
        penalty = getattr(model, "penalty_", None)
        panels += [
            ("Soft-Impute", "Penalty", "Held-out RMSE", soft[:, 0], soft[:, 2], penalty),
            ("Its rank", "Penalty", "Rank", soft[:, 0], soft[:, 1], penalty),
        ]
    if len(gaussian):
        shrinkage = getattr(model, "shrinkage_", None)
        sizes, errors = gaussian.T
        panels += [("Gaussian EM", "Shrinkage, in rows", "Held-out RMSE", sizes, errors, shrinkage)]
    if not panels:
        raise ParameterError("No penalty was searched: it was given, or no cell could be spared.")
    figure = style.new_figure(max(3.1 * len(panels), 5), 3.2)
    for ax, (title, x, y, sizes, heights, chosen) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        style.curve(ax, sizes, heights, chosen)
        if (sizes > 0).all():
            ax.set_xscale("log")
            is_short = sizes.max() < 200 * sizes.min()
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_short else (1,), numticks=8))
            ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
            ax.xaxis.set_minor_formatter(NullFormatter())
        if y == "Rank":
            ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.invert_xaxis()
        style.tidy(ax, title, x, y, grid="y")
    style.footnote(figure, "Models grow more flexible to the right. The dashed line is the choice.")
    return figure


def columns(table: Completion, *, n: int = 40) -> Figure:
    """Draw the errors of the `n` fields with most holes, as shares of the simple guess's."""
    lines = table.errors.query("simple_error > 0").nlargest(n, "holes")
    lines = lines.assign(share=lines.error / lines.simple_error).sort_values("share")
    figure = style.new_figure(7.5, 0.9 + 0.18 * max(len(lines), 5))
    ax = figure.add_subplot()
    colours = np.where(lines.share < 1, style.BLUE, style.ORANGE)
    ax.barh(range(len(lines)), lines.share, 0.72, color=colours)
    ax.axvline(1, color=style.MUTED, linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.tidy(ax, "", "Held-out error, as a share of the simple guess's", grid="x")
    style.name_lines(ax, list(lines.field))
    return figure


def holes(table: Completion) -> Figure:
    """Draw where the holes are, a line for each field. A pixel may be several cells."""
    shares = np.isnan(table.values).T.astype(np.float32)
    n_fields, n_rows = shares.shape
    for axis, length in enumerate(shares.shape):
        cuts = np.unique(np.linspace(0, length, _MOST_BANDS + 1).astype(np.int64))
        shares = np.add.reduceat(shares, cuts[:-1], axis)
        shares /= np.expand_dims(np.diff(cuts), 1 - axis)
    named = _spaced(n_fields, _MOST_NAMES)
    figure = style.new_figure(8.4, 0.8 + 0.19 * max(len(named), 4))
    ax, edges = figure.add_subplot(), (-0.5, n_rows - 0.5, n_fields - 0.5, -0.5)
    colours = LinearSegmentedColormap.from_list("holes", [style.FAINT, style.ORANGE])
    ax.imshow(shares, colours, vmin=0, vmax=1, aspect="auto", interpolation="none", extent=edges)
    style.tidy(ax)
    ax.set_yticks(
        named,
        shortened([table.fields[j] for j in named], 14 if style.on_phone() else 30),
        **style.literal(),
    )
    _name_ticks(ax, np.arange(n_rows), table.labels, 2 if style.on_phone() else 4)
    return figure


def series(
    table: Completion, *, n: int = 6, field: str | None = None, group: str | None = None
) -> Figure:
    """Draw `n` series with their fills: those with most holes, or of one field or group."""
    if not (chosen := stretches(table, n, field, group)) or table.timing is None:
        raise ParameterError("There is no such series with filled numbers. A series needs a time.")
    figure, axes = style.panels(len(chosen), 4.4, 2.3, across=2)
    for ax, (name, title, rows) in zip(axes, chosen, strict=True):
        times, values = table.timing.times[rows], table.values[rows, table.fields.index(name)]
        fills = table.fills[table.fills.field == name].set_index("row").reindex(rows)
        best, lower, upper = (fills[part].to_numpy(float) for part in ("value", "lower", "upper"))
        ax.vlines(times, lower, upper, color=style.ORANGE, alpha=0.35, linewidth=1.6)
        ax.plot(times, np.where(np.isnan(values), best, values), color=style.RULE, linewidth=0.8)
        ax.plot(times, values, ".-", color=style.BLUE, markersize=3, linewidth=1)
        ax.plot(times, best, "o", color=style.ORANGE, markersize=3)
        style.tidy(ax, title, grid="y")
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        _name_ticks(ax, times, [table.timing.moments[row] for row in rows], 3)
    style.footnote(figure, f"Blue is observed. Orange is filled, with its {LEVEL:.0%} interval.")
    return figure


def stretches(
    table: Completion, n: int, field: str | None = None, group: str | None = None
) -> list[Stretch]:
    """Choose series to draw. Fields and groups take turns, and a long series is cut short."""
    if (timing := table.timing) is None:
        return []
    if field is not None and field not in table.fields:
        raise ParameterError(f"There is no field {field!r}. Choose from {listed(table.fields)}.")
    fills = table.fills.dropna(subset="lower")
    cells = pd.DataFrame({"field": fills.field, "group": timing.groups[fills.row]})[
        ~np.isnan(timing.times[fills.row])
    ]
    pairs = (
        cells.value_counts()
        .reset_index()
        .sort_values(["count", "field", "group"], ascending=[False, True, True])
    )
    pairs["name"] = np.array(timing.group_names or [""], object)[pairs.group.astype(int)]
    pairs = pairs[
        ((pairs.field == field) | (field is None)) & ((pairs.name == group) | (group is None))
    ]
    turns = pairs.groupby("field").cumcount() + pairs.groupby("group").cumcount()
    chosen = []
    for name, code, _, label in pairs.iloc[np.argsort(turns, kind="stable")[:n]].to_numpy():
        rows = np.flatnonzero((timing.groups == code) & ~np.isnan(timing.times))
        rows = rows[np.argsort(timing.times[rows], kind="stable")]
        # The stretch with most changes between holes and values shows most of both.
        is_hole = np.isnan(table.values[rows, table.fields.index(name)])
        changes = np.append(0, np.cumsum(np.diff(is_hole)))
        length = min(len(rows), _MOST_POINTS)
        start = int((changes[length - 1 :] - changes[: len(rows) - length + 1]).argmax())
        title = ", ".join(style.shown(part, 22) for part in (name, label) if part)
        chosen.append(Stretch(name, title, rows[max(start - 10, 0) : start + length + 10]))
    return chosen


def _spaced(length: int, n: int) -> Offsets:
    return np.unique(np.linspace(0, length - 1, min(n, length)).round().astype(np.int64))


def _name_ticks(ax: Axes, places: Floats | Offsets, names: list[str], n: int) -> None:
    """Name a few evenly spaced points, with the outer names turned inwards."""
    chosen = np.unique(
        np.searchsorted(places, np.linspace(places[0], places[-1], n)).clip(0, len(places) - 1)
    )
    texts = shortened([names[k] for k in chosen], 16 if style.on_phone() else 22)
    if max(map(len, texts)) > 10 and n == 3:
        chosen, texts = chosen[[0, -1]], [texts[0], texts[-1]]
    ax.set_xticks(places[chosen], texts, **style.literal())
    ax.get_xticklabels()[0].set_horizontalalignment("left")
    ax.get_xticklabels()[-1].set_horizontalalignment("right")

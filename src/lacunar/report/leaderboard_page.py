"""The page that compares recommenders."""

from collections.abc import Mapping
from typing import Any, Protocol

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lacunar.data.table import Table
from lacunar.report.page import Block, Facts, Listing, Notes, Picture, Section, write_page
from lacunar.report.style import BLUE, MUTED, ORANGE, name_lines, new_figure, tidy
from lacunar.runtime.files import PathLike
from lacunar.validation.splits import Split

_ERRORS = ("rmse", "mae")
_NAMES = {
    "ndcg": "nDCG",
    "precision": "Precision",
    "recall": "Recall",
    "hit_rate": "Hit rate",
    "map": "MAP",
    "mrr": "MRR",
    "rmse": "RMSE",
    "mae": "MAE",
}
_TRAITS = {
    "coverage": ("Coverage", "Share of the catalogue in any list"),
    "popularity_bias": ("Popularity bias", "1 matches users' own choices"),
    "lift": ("Audience lift", "1 is a random audience"),
}
_PAIRED = (
    "Lines are 95% intervals from resampling the users. The right panel compares each model with "
    "the best on the same users: a line that crosses 0 is not clearly behind."
)


class Comparison(Protocol):
    """What is shown of an `Evaluation`, which describes each member."""

    @property
    def records(self) -> Mapping[str, Any]: ...
    @property
    def table(self) -> Table: ...
    @property
    def split(self) -> Split | None: ...
    @property
    def n(self) -> int: ...
    @property
    def n_test_cells(self) -> int: ...
    def leaderboard(self) -> pd.DataFrame: ...
    def intervals(self, metric: str) -> pd.DataFrame: ...
    def verdict(self) -> list[str]: ...


def write_report(evaluation: Comparison, path: PathLike, title: str) -> None:
    """Write the verdict, the leaderboard and its plots."""
    board = evaluation.leaderboard().sort_values("ndcg", ascending=False, kind="stable")
    table, split = evaluation.table, evaluation.split
    held_out = split.describe(table) if split else "a separate test table"
    sizes = {"users": table.shape[0], "items": table.shape[1], table.kind: table.n_cells}
    facts = {
        name: f"{n:,}" for name, n in (sizes | {"test cells": evaluation.n_test_cells}).items()
    }

    sections = []
    if board.ndcg.notna().any():
        relevant = f"rated {table.scale.liked:.3g} or more" if table.kind == "ratings" else "bought"
        aim = f"A list of {evaluation.n} should find the held-out items that its user {relevant}."
        picture = Picture.of(_intervals(evaluation, "ndcg"), "nDCG by model", _PAIRED)
        traits = Picture.of(_traits(board), "Coverage, popularity bias and lift by model")
        listing = _listing(board, [name for name in _NAMES if name not in _ERRORS])
        sections.append(Section("Lists", [f"{aim} Higher is better.", picture, listing, traits]))
    if board.rmse.notna().any():
        picture = Picture.of(_intervals(evaluation, "rmse"), "RMSE by model", _PAIRED)
        listing = _listing(board.dropna(subset="rmse").sort_values("rmse"), list(_ERRORS))
        aim = "The error of predicted ratings. Lower is better, but it does not make good lists."
        sections.append(Section("Ratings", [aim, picture, listing]))
    fits = pd.DataFrame(
        {
            "Model": board.index,
            "Seconds to fit": board.fit_seconds,
            "Seconds to score": board.score_seconds,
            "Result": [
                evaluation.records[name].summary.rpartition("\n")[2] for name in board.index
            ],
        }
    )
    sections.append(Section("Fits", [Listing.of(fits, dict.fromkeys(fits.columns[1:3], ".2f"))]))
    opening: list[Block] = [Facts(facts), Notes(evaluation.verdict())]
    write_page(path, title, f"Held out: {held_out}.", opening, sections)


def _listing(board: pd.DataFrame, metrics: list[str]) -> Listing:
    frame = board[metrics].rename(columns=_NAMES).rename_axis("Model").reset_index()
    return Listing.of(frame, dict.fromkeys(_NAMES.values(), ".4f"))


def _intervals(evaluation: Comparison, metric: str) -> Figure:
    spans = evaluation.intervals(metric).sort_values(metric, ascending=metric in _ERRORS)
    figure = new_figure(9, 1.1 + 0.32 * len(spans))
    own, paired = figure.subplots(1, 2, sharey=True)
    _dots(own, spans[metric], spans.low, spans.high)
    _dots(paired, spans[metric] - spans[metric].iloc[0], spans.gap_low, spans.gap_high)
    paired.axvline(0, color=MUTED, linewidth=0.8)
    tidy(own, _NAMES[metric], grid="x")
    tidy(paired, "Difference from the best", grid="x")
    name_lines(own, list(spans.index))
    paired.tick_params(axis="y", length=0)
    return figure


def _dots(
    ax: Axes, values: "pd.Series[float]", lows: "pd.Series[float]", highs: "pd.Series[float]"
) -> None:
    places, colours = range(len(values)), [ORANGE] + [BLUE] * (len(values) - 1)
    ax.hlines(places, lows, highs, colors=colours, linewidth=1.6)
    ax.scatter(values, places, c=colours, s=28, zorder=3)


def _traits(board: pd.DataFrame) -> Figure:
    figure = new_figure(9, 1.3 + 0.32 * len(board))
    panels = figure.subplots(1, len(_TRAITS), sharey=True)
    for ax, (metric, (name, meaning)) in zip(panels, _TRAITS.items(), strict=True):
        bars = ax.barh(range(len(board)), board[metric].fillna(0), 0.6, color=BLUE)
        if metric == "lift" and (active := board.active_lift.max()) > 0:
            ax.axvline(active, color=ORANGE, linewidth=1.2)
            meaning = f"The line: the most active users, {active:.1f}"
        pattern = "{:.1%}" if metric == "coverage" else "{:.1f}"
        ax.bar_label(bars, fmt=pattern, padding=3, size=8.5, color=MUTED)
        ax.margins(x=0.2)
        ax.set_xticks([])
        tidy(ax, name, meaning)
        ax.tick_params(axis="y", length=0)
    name_lines(panels[0], list(board.index))
    return figure

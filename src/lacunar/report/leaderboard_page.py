"""The page that compares recommenders."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lacunar.data.table import Table
from lacunar.report import style
from lacunar.report.page import (
    Block,
    Listing,
    Notes,
    Page,
    Picture,
    Section,
    described,
    reading_notes,
)
from lacunar.report.wording import compared, in_a_list, percent, quoted
from lacunar.runtime.files import PathLike
from lacunar.validation.splits import Split

_ERRORS = ("rmse", "mae")

# For each metric: its name, its format, and what it means.
_METRICS = {
    "ndcg": (
        "nDCG",
        ".4f",
        "The main score of a list, from 0 to 1. It counts the hits, gives more for those near "
        "the top, and is 1 for a perfect list. Compare it between models, not between data sets.",
    ),
    "hit_rate": ("Hit rate", ".1%", "The share of users whose list had at least one hit."),
    "precision": ("Precision", ".1%", "The share of the places in a list that were hits."),
    "recall": ("Recall", ".1%", "The share of a user's hidden choices that their list found."),
    "map": ("MAP", ".4f", "Mean average precision: recall, with less credit for late hits."),
    "mrr": (
        "MRR",
        ".4f",
        "Mean reciprocal rank: 1 if the first hit is first in the list, 1/2 if it is second, and "
        "so on.",
    ),
    "coverage": ("Coverage", ".1%", "The share of all items that appear in anyone's list."),
    "popularity_bias": (
        "Popularity bias",
        ".1f",
        "How popular the listed items are, against those that users chose. At 1 the lists are as "
        "mainstream as the users; at 3, three times as much.",
    ),
    "lift": (
        "Audience lift",
        ".1f",
        "For promoting one item: the model picks the likeliest tenth of the users. Lift is how "
        "many times as many of them chose the item as in a random tenth.",
    ),
    "rmse": (
        "RMSE",
        ".4f",
        "Root mean squared error: the typical gap between a predicted rating and the real one, "
        "with large gaps counting for more.",
    ),
    "mae": ("MAE", ".4f", "Mean absolute error: the average gap, in points of the rating scale."),
}
_RANKING, _TRAITS = list(_METRICS)[:6], list(_METRICS)[6:9]
_INTERVAL = (
    "The range in which a score would probably lie with other users like these. It comes from "
    "drawing the users again at random."
)
_PAIRED = (
    "Lines are 95% intervals. The second panel compares each model with the best on the same "
    "users: one whose line crosses 0 is not clearly behind."
)
_TASTES = "Learns a few tastes that explain the ratings"
_MODELS = {
    "ALS": f"{_TASTES}.",
    "Auto": "Tries several models on earlier data, and blends the best.",
    "Baseline": "Adds up how generous the user is and how well liked the item is.",
    "BayesianMF": f"{_TASTES}, and averages over many such explanations.",
    "BuyAgain": "Offers what the user chose before, and then what is popular.",
    "EASE": "Learns how much each item points to each other item.",
    "GaussianEM": "Learns how the ratings of items vary together.",
    "ImplicitALS": "Learns a few tastes that explain who chose what.",
    "ItemKNN": "Offers the items most like the user's own.",
    "NextItem": "Predicts from the order of the user's latest choices.",
    "NMF": "Describes each user as a mix of a few themes.",
    "Popular": "Offers everyone the most popular items.",
    "SoftImpute": f"{_TASTES}, keeping only the strong ones.",
    "SpectralFilter": "Spreads the user's choices over the network of shared items.",
    "SVD": "Projects the user's choices on the main patterns of all users.",
    "TimeMix": "Mixes trends, tastes and habits.",
    "UserKNN": "Offers what the most similar users chose.",
    "": "Lists that were made elsewhere.",
}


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
    @property
    def keep_seen(self) -> bool: ...
    def leaderboard(self) -> pd.DataFrame: ...
    def intervals(self, metric: str) -> pd.DataFrame: ...


def write_report(
    evaluation: Comparison, path: PathLike, title: str | None, by_hand: Sequence[str]
) -> None:
    """Write the page. `by_hand` names the baselines of a backtest: bestsellers, then repeats."""
    board = evaluation.leaderboard().sort_values("ndcg", ascending=False, kind="stable")
    table, by_hand = evaluation.table, [name for name in by_hand if name in board.index]
    findings, sections, terms = [], [], {}
    if board.ndcg.notna().any():
        findings += _on_lists(evaluation, board, by_hand)
        sections += [_lists(evaluation, board), _traits(board)]
        terms["Hit"] = "A recommended item that is among the user's hidden choices."
    if board.rmse.notna().any():
        findings.append(_on_ratings(evaluation, board))
        sections.append(_ratings(evaluation, board))
    terms |= {name: text for m, (name, _, text) in _METRICS.items() if board[m].notna().any()}
    cells = "ratings" if table.kind == "ratings" else "choices"
    size = f"{table.shape[0]:,} users, {table.shape[1]:,} items and {table.n_cells:,} {cells}"
    subject = "Backtest of recommendations" if by_hand else "Models compared"
    Page(
        title=title or subject + f" on {table.name}" * bool(table.name),
        subtitle=described(size, table),
        findings=findings or ["No model could be judged: no user liked a hidden item."],
        sections=[_test(evaluation, board, by_hand), *sections],
        terms=terms | {"95% interval": _INTERVAL},
        appendix=_appendix(evaluation, board),
    ).write(path)


def _lead(evaluation: Comparison, metric: str) -> str:
    """Say whether the best model's lead may be chance."""
    spans = evaluation.intervals(metric).dropna().sort_values(metric, ascending=metric in _ERRORS)
    rest = spans.iloc[1:]
    level = rest.index[(rest.gap_low.round(12) <= 0) & (rest.gap_high.round(12) >= 0)]
    if len(level):
        return f" The test cannot tell it apart from {quoted(list(level))}."
    return " Its lead is too large to be chance." * bool(len(rest))


def _on_lists(evaluation: Comparison, board: pd.DataFrame, by_hand: list[str]) -> list[str]:
    best, records = board.iloc[0], evaluation.records
    chose = "rated highly" if evaluation.table.kind == "ratings" else "chose"
    chose = f"went on to {'choose' if chose == 'chose' else 'rate highly'}" if by_hand else chose
    feat = "made the best recommendations" if len(board) > 1 else "was tested alone"
    findings = [
        f"The model “{best.name}” {feat}.{_lead(evaluation, 'ndcg')}",
        f"For {percent(best.hit_rate)} of users, its list of {evaluation.n} held at least one item "
        f"that they {chose}.",
    ]
    popular = by_hand[:1] or [name for name in board.index if records[name].kind == "Popular"]
    if popular and best.name != popular[0]:
        plain = "recent bestsellers" if by_hand else "most popular items"
        findings[-1] += f" A list of the {plain} did so for {percent(board.hit_rate[popular[0]])}."
    if len(models := board.drop(by_hand or popular[:1])) and popular:
        model = models.iloc[0]
        rivals = {popular[0]: "recent bestsellers" if by_hand else "the most popular items"}
        if evaluation.keep_seen:
            rivals |= dict.fromkeys(by_hand[1:], "offering users their own items again")
        gains = [f"{compared(model.ndcg, board.ndcg[n])} {words}" for n, words in rivals.items()]
        findings.append(
            f"Counting all such items and how high they were listed, {model.name} was "
            f"{in_a_list(gains)}."
        )
        if by_hand and model.lift > 0:
            findings.append(
                f"Asked whom to offer an item to, {model.name} picked users who chose it "
                f"{model.lift:.1f} times as often as average. Picking the most active users gave "
                f"{model.active_lift:.1f} times."
            )
    return findings


def _on_ratings(evaluation: Comparison, board: pd.DataFrame) -> str:
    best = board.sort_values("rmse").iloc[0]
    return (
        f"The model “{best.name}” predicted ratings best: it was off by {best.mae:.2f} points on "
        f"average.{_lead(evaluation, 'rmse')}"
    )


def _test(evaluation: Comparison, board: pd.DataFrame, by_hand: list[str]) -> Section:
    table, split = evaluation.table, evaluation.split
    hidden = split.describe(table) if split else "a separate test table"
    text = (
        f"Part of the data was hidden from the models: {hidden}. That is "
        f"{evaluation.n_test_cells:,} cells, where a cell is one user with one item. Each model "
        f"learned from {'what came before' if by_hand else 'the rest'}, and then listed "
        f"{evaluation.n} items for each {'returning ' * bool(by_hand)}user. "
    )
    if table.kind == "ratings":
        text += f"A hidden rating of {table.scale.liked:.3g} or more counts as a choice. "
    repeats = "count too" if evaluation.keep_seen else "do not count"
    text += f"Items that the user already had {repeats}."
    words = {name: _MODELS.get(evaluation.records[name].kind, "") for name in board.index}
    words |= dict.fromkeys(by_hand[:1], "Offers everyone what has been most popular lately.")
    lines = pd.DataFrame({"Model": list(words), "What it does": list(words.values())})
    return Section("The test", [text, Listing.of(lines)])


def _lists(evaluation: Comparison, board: pd.DataFrame) -> Section:
    text = (
        "A hit is a listed item that is among the user's hidden choices. The models are ranked by "
        "nDCG, which counts the hits and favours those near the top. Higher is better."
    )
    picture = Picture.of(partial(_intervals, evaluation, "ndcg"), "nDCG by model", _PAIRED)
    caption = "Means over the users. Each measure is explained under Terms."
    return Section("Lists", [text, picture, _listing(board, _RANKING, caption)])


def _traits(board: pd.DataFrame) -> Section:
    text = (
        "Lists that score alike can differ in kind. High coverage and a popularity bias near 1 "
        "mean varied, personal lists. Lift is for the reverse question: whom to offer an item to."
    )
    active = board.active_lift.max()
    caption = f"Picking the most active users has a lift of {active:.1f}." * bool(active > 0)
    return Section("Variety and audiences", [text, _listing(board, _TRAITS, caption)])


def _ratings(evaluation: Comparison, board: pd.DataFrame) -> Section:
    text = (
        "Some models also predict each hidden rating. RMSE is the typical size of their error, so "
        "lower is better. A low error does not by itself make good lists."
    )
    picture = Picture.of(partial(_intervals, evaluation, "rmse"), "RMSE by model", _PAIRED)
    listing = _listing(board.dropna(subset="rmse").sort_values("rmse"), _ERRORS)
    return Section("Ratings", [text, picture, listing])


def _appendix(evaluation: Comparison, board: pd.DataFrame) -> list[Block]:
    times = {"Seconds to fit": board.fit_seconds, "Seconds to score": board.score_seconds}
    results = [evaluation.records[name].summary.rpartition("\n")[2] for name in board.index]
    fits = pd.DataFrame({"Model": board.index, **times, "Result": results})
    return [Listing.of(fits, dict.fromkeys(times, ".2f")), Notes(reading_notes(evaluation.table))]


def _listing(board: pd.DataFrame, metrics: Sequence[str], caption: str = "") -> Listing:
    frame = board[list(metrics)].dropna(axis=1, how="all")
    frame = frame.rename(columns=lambda m: _METRICS[m][0]).rename_axis("Model").reset_index()
    return Listing.of(frame, {name: form for name, form, _ in _METRICS.values()}, caption)


def _intervals(evaluation: Comparison, metric: str) -> Figure:
    spans = evaluation.intervals(metric).sort_values(metric, ascending=metric in _ERRORS)
    figure, (own, paired) = style.panels(2, 4.5, 0.9 + 0.28 * len(spans), sharey=True)
    places, colours = range(len(spans)), [style.ORANGE] + [style.BLUE] * (len(spans) - 1)
    gaps = spans[metric] - spans[metric].iloc[0]
    for ax, title, values, lows, highs in (
        (own, _METRICS[metric][0], spans[metric], spans.low, spans.high),
        (paired, "Gap to the best", gaps, spans.gap_low, spans.gap_high),
    ):
        ax.hlines(places, lows, highs, colors=colours, linewidth=1.6)
        ax.scatter(values, places, c=colours, s=28, zorder=3)
        style.tidy(ax, title, grid="x")
        style.name_lines(ax, list(spans.index))
        ax.xaxis.set_major_locator(MaxNLocator(3 if style.on_phone() else 7, steps=[1, 2, 5]))
    paired.axvline(0, color=style.MUTED, linewidth=0.8)
    return figure

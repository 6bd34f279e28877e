"""The page that presents a factorisation."""

import numpy as np
import pandas as pd

from lacunar.data.notes import Decision
from lacunar.report.factor_plots import MOST_PANELS, plot
from lacunar.report.factor_view import FactorView
from lacunar.report.page import Block, Facts, Listing, Notes, Picture, Section, write_page
from lacunar.report.wording import percent
from lacunar.runtime.files import PathLike

_MOST_CORRELATIONS = 12


def write_report(view: FactorView, path: PathLike, title: str | None = None) -> None:
    """Write the page that presents a factorisation."""
    n_rows, n_columns = view.table.shape
    size = f"{n_rows:,} rows and {n_columns:,} columns"
    subject = size if view.rows is not None else f"the covariances of {n_columns:,} columns"
    subtitle = f"{view.name if title else 'A table'} of {subject}"
    middle = _nmf_sections(view, view.ranks.path) if view.ranks else _axis_sections(view)
    opening: list[Block] = [Facts(view.facts or _facts(view))]
    if view.caveats:
        opening.append(Notes(view.caveats))
    write_page(
        path, title or view.name, subtitle, opening, [_factors(view), *middle, _method(view)]
    )


def _facts(view: FactorView) -> dict[str, str]:
    facts = {"Axes": f"{len(view.fields):,}"}
    facts[f"Share of the {view.whole}"] = percent(view.shares.sum())
    if view.plain_shares is not None:
        facts["Plain PCA's share"] = percent(view.plain_shares.sum())
    if view.is_sparse:
        facts["Columns used"] = f"{view.columns.any(axis=1).sum():,} of {len(view.columns):,}"
    return facts


def _factors(view: FactorView) -> Section:
    positions = range(len(view.fields))
    noun = "Factor" if view.ranks else "Axis"
    lines = pd.DataFrame({noun: [f.rpartition("_")[2] for f in view.fields], "Share": view.shares})
    lines["Main columns"] = [view.in_words("columns", k, 10) for k in positions]
    if view.rows is not None and view.table.rows != list(range(len(view.rows))):
        lines["Main rows"] = [view.in_words("rows", k, 4) for k in positions]
    if view.ranks:
        heading, text = "Factors", "Each row is a sum of these parts. None takes anything away."
    else:
        heading, text = "Axes", "Each axis is a weighted sum of columns. Its sign is arbitrary."
    caption = f"Shares are of the {view.whole}."
    if view.correlations is not None:
        caption += " What correlated components have in common is counted once."
    is_short = not view.ranks and np.count_nonzero(view.columns, axis=0).max(initial=0) <= 25
    n = 25 if is_short else 12
    part = f" of the first {MOST_PANELS}" * (len(positions) > MOST_PANELS)
    what = "The non-zero weights" if is_short else f"The {n} heaviest columns"
    picture = Picture.of(plot(view, n=n), "Weights", f"{what}{part}.")
    return Section(heading, [text, Listing.of(lines, {"Share": ".1%"}, caption), picture])


def _nmf_sections(view: FactorView, path: pd.DataFrame) -> list[Section]:
    caption = "Rows and columns are grouped by their largest factor."
    heatmap = Picture.of(plot(view, "heatmap"), "Heat map", caption)
    sections = [Section("Heat map", [heatmap])]
    if len(path):
        text = "The rank was raised until the error on held-out cells stopped falling."
        if len(view.fields) == path["rank"].max():
            text = "The held-out error was still falling at the highest rank that was tried."
        sections.append(Section("Rank", [text, Picture.of(plot(view, "ranks"), "Rank survey")]))
    return sections


def _axis_sections(view: FactorView) -> list[Section]:
    blocks: list[Block] = [Picture.of(plot(view, "variance"), "Shares of the axes")]
    if view.correlations is not None and 1 < len(view.fields) <= _MOST_CORRELATIONS:
        correlations = (view.correlations.round(2) + 0.0).set_axis(view.names, axis=1)
        correlations.insert(0, "", view.names)
        formats = dict.fromkeys(view.names, ".2f")
        blocks.append(Listing.of(correlations, formats, "The correlations between the components."))
    sections = [Section(view.whole.capitalize(), blocks)]
    if view.rows is not None and len(view.fields) > 1:
        sections.append(Section("Rows", [Picture.of(plot(view, "scores"), "Map of the rows")]))
    if view.surfaces:
        text = "The number of non-zero weights was chosen axis by axis, at the marked points."
        sections.append(Section("Sparsity", [text, Picture.of(plot(view, "tuning"), "Search")]))
    return sections


def _method(view: FactorView) -> Section:
    text = view.method or "The cells were decomposed as they are, with no centring."
    if view.ranks:
        text = (
            "The table is approximated by a product of non-negative factors, with absent cells "
            f"{'left out' if view.has_holes else 'as zeros'}. {text} Other starts may find other "
            "factors."
        )
    elif view.has_holes:
        text = "The cells' departures from row and column effects were decomposed, with holes as 0."
    changes = [note for note in view.table.notes if not isinstance(note, Decision)]
    notes = [*changes, *(note for note in view.notes if note not in view.caveats)]
    return Section("Method", [text, Notes([*notes, f"Fitted as {view.model.clone()!r}."])])

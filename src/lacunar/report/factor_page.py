"""The page that presents a factorisation."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lacunar.report import style
from lacunar.report.chart import MOST_AXES, Cloud, are_numbered, chart, kept
from lacunar.report.factor_plots import plot
from lacunar.report.factor_view import FactorView
from lacunar.report.page import (
    Bars,
    Block,
    Listing,
    Notes,
    Page,
    Panels,
    Picture,
    Section,
    described,
    for_readers,
    reading_notes,
    titled,
)
from lacunar.report.wording import joined, largest, percent, quoted
from lacunar.runtime.files import PathLike

_MOST_CORRELATIONS, _MOST_FINDINGS, _FEW_WEIGHTS = 12, 6, 25

_WHOLES = {
    "variance": "How much the rows differ from one another, over all the columns.",
    "sum of squares": "The size of the table: its cells, squared and added up.",
    "fitted total": "The sum of the table's cells, as the fit reproduces them.",
}


def write_report(view: FactorView, path: PathLike, title: str | None = None) -> None:
    """Write the page that presents a factorisation."""
    rows, columns = (f"{n:,} {noun}" for n, noun in zip(view.table.shape, view.nouns, strict=True))
    size = f"the covariances of {columns}" if view.rows is None else f"{rows} and {columns}"
    middle = _nmf_sections(view, view.ranks.path) if view.ranks else _axis_sections(view)
    Page(
        title=title or titled("Topics" if view.part == "topic" else view.name, view.table),
        subtitle=described(size, view.table),
        findings=_findings(view),
        cautions=for_readers(view.caveats),
        sections=[_factors(view), *middle],
        terms=_terms(view),
        appendix=_appendix(view),
    ).write(path)


def _findings(view: FactorView) -> list[str]:
    n, total = len(view.fields), percent(float(view.shares.sum()))
    if not n:
        return ["No pattern is left once the averages of the rows and columns are taken out."]
    if view.ranks:
        lead = f"{n:,} {view.part}s: groups of {view.nouns[1]} that occur together."
        lead = f"The table breaks into {lead}" if n > 1 else f"One {view.part} describes the table."
        lead += f" These are the {_MOST_FINDINGS} largest." * (n > _MOST_FINDINGS)
    else:
        lead = f"{n:,} axes capture" if n > 1 else "One axis captures"
        lead += f" {total} of the table's {view.whole}"
        if view.is_sparse:
            most = np.count_nonzero(view.columns, axis=0).max()
            lead += f", from at most {most:,} of its {len(view.columns):,} {view.nouns[1]} each"
        if view.plain_shares is not None:
            lead += f". With all, it would be {percent(float(view.plain_shares.sum()))}"
        lead += "."
    order = np.argsort(-view.shares, kind="stable") if view.ranks else np.arange(n)
    return [lead, *(_in_a_sentence(view, k) for k in order[:_MOST_FINDINGS].tolist())]


def _names(view: FactorView) -> list[str]:
    numbers = range(1, len(view.fields) + 1)
    return [f"Topic {k}" for k in numbers] if view.part == "topic" else view.names


def _in_a_sentence(view: FactorView, factor: int) -> str:
    top, weights = view.heaviest("columns", factor, 5), view.columns[:, factor]
    high, low = (
        quoted(view.table.names("columns", end))
        for end in (top[weights[top] > 0], top[weights[top] < 0][::-1])
    )
    subject = f"{_names(view)[factor]}, with {percent(view.shares[factor])},"
    if high and low:
        return f"{subject} sets {high} against {low}."
    return f"{subject} is {'marked' if view.ranks else 'led'} by {high or low}."


def _factors(view: FactorView) -> Section:
    is_short = not view.ranks and np.count_nonzero(view.columns, axis=0).max(initial=0) <= 25
    panels, topics = [], view.topics
    for k, name in enumerate(_names(view)):
        top = view.heaviest("columns", k, _FEW_WEIGHTS if is_short else 12)
        weights = view.columns[top, k].astype(np.float64)
        texts = [f"{weight:.{3 * (view.columns.dtype.kind == 'f')}f}" for weight in weights]
        if view.ranks:
            texts = [percent(weight / view.columns[:, k].sum()) for weight in weights]
        names = view.table.names("columns", top)
        title = f"{name} ({percent(view.shares[k])})" + (f": {topics[k]}" if topics else "")
        panels.append(Bars(title, names, weights.tolist(), texts))
    (rows, columns), caption = view.nouns, f"Each heading gives a share of the {view.whole}. "
    if view.ranks:
        heading = f"{view.part.capitalize()}s"
        text = f"Each of the {rows} is a mix of these {view.part}s."
        caption += f"Under it are its most {'distinctive' if topics else 'prominent'} {columns}. "
        caption += f"A bar is a share of the {view.part}."
    else:
        heading = "Axes"
        text = (
            f"Each axis scores the {rows} by a weighted sum of {columns}. Those with blue bars "
            "raise it, and those with orange bars lower it. Which end is positive is arbitrary."
        )
        caption += f"Under it are {'all its' if is_short else 'its 12 largest'} weights."
    blocks: list[Block] = [text, Panels(panels, caption)]
    if view.rows is not None and not are_numbered(view.table.rows):
        blocks.append(_extreme_rows(view))
    return Section(heading, blocks)


def _extreme_rows(view: FactorView) -> Listing:
    scores, lines = view.of_side("rows"), {"": _names(view)}
    rows = view.nouns[0]
    ends = {f"Highest {rows}": 1, f"Lowest {rows}": -1}
    ends = {f"The {rows} with most of it": 1} if view.ranks else ends
    for heading, sign in ends.items():
        tops = (largest(np.maximum(sign * own, 0), 5) for own in scores.T)
        lines[heading] = [joined(view.table.names("rows", top)) for top in tops]
    return Listing.of(pd.DataFrame(lines))


def _nmf_sections(view: FactorView, path: pd.DataFrame) -> list[Section]:
    text = (
        f"How the {view.nouns[0]}, and the {view.nouns[1]}, divide among the {view.part}s. Each is "
        f"a line, and one dark cell means that it belongs to one {view.part} alone."
    )
    sections = [Section("Overlap", [text, _picture(view, "heatmap", "Heat map")])]
    if len(path):
        text = (
            f"Some cells were hidden, and each number of {view.part}s, or rank, was judged by how "
            "well it predicted them."
        )
        if len(view.fields) == path["rank"].max():
            text += " The error was still falling at the highest rank tried, so there may be more."
        elif len(view.fields) < path["rank"].to_numpy()[path["error"].argmin()]:
            text += f" More {view.part}s would lower the error, but each by little."
        sections.append(
            Section(f"Number of {view.part}s", [text, _picture(view, "ranks", "Rank survey")])
        )
    return sections


def _axis_sections(view: FactorView) -> list[Section]:
    text = f"The share of the table's {view.whole} that each axis captures."
    if view.plain_shares is not None:
        text += (
            " What axes have in common is counted once. Plain PCA uses every column on every axis, "
            "and so captures more but is harder to read."
        )
    blocks: list[Block] = [text, _picture(view, "variance", "Shares of the axes")]
    if view.correlations is not None and 1 < len(view.fields) <= _MOST_CORRELATIONS:
        correlations = (view.correlations.round(2) + 0.0).set_axis(view.names, axis=1)
        correlations.insert(0, "", view.names)
        caption = "The correlations between the axes. Near 0, each tells something new."
        blocks.append(Listing.of(correlations, dict.fromkeys(view.names, ".2f"), caption))
    sections = [Section(view.whole.capitalize(), blocks)]
    if view.rows is not None and len(view.fields) > 1:
        text = (
            f"The {view.nouns[0]}, placed by their scores. Those that lie close together are alike."
        )
        picture = Picture.of(partial(plot, view, "scores"), "Map of the rows", chart=_chart(view))
        sections.append(Section(view.nouns[0].capitalize(), [text, picture]))
    return sections


def _chart(view: FactorView) -> dict[str, Any]:
    scores = view.of_side("rows")[:, :MOST_AXES].astype(np.float64)
    shares = (scores - scores.mean(axis=0)) ** 2
    shares /= shares.sum(axis=0) + 1e-300
    is_named = not are_numbered(view.table.rows)
    rows = np.argsort(-shares.sum(axis=1), kind="stable")[kept(len(scores), is_named=is_named)]
    cloud = Cloud(
        noun=view.nouns[0],
        shape="circle",
        colour=style.BLUE,
        names=view.table.names("rows", rows),
        total=len(scores),
        coordinates=scores[rows],
        shares=shares[rows],
        is_named=is_named,
    )
    axes = [f"{name} ({percent(s)})" for name, s in zip(view.names, view.shares, strict=True)]
    return chart([cloud], axes[:MOST_AXES], [], is_equal=False)


def _picture(view: FactorView, kind: str, name: str, caption: str = "") -> Picture:
    return Picture.of(partial(plot, view, kind), name, caption)


def _terms(view: FactorView) -> dict[str, str]:
    terms = {view.whole.capitalize(): _WHOLES[view.whole]}
    if view.ranks and len(view.ranks.path):
        terms[f"Held-out {view.ranks.error}"] = (
            "The typical error in predicting cells that were hidden from the fit. Lower is better."
        )
    if not view.ranks:
        terms["Weight"] = "How much a column counts in an axis's score. At 0 it has no part."
    if view.plain_shares is not None:
        terms["Plain PCA"] = (
            "Principal component analysis: the axes that capture the most variance possible."
        )
    return terms


def _appendix(view: FactorView) -> list[Block]:
    text = view.method or "The cells were decomposed as they are, with no centring."
    if view.ranks:
        text = (
            "The table is approximated by a product of non-negative factors, with absent cells "
            f"{'left out' if view.has_holes else 'as zeros'}. {text} Other starts may find other "
            "factors."
        )
    elif view.has_holes:
        text = "The cells' departures from row and column effects were decomposed, with holes as 0."
    facts = [f"{name}: {value}." for name, value in view.facts.items()]
    notes = [*reading_notes(view.table), *view.notes, *facts, f"Fitted as {view.model.clone()!r}."]
    blocks: list[Block] = [text, Notes(list(dict.fromkeys(notes)))]
    if view.surfaces:
        caption = "The number of non-zero weights was chosen axis by axis, at the marked points."
        blocks.append(_picture(view, "tuning", "Search", caption))
    return blocks

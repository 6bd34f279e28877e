"""The page that presents a factorisation."""

import numpy as np
import pandas as pd

from lacunar.analysis.base import Caveat
from lacunar.analysis.ca.summary import percent
from lacunar.analysis.pca.components import Components
from lacunar.analysis.pca.simple_components import SimpleComponents
from lacunar.analysis.pca.sparse_pca import SparsePCA
from lacunar.analysis.sparse.sparse_svd import SparseSVD
from lacunar.io.options import Decision
from lacunar.models.nmf.model import NMF
from lacunar.report.factor_plots import MOST_PANELS, plot
from lacunar.report.factor_view import Factorisation, FactorView
from lacunar.report.page import Block, Facts, Listing, Notes, Picture, Section, write_page
from lacunar.runtime.files import PathLike

_METHODS = {
    "pmd": "Each component adds as much variance as it can to those before it, by the penalized "
    "matrix decomposition of Witten, Tibshirani and Hastie (2009).",
    "scotlass": "Each component has as much variance as it can, with loadings orthogonal to the "
    "earlier ones: SCoTLASS, of Jolliffe, Trendafilov and Uddin (2003).",
    "elastic-net": "The components are fitted together, by the elastic net of Zou, Hastie and "
    "Tibshirani (2006).",
    "hausman": "Each weight is −1, 0 or 1, as proposed by Hausman (1982).",
    "vines": "The weights are whole numbers and exactly orthogonal, as proposed by Vines (2000).",
    "blocks": "Each component is the sum of a block of correlated columns, or a difference within "
    "a block, as proposed by Rousson and Gasser (2004).",
}
_MOST_CORRELATIONS = 12


def write_report(model: Factorisation, path: PathLike, title: str | None = None) -> None:
    """Write the page that presents a factorisation."""
    view, name = FactorView.of(model), _method_name(model)
    n_rows, n_columns = view.table.shape
    size = f"{n_rows:,} rows and {n_columns:,} columns"
    subject = size if view.rows is not None else f"the covariances of {n_columns:,} columns"
    sections = [_factors(model, view)]
    if isinstance(model, NMF):
        sections += _nmf_sections(model)
    else:
        sections += _axis_sections(model, view)
    sections.append(_method(model))
    opening: list[Block] = [Facts(_facts(model, view))]
    if caveats := [note for note in getattr(model, "notes_", ()) if isinstance(note, Caveat)]:
        opening.append(Notes(caveats))
    write_page(
        path, title or name, f"{name if title else 'A table'} of {subject}", opening, sections
    )


def _method_name(model: Factorisation) -> str:
    if isinstance(model, NMF):
        return "Non-negative factorisation"
    if isinstance(model, Components):
        return (
            "Sparse principal components" if isinstance(model, SparsePCA) else "Simple components"
        )
    return f"{'sparse ' * _is_sparse(model)}singular value decomposition".capitalize()


def _is_sparse(model: Factorisation) -> bool:
    return isinstance(model, SparseSVD) and (model.is_sparse("rows") or model.is_sparse("columns"))


def _facts(model: Factorisation, view: FactorView) -> dict[str, str]:
    if isinstance(model, NMF):
        facts = {
            "Factors": f"{model.n_components_:,}",
            "Loss": "Squares" if model.loss == "frobenius" else "Kullback-Leibler",
            "Zero weights": percent(float(np.mean(view.columns == 0))),
        }
        if (error := dict(model.steps_.tolist()).get(model.n_components_)) is not None:
            facts["Held-out error"] = f"{error:.4g}"
        return facts
    facts = {
        "Axes": f"{len(view.fields):,}",
        f"Share of the {view.whole}": percent(view.shares.sum()),
    }
    if isinstance(model, Components):
        facts["Plain PCA's share"] = percent(model.plain_variance_.sum())
    if isinstance(model, Components) or _is_sparse(model):
        facts["Columns used"] = f"{view.columns.any(axis=1).sum():,} of {len(view.columns):,}"
    return facts


def _factors(model: Factorisation, view: FactorView) -> Section:
    positions = range(len(view.fields))
    noun = "Factor" if isinstance(model, NMF) else "Axis"
    lines = pd.DataFrame({noun: [f.rpartition("_")[2] for f in view.fields], "Share": view.shares})
    lines["Main columns"] = [view.in_words("columns", k, 10) for k in positions]
    if view.rows is not None and view.table.rows != list(range(len(view.rows))):
        lines["Main rows"] = [view.in_words("rows", k, 4) for k in positions]
    if isinstance(model, NMF):
        heading, text = "Factors", "Each row is a sum of these parts. None takes anything away."
    else:
        heading, text = "Axes", "Each axis is a weighted sum of columns. Its sign is arbitrary."
    caption = f"Shares are of the {view.whole}."
    if isinstance(model, Components):
        caption += " What correlated components have in common is counted once."
    is_short = (
        not isinstance(model, NMF) and np.count_nonzero(view.columns, axis=0).max(initial=0) <= 25
    )
    n = 25 if is_short else 12
    part = f" of the first {MOST_PANELS}" * (len(positions) > MOST_PANELS)
    what = "The non-zero weights" if is_short else f"The {n} heaviest columns"
    picture = Picture.of(plot(model, None, None, n=n), "Weights", f"{what}{part}.")
    return Section(heading, [text, Listing.of(lines, {"Share": ".1%"}, caption), picture])


def _nmf_sections(model: NMF) -> list[Section]:
    caption = "Rows and columns are grouped by their largest factor."
    heatmap = Picture.of(plot(model, "heatmap", None), "Heat map", caption)
    sections = [Section("Heat map", [heatmap])]
    if len(model.path_):
        text = "The rank was raised until the error on held-out cells stopped falling."
        if model.n_components_ == model.path_["rank"].max():
            text = "The held-out error was still falling at the highest rank that was tried."
        sections.append(
            Section("Rank", [text, Picture.of(plot(model, "ranks", None), "Rank survey")])
        )
    return sections


def _axis_sections(model: Factorisation, view: FactorView) -> list[Section]:
    blocks: list[Block] = [Picture.of(plot(model, "variance", None), "Shares of the axes")]
    if isinstance(model, Components) and 1 < model.n_components_ <= _MOST_CORRELATIONS:
        correlations = (model.correlations_.round(2) + 0.0).set_axis(view.names, axis=1)
        correlations.insert(0, "", view.names)
        formats = dict.fromkeys(view.names, ".2f")
        blocks.append(Listing.of(correlations, formats, "The correlations between the components."))
    sections = [Section(view.whole.capitalize(), blocks)]
    if view.rows is not None and len(view.fields) > 1:
        sections.append(
            Section("Rows", [Picture.of(plot(model, "scores", None), "Map of the rows")])
        )
    if isinstance(model, SparsePCA | SparseSVD) and model.surfaces_:
        text = "The number of non-zero weights was chosen axis by axis, at the marked points."
        sections.append(
            Section("Sparsity", [text, Picture.of(plot(model, "tuning", None), "Search")])
        )
    return sections


def _method(model: Factorisation) -> Section:
    is_holed = model.table_.kind == "ratings" and model.table_.n_cells < np.prod(model.table_.shape)
    if isinstance(model, NMF):
        text = (
            f"The table is approximated by a product of non-negative factors, with absent cells "
            f"{'left out' if is_holed else 'as zeros'}. After {model.n_iter_:,} sweeps the "
            f"objective was {model.objective_:,.6g}. Other starts may find other factors."
        )
    elif isinstance(model, SparsePCA | SimpleComponents):
        text = _METHODS[model.method_ if isinstance(model, SparsePCA) else model.method]
        text += f" The columns were centred{' and standardised' * model.scale}."
    elif is_holed:
        text = "The cells' departures from row and column effects were decomposed, with holes as 0."
    else:
        text = "The cells were decomposed as they are, with no centring."
    changes = [note for note in model.table_.notes if not isinstance(note, Decision)]
    notes = [*changes, *(n for n in getattr(model, "notes_", ()) if not isinstance(n, Caveat))]
    return Section("Method", [text, Notes([*notes, f"Fitted as {model!r}."])])

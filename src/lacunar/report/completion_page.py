"""The page that says how well a matrix was completed."""

from lacunar.report.completion_plots import Imputation, by_column, holes, plot
from lacunar.report.page import Block, Listing, Page, Picture, Section
from lacunar.report.wording import percent
from lacunar.runtime.files import PathLike


def write_report(imputer: Imputation, path: PathLike, title: str) -> None:
    """Write the page."""
    table, scores = imputer.model_.table_, imputer.scores_
    (n_rows, n_columns), chosen = table.shape, scores[scores.chosen].iloc[0]
    n_holes = n_rows * n_columns - table.n_cells
    facts = {
        "Holes": f"{n_holes:,} ({percent(n_holes / n_rows / n_columns)})",
        "Model": chosen.model,
    }
    sections = []
    if imputer.n_held_out_:
        facts["Held-out RMSE"] = f"{chosen.rmse:.4g}"
        facts["Column means' RMSE"] = f"{scores.rmse.iloc[-1]:.4g}"
        sections += [_models(imputer), _columns(imputer)]
    picture = Picture.of(lambda: holes(imputer), "The pattern of holes", "Observed cells are dark.")
    caution = (
        "The errors were measured on observed cells that were hidden at random. They are too low "
        "for holes in rows with few observed cells, and for values that are missing because of "
        "what they were."
    )
    sections.append(Section("Holes", [caution, picture]))
    subtitle = f"A matrix of {n_rows:,} rows and {n_columns:,} columns"
    Page(title=title, subtitle=subtitle, findings=[], facts=facts, sections=sections).write(path)


def _models(imputer: Imputation) -> Section:
    names = "Model", "RMSE", "In standard deviations", "Rank", "Cells for each parameter"
    lines = imputer.scores_.iloc[:, :5].set_axis(list(names), axis=1)
    formats = dict(zip(names[1:], (".4g", ".3f", ".0f", ",.1f"), strict=True))
    text = (
        f"Each model predicted {imputer.n_held_out_:,} observed cells that were hidden from it. "
        f"{imputer.model_.summary()}"
    )
    if imputer.is_clipped_:
        text += " Filled cells are kept within the observed range of their column."
    blocks: list[Block] = [text, Listing.of(lines, formats)]
    if len(imputer.penalty_steps_) or len(imputer.shrinkage_steps_):
        caption = "Each search has its own held-out cells and units, so the panels do not compare."
        blocks.append(Picture.of(lambda: plot(imputer, "path", None), "The penalty path", caption))
    return Section("Models", blocks)


def _columns(imputer: Imputation) -> Section:
    lines = by_column(imputer).rename(columns={"Baseline": "RMSE of its mean"})
    formats = {"Holes": ",", "RMSE": ".4g", "RMSE of its mean": ".4g"}
    caption = "The columns with most holes, with errors in their own units."
    return Section(
        "Columns",
        [
            "A column that the others say little about is filled hardly better than by its mean.",
            Picture.of(lambda: plot(imputer, "columns", None, n=20), "Errors by column"),
            Listing.of(lines.head(20), formats, caption),
        ],
    )

"""The page that shows a table's fills, and says how far to trust them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lacunar.report.completion_plots import holes, series, stretches
from lacunar.report.completion_view import LEVEL, Completion, barely_helped, error_text
from lacunar.report.page import (
    Block,
    Folded,
    Listing,
    Page,
    Picture,
    Section,
    Subheading,
    for_readers,
)
from lacunar.report.wording import in_a_list, percent, shortened
from lacunar.runtime.errors import counted
from lacunar.runtime.files import PathLike

# Judgements: what a reader will go through.
_MOST_FIELDS, _MOST_LISTED, _MOST_CELLS, _LEAST_OF_A_FIELD, _N_SERIES = 40, 12, 100, 8, 6
_UNSEEN = (
    "No method can see whether a value is missing because of what it was, as when a sensor fails "
    "at its limit. Such values would be filled too tamely."
)
_TERMS = {
    "Typical error": (
        "Known cells were hidden in the pattern of the holes, and filled. For a number, this is "
        "the root mean square of the misses, in the field's own units. For a category, it is the "
        "share that were wrong."
    ),
    "Simple guess": (
        "The best of what one would do by hand: a straight line between neighbours, or the mean of "
        "all rows, of a group or of a category."
    ),
    f"{LEVEL:.0%} interval": "A range that should hold the true value nine times in ten.",
    "Chance": "How likely a filled category is to be right.",
}


def write_report(
    table: Completion, path: PathLike, title: str | None, name: str | None, notes: Sequence[str]
) -> None:
    """Write the page. `name` is that of the data, and `notes` say how they were read."""
    n_rows, n_fields = table.values.shape
    size = f"{counted(n_rows, 'row')} and {counted(n_fields, 'field')}"
    sections = [_fields(table)] if len(table.errors) else []
    if stretches(table, 1):
        text = "These series have most holes. Of a long one, only a part is shown."
        picture = Picture.of(partial(series, table, n=_N_SERIES), "Series with their fills")
        sections.append(Section("Series", [text, picture]))
    if len(table.fills):
        picture = Picture.of(
            partial(holes, table),
            "The pattern of holes",
            "Holes are orange. The rows run from left to right.",
        )
        sections += [_cells(table), Section("Where the holes are", [picture])]
    Page(
        title=title or (f"Completion of {name}" if name else "Completion"),
        subtitle=f"Data: {name}, with {size}." if name else f"Data: {size}.",
        findings=_findings(table),
        cautions=[*for_readers(table.cautions), _UNSEEN],
        sections=sections,
        terms=_TERMS,
        appendix=[Folded("What the program printed", "\n".join([*notes, table.summary]))],
    ).write(path)


def _findings(table: Completion) -> list[str]:
    n_holes, errors = len(table.fills), table.errors.dropna(subset="error")
    if not n_holes:
        return ["The table has no holes. The errors below are those that a new hole would have."]
    findings = [
        f"{counted(n_holes, 'empty cell')} in {counted(table.fills.field.nunique(), 'field')} "
        f"{'was' if n_holes == 1 else 'were'} filled: {percent(n_holes / table.values.size)} of "
        "the table. No observed value was changed.",
        f"Each fill comes from {table.method}.",
    ]
    if not len(errors):
        return [*findings, "The table is too small to tell how good the fills are."]
    main: Any = errors.nlargest(1, "holes").iloc[0]
    ours, simple = (error_text(main[part], main.measure) for part in ("error", "simple_error"))
    verb = "are typically off by" if main.measure == "RMSE" else "are about"
    findings.append(
        f"The field with most holes is {_names([main.field])}. Its fills {verb} {ours}, against "
        f"{simple} for {main.simple_guess}."
    )
    if weak := barely_helped(errors):
        return [
            *findings,
            f"For {_names(weak)}, the fills are little or no better than a simple guess.",
        ]
    return findings + ["Every field is filled clearly better than by a simple guess."] * bool(
        len(errors) > 1 and errors.simple_error.all()
    )


def _names(fields: list[str]) -> str:
    quoted = [f"“{name}”" for name in shortened(fields[:6], 40)]
    return in_a_list(quoted + [f"{len(fields) - 6:,} more"] * (len(fields) > 6))


def _fields(table: Completion) -> Section:
    errors = table.errors.nlargest(_MOST_FIELDS, "holes")
    simple = map(error_text, errors.simple_error, errors.measure)
    lines = {
        "Field": errors.field,
        "Holes": errors.holes,
        "Typical error": list(map(error_text, errors.error, errors.measure)),
        "Simple guess": [
            f"{error}, by {guess}" for error, guess in zip(simple, errors.simple_guess, strict=True)
        ],
    }
    caption = f"The {len(errors)} fields with most holes, of {len(table.errors):,}." * (
        len(errors) < len(table.errors)
    )
    text = (
        "Each field's error is in its own units. The lower it is beside the simple guess's, the "
        "more the rest of the table says about that field."
    )
    return Section(
        "How good the fills are", [text, Listing.of(pd.DataFrame(lines), {"Holes": ","}, caption)]
    )


def _cells(table: Completion) -> Section:
    counts = table.fills.field.value_counts()[:_MOST_LISTED]
    most = max(_MOST_CELLS // len(counts), _LEAST_OF_A_FIELD)
    blocks: list[Block] = []
    for name, n_holes in counts.items():
        own = table.fills[table.fills.field == name]
        own = own.iloc[np.linspace(0, n_holes - 1, min(most, n_holes)).round().astype(int)]
        lines: dict[str, Any] = {"Row": [table.labels[row] for row in own.row]}
        if own.probability.notna().all():
            lines["Fill"] = [
                f"{value:g}" if isinstance(value, float) else str(value) for value in own.value
            ]
            lines["Chance"] = [f"{min(chance, 0.99):.0%}" for chance in own.probability]
        else:
            numbers = own[["value", "lower", "upper"]].to_numpy(float)
            value, lower, upper = np.vectorize(f"{{:,.{_decimals(numbers)}f}}".format)(numbers).T
            lines[f"Fill ({LEVEL:.0%} interval)"] = value + " (" + lower + " to " + upper + ")"
        caption = f"{len(own)} of its {n_holes:,} fills, evenly spread." * (len(own) < n_holes)
        blocks += [Subheading(str(name)), Listing.of(pd.DataFrame(lines), None, caption)]
    if (n_others := table.fills.field.nunique() - len(counts)) > 0:
        blocks.append(f"Not listed: {counted(n_others, 'field')} with fewer holes.")
    return Section("The filled cells", blocks)


def _decimals(numbers: Any) -> int:
    """Show two digits of a usual interval's width, and none after a whole number."""
    width = np.median(np.nan_to_num(numbers[:, 2] - numbers[:, 1]))
    if not np.nansum(numbers % 1):
        return 0
    return int(
        np.clip(1 - np.floor(np.log10(width or np.abs(numbers[:, 0]).max() / 100 or 1)), 0, 12)
    )

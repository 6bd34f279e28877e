"""One self-contained HTML page: findings, then sections, the terms used, and an appendix.

Every string is escaped on its way in, so blocks take users' text as it is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any, Self

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from lacunar.data.notes import Decision
from lacunar.data.table import Table
from lacunar.report import style
from lacunar.report.saving import as_address, measuring_text
from lacunar.report.wording import shown
from lacunar.runtime.files import PathLike, replacing

_PHONE_CHARACTERS = 42  # What a table's line holds on a phone, with 2 for each gap.


@dataclass(frozen=True)
class Notes:
    """A list of short remarks."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A figure, drawn for a desk and for a phone. Where scripts run, `chart` takes its place."""

    address: str
    phone_address: str
    width: int
    name: str
    caption: str = ""
    chart: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        draw: Callable[[], Figure],
        name: str,
        caption: str = "",
        chart: dict[str, Any] | None = None,
    ) -> Self:
        """Embed what `draw` returns. `name` is what a screen reader says for it."""
        with measuring_text():
            figure = draw()
            with style.for_phone():
                phone_address = as_address(draw())
        width = round(100 * figure.get_figwidth())
        return cls(as_address(figure), phone_address, width, name, caption, chart)


@dataclass(frozen=True)
class Listing:
    """A table. `colours` puts a dot of that colour before each line."""

    headings: list[str]
    lines: list[list[str]]
    is_number: list[bool]
    caption: str = ""
    colours: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        formats: Mapping[str, str] | None = None,
        caption: str = "",
        colours: Sequence[str] = (),
    ) -> Self:
        """Show a frame without its index. `formats` has a format for each numeric field.

        A cell that holds a list has a line for each entry.
        """

        def text(name: str, value: Any) -> str:
            if isinstance(value, list):
                return "\n".join(text(name, entry) for entry in value)
            return (
                "" if pd.isna(value) else shown(format(value, (formats or {}).get(name, "")), 2000)
            )

        names = list(map(str, frame.columns))
        lines = [list(map(text, names, line)) for line in frame.itertuples(index=False)]
        return cls(names, lines, [dtype.kind in "iuf" for dtype in frame.dtypes], caption, colours)

    @property
    def is_wide(self) -> bool:
        """Whether a phone has no room for its columns, and so shows each line as a card."""
        widths = [
            2 + max(min(max(map(len, cells), default=0), 22), _longest_word([heading, *cells]))
            for heading, *cells in zip(self.headings, *self.lines, strict=True)
        ]
        return sum(widths) > _PHONE_CHARACTERS


@dataclass(frozen=True)
class Bars:
    """Named values as bars from 0, with each value's text. Its colour is that of its sign."""

    title: str
    names: Sequence[str]
    values: Sequence[float]
    texts: Sequence[str]

    def lines(self) -> list[tuple[str, str, float, bool]]:
        """Return each bar's name and text, its length in percent, and whether it is negative."""
        longest = max(map(abs, self.values), default=0) or 1
        return [
            (shown(name, 200), text, round(100 * abs(value) / longest, 1), value < 0)
            for name, value, text in zip(self.names, self.values, self.texts, strict=True)
        ]


@dataclass(frozen=True)
class Panels:
    """Lists of bars, side by side where there is room. Their names are text, and are never cut."""

    panels: Sequence[Bars]
    caption: str = ""


@dataclass(frozen=True)
class Folded:
    """A long text behind its heading. The browser's search finds it, even while it is closed."""

    heading: str
    text: str
    colour: str = ""
    is_open: bool = False


@dataclass(frozen=True)
class Subheading:
    """A heading inside a section."""

    text: str


Block = str | Notes | Picture | Listing | Panels | Folded | Subheading
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it."""

    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report, for a reader who did not run the program.

    Attributes
    ----------
    subtitle
        What the data are.
    findings, cautions
        What was found, and what to beware of, in plain sentences.
    facts
        A few headline figures, by name.
    terms
        What each measure or term of art on the page means.
    appendix
        What only the analyst needs: options, parameters, and how the file was read.
    """

    title: str
    subtitle: str
    findings: Sequence[str]
    facts: Mapping[str, str] = field(default_factory=dict)
    cautions: Sequence[str] = ()
    sections: Sequence[Section] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    appendix: Sequence[Block] = ()

    def write(self, path: PathLike) -> None:
        """Write the page, whole or not at all."""
        blocks = [*self.appendix, *(b for section in self.sections for b in section.blocks)]
        has_charts = any(isinstance(block, Picture) and block.chart for block in blocks)
        html = _template().render(page=self, has_charts=has_charts, version=version("lacunar"))
        with replacing(path) as stream:
            stream.write(html.encode(errors="replace"))


def titled(subject: str, table: Table) -> str:
    """Name a page by its subject and, if they have a name, its data."""
    return f"{subject} of {table.name}" if table.name else subject


def described(size: str, table: Table) -> str:
    """Say what the data are: their name, if they have one, and their `size` in words."""
    return f"Data: {table.name}, with {size}." if table.name else f"Data: {size}."


def for_readers(notes: Sequence[str]) -> list[str]:
    """Return what notes found, as sentences, without any advice on options that they carry."""
    return [f"{getattr(note, 'finding', note).removesuffix('.')}." for note in notes]


def reading_notes(table: Table) -> list[str]:
    """Return how the table was read, for an appendix."""
    return [f"{note.finding}." if isinstance(note, Decision) else note for note in table.notes]


def _longest_word(texts: Sequence[str]) -> int:
    return max(map(len, " ".join(texts).split()), default=0)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lacunar.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["shown"] = shown
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")

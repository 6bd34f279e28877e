"""One self-contained HTML page, built from sections of text, tables, figures and charts.

Every string is escaped on its way in, so blocks take users' text as it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Self

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from lacunar.report.saving import as_address
from lacunar.report.style import shown
from lacunar.runtime.extras import import_extra
from lacunar.runtime.files import PathLike, replacing


@dataclass(frozen=True)
class Facts:
    """A strip of headline figures: each value with its name."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Notes:
    """A list of short remarks."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A figure. Where scripts run, the Vega `chart` takes its place, except in print."""

    address: str
    width: int
    name: str
    caption: str = ""
    chart: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, figure: Figure, name: str, caption: str = "", chart: dict[str, Any] | None = None
    ) -> Self:
        """Embed a figure. `name` is what a screen reader says for it."""
        return cls(as_address(figure), round(100 * figure.get_figwidth()), name, caption, chart)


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
        """Show a frame without its index. `formats` has a format for each numeric field."""

        def text(name: str, value: Any) -> str:
            return (
                "" if pd.isna(value) else shown(format(value, (formats or {}).get(name, "")), 600)
            )

        names = list(map(str, frame.columns))
        lines = [list(map(text, names, line)) for line in frame.itertuples(index=False)]
        return cls(names, lines, [dtype.kind in "iuf" for dtype in frame.dtypes], caption, colours)


Block = str | Facts | Notes | Picture | Listing
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it."""

    heading: str
    blocks: Sequence[Block]


def write_page(
    path: PathLike, title: str, subtitle: str, opening: Sequence[Block], sections: Sequence[Section]
) -> None:
    """Write the page, whole or not at all."""
    blocks = [*opening, *(block for section in sections for block in section.blocks)]
    has_charts = any(isinstance(block, Picture) and block.chart for block in blocks)
    html = _template().render(
        title=shown(title, 200),
        subtitle=subtitle,
        opening=opening,
        sections=sections,
        vega=vega_bundle() if has_charts else None,
        version=version("lacunar"),
    )
    with replacing(path) as stream:
        stream.write(html.encode(errors="replace"))


def can_draw_charts() -> bool:
    """Say whether the extra `report` is installed."""
    return find_spec("vl_convert") is not None


@cache
def vega_bundle() -> Markup:
    """Return the script that draws charts."""
    converter = import_extra("vl_convert", extra="report", purpose="An interactive map")
    return Markup(converter.javascript_bundle().replace("</script", r"<\/script"))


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
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")

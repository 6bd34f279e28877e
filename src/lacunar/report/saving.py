"""Drawing a plot by name, and a figure as a file or as an image inside a page."""

import base64
import inspect
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
from matplotlib.figure import Figure

from lacunar.runtime.errors import ParameterError, listed, suggestion, warn
from lacunar.runtime.files import PathLike, replacing

# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
_MISSING_GLYPH = r"Glyph \d+ .* missing from|Matplotlib currently does not support"

Plots = dict[str, Callable[..., Figure]]
"""Plots by name, each bound to its subject, so that its parameters are the user's options."""


def draw(
    plots: Plots, owner: object, kind: Any, path: PathLike | None, options: dict[str, Any]
) -> Figure:
    """Draw the plot named `kind`, or else the first, and write it to any `path`.

    A file's name in place of the kind is the path, so that `plot("map.png")` works.
    """
    if path is None and kind is not None and Path(str(kind)).suffix:
        kind, path = None, kind
    kind = kind or next(iter(plots))
    if kind not in plots:
        raise ParameterError(
            f"A {type(owner).__name__} has no plot {kind!r}. Choose from {listed(list(plots))}."
            f"{suggestion(str(kind), plots)}"
        )
    known = list(inspect.signature(plots[kind]).parameters)
    for name in options.keys() - known:
        raise ParameterError(
            f"The plot {kind!r} has no option {name!r}. It has {', '.join(known)}."
            f"{suggestion(name, known)}"
        )
    if path is not None:
        figure_format(path)
    with measuring_text():
        figure = plots[kind](**options)
    if path is not None:
        save_figure(figure, path)
    return figure


def figure_format(path: PathLike) -> str:
    """Return "png", "svg" or "pdf", as the suffix of `path` says."""
    if (suffix := Path(path).suffix.lower()[1:]) not in _METADATA:
        raise ParameterError(f"Cannot tell how to draw {path}. End its name in .png, .svg or .pdf.")
    return suffix


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a PNG, SVG or PDF file, whole or not at all."""
    kind = figure_format(path)
    with warnings.catch_warnings(record=True) as caught, replacing(path) as stream:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        _write(figure, stream, kind)
    if kind != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        warn(f"No installed font has all the characters in {path}. SVG leaves them to the viewer.")


def as_address(figure: Figure) -> str:
    """Return a figure as the `src` of an image. Browsers run no script in an image."""
    stream = io.BytesIO()
    with measuring_text():
        _write(figure, stream, "svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"


@contextmanager
def measuring_text() -> Iterator[None]:
    """Lay out text without a warning for each character that the fonts here lack."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        yield


def _write(figure: Figure, stream: BinaryIO, kind: str) -> None:
    # Text stays text, so that it can be searched, edited, and shown in any script.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "lacunar", "pdf.fonttype": 42}
    with matplotlib.rc_context(settings):  # type: ignore[arg-type]
        figure.savefig(stream, format=kind, dpi=160, metadata=_METADATA[kind])

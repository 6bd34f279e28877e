"""A figure as a file, or as an image inside a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
from matplotlib.figure import Figure

from lacunar.runtime.errors import ParameterError, warn
from lacunar.runtime.files import PathLike, replacing

# Without dates, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
_MISSING_GLYPH = r"Glyph \d+ .* missing from|Matplotlib currently does not support"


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

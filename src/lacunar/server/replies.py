"""JSON replies, and the status that each of our errors gets."""

from typing import TYPE_CHECKING, Any

from pydantic_core import to_json
from starlette.responses import Response

from lacunar.online.event_log import ConflictError, LogError
from lacunar.runtime.errors import UnknownLabelError

if TYPE_CHECKING:
    import pandas as pd

Json = dict[str, Any]

_HEADERS = [
    (b"content-type", b"application/json"),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
]


class Reply(Response):
    """Plain values as JSON, with no second round of validation."""

    media_type = "application/json"

    def __init__(self, content: Any, status_code: int = 200) -> None:
        self.status_code, self.background = status_code, None
        self.body = content if type(content) is bytes else encoded(content)
        self.raw_headers = [(b"content-length", b"%d" % len(self.body)), *_HEADERS]


def encoded(content: Any) -> bytes:
    """Write plain values as JSON."""
    return to_json(content, inf_nan_mode="null", fallback=str)


def records(frame: "pd.DataFrame") -> list[Json]:
    """Return a frame's lines as plain values. A missing title is NaN, which is encoded as null."""
    columns = {str(name): frame[name].tolist() for name in frame.columns}
    return [dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True)]


def refusal(status: int, message: str) -> Reply:
    """Say what is wrong. The message may quote input that is not valid Unicode."""
    return Reply({"error": message.encode(errors="replace").decode()}, status)


def status_of(error: Exception) -> int:
    """Return the status for one of lacunar's own errors."""
    statuses = {UnknownLabelError: 404, ConflictError: 409, LogError: 503, MemoryError: 503}
    return next((status for cls, status in statuses.items() if isinstance(error, cls)), 422)

"""JSON replies, and the status that each of our errors gets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from lacunar.online.log.event_log import ConflictError
from lacunar.online.log.log_file import LogError
from lacunar.runtime.errors import UnknownLabelError

if TYPE_CHECKING:
    import pandas as pd

Json = dict[str, Any]

_STATUSES = {UnknownLabelError: 404, ConflictError: 409, LogError: 503, MemoryError: 503}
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


async def refuse(_: object, error: Exception) -> Reply:
    """Answer a request that raised an error."""
    if isinstance(error, RequestValidationError):
        return refusal(422, _worded(error.errors()[:20]))
    if not isinstance(error, HTTPException):
        status = next((n for cls, n in _STATUSES.items() if isinstance(error, cls)), 422)
        return refusal(status, str(error))
    advice = " /openapi.json lists the routes." if error.status_code in (404, 405) else ""
    reply = refusal(error.status_code, f"{error.detail}.{advice}")
    reply.headers.update(error.headers or {})
    return reply


def _worded(faults: Sequence[dict[str, Any]]) -> str:
    """Say where and what, without repeating input that may be huge."""
    said: dict[str, str] = {}
    for fault in faults:
        if fault["type"] == "json_invalid":
            return (
                f"The body is not JSON, at character {fault['loc'][-1]}: {fault['ctx']['error']}."
            )
        # Each member of a union reports under its type's name. Keep the deepest fault.
        place = ".".join(str(part)[:40] for part in fault["loc"] if "[" not in str(part))
        said.setdefault(place, fault["msg"].removeprefix("Value error, ").rstrip("."))
    deepest = [place for place in said if not any(other.startswith(f"{place}.") for other in said)]
    return " ".join(f"{place}: {said[place]}." for place in deepest[:3])

"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from lacunar.online.collaborative import CollaborativeBandit
from lacunar.online.policy import Policy
from lacunar.runtime.errors import LacunarError, ParameterError
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import check_value
from lacunar.server.guard import Guard, check_token
from lacunar.server.messages import ListQuery
from lacunar.server.page import page_routes
from lacunar.server.replies import Reply, refusal, status_of
from lacunar.server.routes import list_for_user, routes_of
from lacunar.server.service import Service


def usual_log(model: PathLike) -> Path:
    """Return where a model's events go by default.

    >>> usual_log("movies.lacunar").name
    'movies.events.db'
    """
    return Path(model).with_suffix(".events.db")


def create_app(
    model: PathLike,
    *,
    log: PathLike | None = None,
    policy: Policy | Literal["collaborative"] | None = "collaborative",
    token: str | None = None,
    titles: Any = None,
    value_range: Sequence[float] | None = None,
) -> ASGIApp:
    """Load a model, replay its log, and return the application. Run it in one process.

    Parameters
    ----------
    model
        A model file. It is watched, and a new one is swapped in.
    log
        The event log, which is created if need be. By default, beside the model.
    policy
        The bandit, as it was before the log's first reward. A `CollaborativeBandit` with no
        model follows the served one.
    token
        Requests must carry this. Without it, only those from this machine are answered.
    titles
        Names to show for the items, as `set_titles` takes them.
    value_range
        The lowest and highest value of an event. By default the model's scale decides.
    """
    check_token(token)
    check_value("policy", policy, Policy | Literal["collaborative"] | None)
    check_value("value_range", value_range, Sequence[float] | None)
    if value_range is not None and (len(value_range) != 2 or value_range[0] > value_range[1]):
        raise ParameterError(f"value_range must be a lowest and a highest, not {value_range}.")
    bandit = CollaborativeBandit() if isinstance(policy, str) else policy
    service = Service(Path(model), Path(log or usual_log(model)), bandit, titles, value_range)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(service.watch())
        try:
            yield
        finally:
            watching.cancel()
            await service.close()

    # FastAPI's own pages would load scripts from another site.
    api = FastAPI(
        title="lacunar",
        version=version("lacunar"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    api.router.redirect_slashes = False
    api.include_router(routes_of(service))
    api.router.routes += page_routes()
    for kind in LacunarError, RequestValidationError, HTTPException:
        api.add_exception_handler(kind, _refuse)
    return Guard(_with_shortcut(api, service), token)


def _with_shortcut(api: ASGIApp, service: Service) -> ASGIApp:
    """Answer a plain `GET /recommend` directly: routing it would cost more than the list does.

    Whatever does not succeed takes the long way, where it is answered or refused as usual.
    """

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        answer = api
        if scope.get("path") == "/recommend" and scope.get("method") == "GET":
            with suppress(ValidationError, LacunarError):
                fields = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
                answer = list_for_user(service, ListQuery.model_validate(dict(fields)))
        await answer(scope, receive, send)

    return application


async def _refuse(_: Request, error: Exception) -> Reply:
    if isinstance(error, RequestValidationError):
        return refusal(422, _worded(error.errors()[:20]))
    if not isinstance(error, HTTPException):
        return refusal(status_of(error), str(error))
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
        # Each member of a union reports under its type's name. The one that got furthest tells.
        place = ".".join(str(part)[:40] for part in fault["loc"] if "[" not in str(part))
        said.setdefault(place, fault["msg"].removeprefix("Value error, ").rstrip("."))
    deepest = [place for place in said if not any(other.startswith(f"{place}.") for other in said)]
    return " ".join(f"{place}: {said[place]}." for place in deepest[:3])

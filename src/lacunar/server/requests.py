"""Two ways to read a request that are quicker than FastAPI's own, or hold up no others."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from lacunar.runtime.errors import LacunarError
from lacunar.server.messages import ListQuery
from lacunar.server.replies import refuse

_LARGEST_QUICK_BODY = 32_000  # A few milliseconds of checks.
_REPEATED = frozenset(["allow", "deny", "where", "max_per", "show"])


class ListRoute(APIRoute):
    """`GET /recommend`, which reads its own query: FastAPI's way costs more than a stored list."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET":
            await super().handle(scope, receive, send)
            return
        try:
            reply = await self.endpoint(_list_query(scope["query_string"]))
        except (LacunarError, RequestValidationError) as error:
            reply = await refuse(None, error)
        await reply(scope, receive, send)


class BodyRoute(APIRoute):
    """Reads a large body on another thread. A handler with a body takes nothing else."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()

        async def handler(request: Request) -> Response:
            if len(body := await request.body()) <= _LARGEST_QUICK_BODY:
                return await usual(request)
            reply: Response = await self.endpoint(await asyncio.to_thread(self._read, body))
            return reply

        return usual if self.body_field is None else handler

    def _read(self, body: bytes) -> Any:
        try:
            # A hook in Python lets other threads run, which the parser in C never does.
            content = json.loads(body, object_hook=lambda fields: fields)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The body is not JSON: {str(error)[:100]}") from None
        with _faults_in("body"):
            return self._adapter.validate_python(content)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(next(iter(get_type_hints(self.endpoint, include_extras=True).values())))


def _list_query(text: bytes) -> ListQuery:
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(text.decode("latin-1"), keep_blank_values=True):
        if name in _REPEATED:
            fields.setdefault(name, []).append(value)
        else:
            fields[name] = value
    with _faults_in("query"):
        return ListQuery.model_validate(fields)


@contextmanager
def _faults_in(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = [{**fault, "loc": (place, *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None

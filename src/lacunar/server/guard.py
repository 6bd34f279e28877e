"""Who may ask, and how much: every request passes here first."""

import hmac
import ipaddress
import re
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lacunar.runtime.errors import ParameterError
from lacunar.server.page import FILES
from lacunar.server.replies import Reply, refusal

LARGEST_BODY, SHORTEST_TOKEN = 10_000_000, 16
LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")

_LOCAL_NAME = re.compile(rb"(?i)(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_TOO_LARGE = f"The body is over {LARGEST_BODY // 10**6} MB, which is the limit. Send it in parts."


def check_token(token: str | None) -> None:
    """Refuse a token that could be guessed, or that a header cannot carry."""
    if token is not None and not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token):
        raise ParameterError(
            f"A token needs at least {SHORTEST_TOKEN} ASCII characters, and no spaces. Make one "
            'with: python -c "import secrets; print(secrets.token_urlsafe())"'
        )


def route_path(scope: Scope) -> str:
    """Return a request's path without the prefix that the application is mounted at."""
    path: str = scope["path"]
    root = scope.get("root_path")
    return path[len(root) :] if root and path.startswith(f"{root}/") else path


class Guard:
    """Refuses other origins, other hosts or a missing token, and bodies that are not small JSON."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            fault = self._check_caller(scope, headers)
            if fault is None and scope["method"] in ("POST", "PUT"):
                fault, receive = await _read_body(headers, receive)
            if fault is not None:
                return await fault(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_caller(self, scope: Scope, headers: dict[bytes, bytes]) -> Reply | None:
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        is_page = route_path(scope) in FILES
        is_foreign = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site") and not is_page
        if is_foreign or (origin is not None and origin.partition(b"://")[2] != host):
            return refusal(403, "Requests from other web origins are refused.")
        if not self._token:
            # A hostile page can point its own name at this machine, and so share an origin.
            if _LOCAL_NAME.fullmatch(host) and not _is_remote((scope.get("client") or [""])[0]):
                return None
            return refusal(403, "Without a token, this server answers only at 127.0.0.1.")
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if is_page or (scheme.lower() == b"bearer" and hmac.compare_digest(given, self._token)):
            return None
        reply = refusal(401, "Send the server's token as: Authorization: Bearer TOKEN")
        reply.raw_headers.append((b"www-authenticate", b"Bearer"))
        return reply


@lru_cache(maxsize=64)
def _is_remote(client: str) -> bool:
    try:
        return not ipaddress.ip_address(client.removeprefix("::ffff:")).is_loopback
    except ValueError:  # A Unix socket, or a call within the process.
        return False


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> tuple[Reply | None, Receive]:
    """Return any refusal, and a way to receive the body again."""
    if float(headers.get(b"content-length", 0)) > LARGEST_BODY:
        return refusal(413, _TOO_LARGE), receive
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        if message["type"] != "http.request":
            return refusal(400, "The body was cut short."), receive
        body += message.get("body", b"")
        if len(body) > LARGEST_BODY:
            return refusal(413, _TOO_LARGE), receive
        has_more = message.get("more_body", False)
    media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if body and media_type != b"application/json":
        return refusal(415, "Send the body with: Content-Type: application/json"), receive
    waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return None, receive_again

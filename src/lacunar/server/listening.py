"""Serving the application on a socket."""

import gc
import os
import socket
import sys
from collections.abc import Callable
from typing import Annotated, Any

import uvicorn

from lacunar.runtime.errors import ParameterError
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, Range, check_value
from lacunar.runtime.threads import using_threads
from lacunar.server.app import create_app
from lacunar.server.guard import LOCAL_HOSTS
from lacunar.server.workers import Workers

# While a thread loads a model or reads a large body, a request may wait this long many times over.
_SWITCH_SECONDS = 0.0005


def run(
    model: PathLike,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    token: str | None = None,
    on_ready: Callable[[str], None] = print,
    **options: Any,
) -> None:
    """Serve a model until the process is told to stop.

    Parameters
    ----------
    model, token, options
        As in `create_app`.
    host, port
        Where to listen. A host other than this machine's needs a token. Port 0 takes a free one.
    workers
        How many processes answer. They share the model's memory.
    on_ready
        Is given the address, once connections are accepted.
    """
    check_value("port", port, Annotated[int, Range(0, 65535)])
    check_value("workers", workers, Count)
    if workers > 1 and not hasattr(os, "fork"):
        raise ParameterError(
            "Workers share a model by forking, which Windows cannot do. Run several servers on "
            "the one log instead."
        )
    if host not in LOCAL_HOSTS and token is None:
        raise ParameterError(
            f"At {host!r}, other machines could read and change users' histories. "
            "Set a token in LACUNAR_TOKEN, or serve at 127.0.0.1."
        )
    with _bound(host, port) as listener:  # First, so that a taken port is reported at once.
        app = create_app(model, token=token, **options)
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # It would hold users' ids.
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
        )
        gc.freeze()  # A full collection over the labels and modules would stall a request.
        listener.listen(config.backlog)
        name = f"[{host}]" if ":" in host else host
        on_ready(f"http://{name}:{listener.getsockname()[1]}")
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            with using_threads(1):
                if workers > 1:
                    Workers(app, config, listener, workers).run()
                else:
                    uvicorn.Server(config).run([listener])
        finally:
            sys.setswitchinterval(usual)


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((host, port))
    except (OSError, TypeError, ValueError) as error:
        listener.close()
        raise ParameterError(
            f"Cannot listen at {host!r}, port {port}: {getattr(error, 'strerror', error)}. "
            "Choose another --host or --port."
        ) from error
    return listener

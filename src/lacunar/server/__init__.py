"""A model behind HTTP. `create_app` is the ASGI application, and `run` serves it."""

from lacunar.runtime.extras import import_extra

for _module in "fastapi", "prometheus_client", "uvicorn":
    import_extra(_module, extra="serve", purpose="The server")

from lacunar.server.app import create_app  # noqa: E402
from lacunar.server.listening import run  # noqa: E402

__all__ = ["create_app", "run"]

"""The page at `/`: static files, which load nothing from elsewhere."""

from importlib import resources

from starlette.responses import Response
from starlette.routing import Route

_FOLDER = resources.files(__name__)
_KINDS = {"css": "text/css", "js": "text/javascript"}

FILES = {"/": ("index.html", "text/html")} | {
    f"/{file.name}": (file.name, kind)
    for file in _FOLDER.iterdir()
    if (kind := _KINDS.get(file.name.rpartition(".")[2]))
}

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def page_routes() -> list[Route]:
    """Return a route for each file."""
    return [
        Route(path, Response((_FOLDER / name).read_bytes(), 200, _HEADERS, kind), methods=["GET"])
        for path, (name, kind) in FILES.items()
    ]

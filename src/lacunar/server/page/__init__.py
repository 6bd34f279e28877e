"""The page at `/`: three static files, which load nothing from elsewhere."""

from importlib import resources

from starlette.responses import Response
from starlette.routing import Route

FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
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
    folder = resources.files(__name__)
    return [
        Route(path, Response((folder / name).read_bytes(), 200, _HEADERS, kind), methods=["GET"])
        for path, (name, kind) in FILES.items()
    ]

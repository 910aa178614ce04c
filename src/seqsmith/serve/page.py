"""The files of the page."""

from collections.abc import Awaitable, Callable
from importlib import resources
from pathlib import PurePath

from fastapi import FastAPI, Response

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_page(app: FastAPI) -> None:
    """The page is at `/`, and all that it loads is under `/static/`."""
    package = resources.files("seqsmith")
    for file in [*(package / "serve" / "static").iterdir(), package / "pages" / "document.css"]:
        if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            route = "/" if file.name == "index.html" else f"/static/{file.name}"
            app.get(route, include_in_schema=False)(_sender(file.read_bytes(), media_type))


def _sender(content: bytes, media_type: str) -> Callable[[], Awaitable[Response]]:
    async def send() -> Response:
        return Response(content, media_type=media_type, headers=_HEADERS)

    return send

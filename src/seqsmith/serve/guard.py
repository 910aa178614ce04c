"""What a request must pass before any of it is parsed."""

import asyncio
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqsmith.serve.access import Access, is_loopback
from seqsmith.serve.limits import Limits

JSON = "application/json"
# Those that translate or detect check the key themselves, since it may be in the body.
_LIBRETRANSLATE = ("/translate", "/detect", "/languages", "/frontend/settings")
_PUBLIC = re.compile(r"/|/health|/static/.*")
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_BODIES_AT_ONCE = 8  # of the largest size, in memory
_SILENT_SECONDS = 30  # that a body may pause
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d*)?")


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def refusal(path: str, status: int, detail: str) -> JSONResponse:
    """`{"detail": text}`; on LibreTranslate's routes, `{"error": text}` with its usual status."""
    headers, text = _REFUSAL_HEADERS.get(status), detail.encode(errors="replace").decode()
    if path in _LIBRETRANSLATE:
        return JSONResponse({"error": text}, {422: 400, 503: 429}.get(status, status), headers)
    return JSONResponse({"detail": text}, status, headers)


class Guard:
    """Asks for the key, bounds the bodies in memory, and keeps other sites' pages out.

    Such a page can send JSON only if the service consents, which it never does, and a form only with its
    Origin. It could instead point its own name at this machine, so with `local_only` the Host header must be
    a loopback name.
    """

    def __init__(self, app: ASGIApp, limits: Limits, local_only: bool, access: Access) -> None:
        self._app, self._most, self._local_only, self._access = app, limits.body_bytes, local_only, access
        self._held = 0  # bytes of the requests in progress

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check(scope["method"], scope["path"], Headers(scope=scope))
        except HTTPException as error:
            return await refusal(scope["path"], error.status_code, error.detail)(scope, receive, send)
        size, is_whole = 0, False

        async def counting() -> Message:
            """A chunked body has no stated length."""
            nonlocal size, is_whole
            try:
                async with asyncio.timeout(None if is_whole else _SILENT_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the rest of the body did not come.") from None
            is_whole = not message.get("more_body")
            size += len(message.get("body", b""))
            self._held += len(message.get("body", b""))
            self._check_size(size)
            if self._held > _BODIES_AT_ONCE * self._most:
                raise HTTPException(503, "too many large requests are in progress. Try again shortly.")
            return message

        try:
            return await self._app(scope, counting, send)
        finally:
            self._held -= size

    def _check(self, method: str, path: str, headers: Headers) -> None:
        host = _HOST.fullmatch(headers.get("host", ""))
        if self._local_only and not (host and is_loopback(host[1])):
            raise HTTPException(403, "this service answers only to localhost and loopback addresses.")
        if not (path in _LIBRETRANSLATE or _PUBLIC.fullmatch(path) or self._access.admits(headers)):
            raise HTTPException(401, "send the right key, in the header Authorization: Bearer KEY.")
        if method == "POST":
            self._check_size(int(headers.get("content-length", 0)))
        if method == "POST" and media_type(headers) != JSON:
            if path not in _LIBRETRANSLATE:
                raise HTTPException(415, "send JSON, with the header Content-Type: application/json.")
            # A browser's extension has an origin of another scheme.
            if self._access.key is None and headers.get("origin", "").startswith(("http", "null")):
                raise HTTPException(403, "a web page cannot send forms to a service that has no key.")

    def _check_size(self, size: int) -> None:
        if size > self._most:
            raise HTTPException(413, f"the body is over the limit of {self._most:,} bytes.")

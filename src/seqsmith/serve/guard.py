"""What a request must pass before any of it is parsed."""

import asyncio
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqsmith.serve.limits import Limits

_BODIES_AT_ONCE = 8  # of the largest size, in memory
_SILENT_SECONDS = 30  # that a body may pause
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d*)?")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    retry = {"Retry-After": "1"} if status == 503 else {}
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, (headers or {}) | retry)


class Guard:
    """Bounds the bodies in memory, and keeps other sites' pages out.

    Such a page can send JSON only if the service consents, which it never does. It could instead point its
    own name at this machine, so with `local_only` the Host header must be a loopback name.
    """

    def __init__(self, app: ASGIApp, limits: Limits, local_only: bool) -> None:
        self._app, self._most, self._local_only = app, limits.body_bytes, local_only
        self._held = 0  # bytes of the requests in progress

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check(scope["method"], Headers(scope=scope))
        except HTTPException as error:
            return await refusal(error.status_code, error.detail)(scope, receive, send)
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

    def _check(self, method: str, headers: Headers) -> None:
        host = _HOST.fullmatch(headers.get("host", ""))
        if self._local_only and not (host and is_loopback(host[1])):
            raise HTTPException(403, "this service answers only to localhost and loopback addresses.")
        if method == "POST":
            self._check_size(int(headers.get("content-length", 0)))
            if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
                raise HTTPException(415, "send JSON, with the header Content-Type: application/json.")

    def _check_size(self, size: int) -> None:
        if size > self._most:
            raise HTTPException(413, f"the body is over the limit of {self._most:,} bytes.")

"""Who may use the service, and the log of who did."""

import hashlib
import hmac
import ipaddress
import os
import time
import traceback
from collections.abc import Collection
from dataclasses import dataclass, field
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger

KEY_VARIABLE = "SEQSMITH_API_KEY"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """Without a `key`, everybody who can reach the port is admitted."""

    key: str | None = field(default=None, repr=False)
    is_logged: bool = True

    @classmethod
    def for_host(cls, host: str, may_be_open: bool, is_logged: bool) -> "Access":
        """With the key in the environment. An address beyond loopback needs it, unless it `may_be_open`."""
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} must be printable ASCII, since clients send it in a header.")
        if not (key or may_be_open or is_loopback(host)):
            raise InputError(
                f"other machines can reach {host}, so set a key in the variable {KEY_VARIABLE}. "
                "To let anyone use the models, add --allow-anyone."
            )
        return cls(key or None, is_logged)

    def admits(self, headers: Headers, given: object = None) -> bool:
        """Whether the key is the request's bearer token, or else `given` in another way."""
        if self.key is None:
            return True
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = (token.strip() if scheme.lower() == "bearer" else None, given)
        wanted = _digest(self.key)
        return any(isinstance(one, str) and hmac.compare_digest(_digest(one), wanted) for one in offered)


OPEN = Access()


def _digest(key: str) -> bytes:
    """Digests are equally long, so the time of a comparison tells nothing of the key, nor its length."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


class Log:
    """A line for each request, and the traceback of each failure.

    Neither holds anything that a client wrote: no query, no path but one of the `routes`, no error's message.
    """

    def __init__(self, app: ASGIApp, routes: Collection[str], logs_requests: bool) -> None:
        self._app, self._routes, self._logs_requests = app, routes, logs_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.monotonic(), "-"
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "-"
        request = f"{method} {scope['path'] if scope['path'] in self._routes else '-'}"

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except Exception as error:  # the client has had its answer
            frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
            logger.error("%s failed with %s, raised in:\n%s", request, type(error).__name__, frames)
        finally:
            if self._logs_requests:
                now, milliseconds = time.strftime("%Y-%m-%dT%H:%M:%S%z"), 1000 * (time.monotonic() - began)
                logger.info("%s %s %s %s %.0f ms", now, _address(scope), request, status, milliseconds)


def _address(scope: Scope) -> str:
    """Behind a proxy it comes from a header, which could hold any text, as could an IPv6 zone."""
    try:
        return str(ipaddress.ip_address(scope["client"][0].partition("%")[0]))
    except (ValueError, TypeError):
        return "-"

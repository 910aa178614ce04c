"""Opening the port, and running the service on it until it is stopped."""

import socket
from collections.abc import Mapping
from contextlib import suppress

import uvicorn
from starlette.routing import Route

from seqsmith.api.model import Model
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.serve.access import OPEN, Access, Log, is_loopback
from seqsmith.serve.app import create_app
from seqsmith.serve.limits import Limits

_SHUTDOWN_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    if not host:
        raise InputError("--host is empty. Give an address, such as 127.0.0.1.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, each answer's body waits 40 ms for its headers to be acknowledged.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def build_server(
    models: Mapping[str, Model], listening: socket.socket, limits: Limits, access: Access = OPEN
) -> uvicorn.Server:
    app = create_app(models, limits, is_loopback(listening.getsockname()[0]), access)
    return uvicorn.Server(
        uvicorn.Config(
            Log(app, {route.path for route in app.routes if isinstance(route, Route)}, access.is_logged),
            log_config=None,  # its own would close every logging handler in the process
            log_level="warning",
            access_log=False,  # its own holds query strings
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
    )


def run(models: Mapping[str, Model], listening: socket.socket, limits: Limits, access: Access) -> None:
    server, (host, port) = build_server(models, listening, limits, access), listening.getsockname()[:2]
    if access.key is None and not is_loopback(host):
        logger.warning("Anyone who can reach this port can use the models: the service has no key.")
    address = f"[{host}]" if ":" in host else host
    logger.info("Serving %s at http://%s:%d (Ctrl-C stops).", ", ".join(models), address, port)
    with suppress(KeyboardInterrupt):
        server.run([listening])

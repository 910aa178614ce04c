"""Runs the service in a thread, on a free loopback port."""

import contextlib
import http.client
import json
import threading

from seqsmith.serve.access import OPEN
from seqsmith.serve.limits import Limits
from seqsmith.serve.running import build_server, listen

JSON = {"Content-Type": "application/json"}


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def send(self, route, body=None, headers=JSON):
        """A connection whose answer is still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request("GET" if body is None else "POST", route, content, headers)
        return connection

    def receive(self, connection):
        with contextlib.closing(connection):
            response = connection.getresponse()
            return response.status, json.load(response)

    def ask(self, route, body=None, headers=JSON):
        return self.receive(self.send(route, body, headers))


@contextlib.contextmanager
def serving(models, limits=None, access=OPEN):
    with listen("127.0.0.1", 0) as listening:
        server, client = (
            build_server(models, listening, limits or Limits(), access),
            Client(listening.getsockname()[1]),
        )
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()

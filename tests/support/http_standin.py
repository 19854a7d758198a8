"""What the stand-ins for paid services share: a loopback HTTP server with routes, which fails on request."""

import contextlib
import json
import re
import sys
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    query: dict
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class StandIn:
    """`routes` maps "METHOD path-pattern" to the name of a method, which returns a status and a body."""

    routes = {}

    def __init__(self):
        self.calls = []
        self._faults = {}
        self._closing = threading.Event()
        self._folder = tempfile.TemporaryDirectory(prefix="stand-in-")
        self.folder = Path(self._folder.name)
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                with contextlib.suppress(ConnectionError):
                    stand_in._serve(self)

            do_GET = do_POST = do_DELETE = serve

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None if self._closing.is_set() else sys.excepthook(*sys.exc_info())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def fail(self, route, *faults):
        """The route's next calls get these in turn: a status, "hang", "drop", or "lose" (do it, then drop)."""
        self._faults[route] = list(faults)

    def close(self):
        if not self._closing.is_set():
            self._closing.set()
            self._server.shutdown()
            self._server.server_close()
            self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def authorized(self, route, headers):
        return True

    def _serve(self, handler):
        url = urlsplit(handler.path)
        request = Request(dict(parse_qsl(url.query)), handler.headers, _read_body(handler))
        found = ((re.fullmatch(key, f"{handler.command} {url.path}"), name) for key, name in self.routes.items())
        match, route = next((pair for pair in found if pair[0]), (None, None))
        self.calls.append(route)
        fault = self._faults[route].pop(0) if self._faults.get(route) else None
        if route is None:
            fault = 404
        elif not self.authorized(route, handler.headers):
            fault = 401
        if fault == "hang":
            self._closing.wait(120)
        if fault in (None, "lose") and not self._closing.is_set():
            status, body = getattr(self, route)(request, *match.groups())
        if isinstance(fault, str) or self._closing.is_set():
            handler.close_connection = True
            return
        if fault:
            status, body = fault, {"code": fault, "message": "injected"}
        handler.send_response(status)
        handler.send_header("Content-Type", "application/connect+json" if type(body) is bytes else "application/json")
        body = b"" if body is None else body if type(body) is bytes else json.dumps(body).encode()
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)


def _read_body(handler):
    if handler.headers.get("Transfer-Encoding") != "chunked":
        return handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
    body = b""
    while chunk := handler.rfile.read(int(handler.rfile.readline(), 16) + 2)[:-2]:
        body += chunk
    return body

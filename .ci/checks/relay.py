"""A proxy between a browser and a server, which holds up requests or loses answers."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest


class Handler(BaseHTTPRequestHandler):
    def forward(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.command != "GET":
            relay.passes_writes.wait()
        with contextlib.closing(http.client.HTTPConnection(relay.target)) as connection:
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            status, headers, content = response.status, response.getheaders(), response.read()
        if self.command != "GET":
            relay.writes.append(self.path)
        if relay.failing and relay.failing in self.path:
            status, headers, content = 502, [], relay.failure.encode()
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = forward


class Relay(ThreadingHTTPServer):
    failure = "the relay has lost the answer"
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = None
        # A request whose path holds this reaches the server, but its answer is replaced.
        self.failing = None
        # Those that the server has answered.
        self.writes = []
        self.passes_writes = threading.Event()
        self.passes_writes.set()

    def to(self, server):
        self.target = urlsplit(server.url).netloc
        return f"http://127.0.0.1:{self.server_port}"

    @contextlib.contextmanager
    def holding_writes(self):
        self.passes_writes.clear()
        try:
            yield
        finally:
            self.passes_writes.set()


@pytest.fixture
def relay():
    with Relay() as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        yield relay
        relay.shutdown()

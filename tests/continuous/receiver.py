"""An HTTP server on loopback that receives push requests, with fault injection."""

import contextlib
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from pyroscope import Pyroscope

CLOSE_CONNECTION = 0


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    body: bytes
    time: float
    status: int | None = None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(
            url.path, dict(parse_qsl(url.query)), dict(self.headers), body, time.time()
        )
        self.server.requests.append(request)
        self.server.is_responding.wait()
        response = self.server.respond(request)
        request.status = response.status
        if response.status == CLOSE_CONNECTION:
            self.close_connection = True
            return
        self.send_response(response.status)
        for name, value in (response.headers | {"Content-Length": len(response.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Sends the given responses, then acts as Pyroscope. Refuses connections until started."""

    def __init__(self, *responses: Response, is_listening=True, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.responses = list(responses)
        self.requests = []
        self.pyroscope = Pyroscope()
        self.is_responding = threading.Event()
        self.is_responding.set()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.thread = threading.Thread(target=self.serve_forever, args=[0.05])
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        if is_listening:
            self.start_listening()

    def start_listening(self):
        self.server_activate()
        self.thread.start()

    def respond(self, request: Request) -> Response:
        if self.responses:
            return self.responses.pop(0)
        return Response(*self.pyroscope.handle_request(request.path, request.body))

    def get_accepted(self) -> list[Request]:
        return [request for request in self.requests if request.status == 200]

    def __exit__(self, *_):
        self.is_responding.set()
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()

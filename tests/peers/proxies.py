"""Stand between Growler and a real service, to watch, alter, delay or cut what passes."""

import contextlib
import http.client
import json
import select
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, value: object, status: int = 200, **headers: str) -> "Response":
        named = {name.replace("_", "-"): text for name, text in headers.items()}
        return cls(status, json.dumps(value).encode(), named)

    @classmethod
    def error(cls, status: int, message: str = "injected", **headers: str) -> "Response":
        error = {"message": message, "type": "Injected", "code": status}
        return cls.of({"error": error}, status, **headers)

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes
    upstream: str

    def json(self) -> Any:
        return json.loads(self.body)

    def forward(self) -> Response:
        with contextlib.closing(http.client.HTTPConnection(self.upstream, timeout=60)) as link:
            link.request(self.method, self.path, self.body, self.headers)
            reply = link.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return Response(reply.status, reply.read(), headers)


Handler = Callable[[Request], Response | None]


class HttpProxy(ThreadingHTTPServer):
    """`handler` answers each request, or gives None to cut the connection."""

    request_queue_size = 256
    keeps_requests = True

    def __init__(self, upstream: str, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Exchange)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.handler: Handler = Request.forward
        self.requests: list[Request] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def once(self, matches: Callable[[Request], bool], *faults: Handler) -> None:
        """Gives each of the next matching requests to one of `faults`."""
        usual, left = self.handler, list(faults)
        self.handler = lambda it: (left.pop(0) if left and matches(it) else usual)(it)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Exchange(BaseHTTPRequestHandler):
    server: HttpProxy

    def _answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body, self.server.upstream)
        if self.server.keeps_requests:
            self.server.requests.append(request)
        if response := self.server.handler(request):
            sent = {k: v for k, v in response.headers.items() if k != "transfer-encoding"}
            if self.command != "HEAD":
                sent["content-length"] = str(len(response.body))
            with contextlib.suppress(ConnectionError):
                self.send_response_only(response.status)
                for name, value in (sent | {"connection": "close"}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _answer


class TcpCutter(socketserver.ThreadingTCPServer):
    """Cuts the first connection on which the client sends `trigger`.

    Before the client learns of it, `on_cut` runs. It is given a function that delivers the message
    and waits for the server's answer, which it may also keep for later. The client gets
    `last_words` in place of that answer.
    """

    daemon_threads = True

    def __init__(
        self,
        port: int,
        trigger: bytes,
        on_cut: Callable[[Callable[[], object]], object],
        last_words: bytes = b"",
    ) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self.has_cut = False
        self._upstream, self._trigger, self._on_cut = port, trigger, on_cut
        self._last_words = last_words
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, client: Any, _: object) -> None:
        server = socket.create_connection(("127.0.0.1", self._upstream))
        muted, answered = threading.Event(), threading.Event()

        def relay_answers() -> None:
            with contextlib.suppress(OSError), server:
                while data := server.recv(1 << 16):
                    if muted.is_set():
                        answered.set()
                        return
                    client.sendall(data)

        def deliver() -> None:
            server.sendall(message)
            assert answered.wait(30)

        threading.Thread(target=relay_answers, daemon=True).start()
        while message := client.recv(1 << 16):
            if self._trigger in message and not self.has_cut:
                self.has_cut = True
                muted.set()
                self._on_cut(deliver)
                client.sendall(self._last_words)
                return
            server.sendall(message)
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class PostgresTls(socketserver.ThreadingTCPServer):
    """Offers TLS in front of a PostgreSQL that has none. `sessions` lists what clients used."""

    daemon_threads = True
    _TLS_REQUEST = bytes.fromhex("0000000804d2162f")

    def __init__(
        self, port: int, certificate: Path, key: Path, clients: Path | None = None
    ) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self.sessions: list[str] = []
        self._upstream = port
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificate, key)
        if clients:
            self._context.verify_mode = ssl.CERT_REQUIRED
            self._context.load_verify_locations(clients)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, client: Any, _: object) -> None:
        with contextlib.suppress(OSError):
            start = client.recv(len(self._TLS_REQUEST), socket.MSG_WAITALL)
            if start == self._TLS_REQUEST:
                client.sendall(b"S")
                with self._context.wrap_socket(client, server_side=True) as encrypted:
                    self.sessions.append("tls")
                    self._relay(encrypted, b"")
            else:
                self.sessions.append("plain")
                self._relay(client, start)

    def _relay(self, client: socket.socket, start: bytes) -> None:
        with socket.create_connection(("127.0.0.1", self._upstream)) as server:
            server.sendall(start)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (server if source is client else client).sendall(data)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

"""A folder served as an S3 bucket, on loopback and for reading only, with every request delayed."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

BUCKET = "s3://bench"


class _Server(ThreadingHTTPServer):
    # With the default of 5, a burst of connections would wait a second for TCP to try again.
    request_queue_size = 512


@contextmanager
def slow_bucket(folder: Path, delay_ms: int) -> Iterator[dict[str, str]]:
    """Gives the properties by which a client reaches the bucket."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            time.sleep(delay_ms / 1000)
            file = folder.joinpath(*unquote(urlsplit(self.path).path).split("/")[2:]).resolve()
            if not (file.is_relative_to(folder.resolve()) and file.is_file()):
                self.send_error(404)
                return
            status, asked = file.stat(), self.headers["Range"]
            part = _part(asked or "bytes=0-", status.st_size)
            self.send_response(206 if asked else 200)
            if asked:
                span = f"{part.start}-{part.stop - 1}"
                self.send_header("Content-Range", f"bytes {span}/{status.st_size}")
            self.send_header("Content-Length", str(len(part)))
            self.send_header("ETag", f'"{status.st_mtime_ns}"')
            self.send_header("Last-Modified", formatdate(status.st_mtime, usegmt=True))
            self.end_headers()
            if self.command == "GET":
                with file.open("rb") as source:
                    self.connection.sendfile(source, part.start, len(part))

        def do_HEAD(self) -> None:
            self.do_GET()

        def log_message(self, *_: object) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = [
            ("s3.endpoint", "AWS_ENDPOINT_URL", endpoint),
            ("s3.region", "AWS_REGION", "us-east-1"),
            ("s3.access-key-id", "AWS_ACCESS_KEY_ID", "bench"),
            ("s3.secret-access-key", "AWS_SECRET_ACCESS_KEY", "bench"),
        ]
        # A client that overlooks a property must not go looking for the machine's own credentials.
        variables = {variable: value for _, variable, value in settings}
        variables |= {"AWS_ALLOW_HTTP": "true", "AWS_EC2_METADATA_DISABLED": "true"}
        try:
            with patch.dict(os.environ, variables):
                yield {key: value for key, _, value in settings}
        finally:
            server.shutdown()


def _part(header: str, size: int) -> range:
    first, last = re.findall(r"bytes=(\d*)-(\d*)", header)[0]
    if not first:
        return range(size)[-int(last) :]
    return range(size)[int(first) : int(last or size) + 1]

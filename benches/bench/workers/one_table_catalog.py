"""A REST catalog of one table, on loopback, since DuckDB changes a table only through one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.update import update_table_metadata

from bench.results import Json

NAME = {"namespace": ["db"], "name": "trips"}


@contextmanager
def catalog_of(metadata: Path, committed: Path) -> Iterator[str]:
    """Serves the table as `db.trips` and gives the URL. A commit is saved as `committed`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            current = committed if committed.exists() else metadata
            table = {"metadata-location": str(current), "metadata": json.loads(current.read_text())}
            replies: dict[str, Json] = {
                "config": {"defaults": {}, "overrides": {}},
                "namespaces": {"namespaces": [] if "parent=" in self.path else [["db"]]},
                "tables": {"identifiers": [NAME]},
                "trips": table | {"config": {}},
            }
            last = self.path.split("?")[0].rsplit("/", 1)[1]
            body = json.dumps(replies.get(last, {"namespace": ["db"]})).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_HEAD(self) -> None:
            self.send_response(204)
            self.end_headers()

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            [change] = body.get("table-changes", [body])
            updates = CommitTableRequest.model_validate(change | {"identifier": NAME}).updates
            before = TableMetadataUtil.parse_raw(
                (committed if committed.exists() else metadata).read_text()
            )
            committed.write_text(update_table_metadata(before, updates).model_dump_json())
            self.do_GET()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

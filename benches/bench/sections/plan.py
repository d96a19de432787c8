"""Loading and planning a table of 100,000 files afresh, timed inside the process.

The floor reads the manifests that are needed, and inflates them with libdeflate on all cores.
DuckDB and Polars are timed on explaining the query, which prunes files and opens none. A ratio is a
time over Growler's; that of `bounds, again`, a new value each time on one handle, is over `bounds`.
"""

import json
from contextlib import closing
from datetime import date
from itertools import count
from pathlib import Path

from bench.inputs import FILES_PER_MANIFEST
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import metadata_file

#: The workload's order ids are below this, and each file holds an equal run of them.
ORDER_IDS = 10**9
#: The day that the `day` query asks for.
DAY = (date(2024, 3, 1) - date(1970, 1, 1)).days
NO_INDEX = {"no_index": True}


def queries(table: Path) -> dict[str, Json]:
    """Each query's `filter`, and the number of `files` that a planner must return."""
    return json.loads((table / "queries.json").read_text())


def floor(table: Path, query: str) -> Trial:
    return Trial("floor", {"op": "inflate", "table": table, "day": DAY if query == "day" else None})


def run(bench: Bench) -> None:
    files = bench.inputs.scaled(100_000)
    table = bench.inputs.orders(files)
    for name, query in queries(table).items():
        request = {"op": "plan", "query": name, "filter": query["filter"]}
        request |= {"table": table, "metadata": metadata_file(table)}
        growler = Trial("growler", request)
        trials = [
            growler,
            Trial("python", request, beside=growler),
            Trial("no-index", request | NO_INDEX, beside=growler),
            floor(table, name),
            Trial("java", request, warm_seconds=5),
            Trial("iceberg-rust", request),
            Trial("pyiceberg", request),
            _duckdb(bench, request, files),
            Trial("polars", request),
        ]
        bench.case(name, {"files": query["files"]}, trials)

    order_ids = (123_456_789 * step % ORDER_IDS for step in count(1))

    def again() -> Json:
        return {"op": "plan_again", "table": table, "filter": f"order_id = {next(order_ids)}"}

    trials = [
        Trial("growler", again, varying=("rows", "manifests")),
        Trial("no-index", lambda: again() | NO_INDEX, varying=("rows", "manifests")),
    ]
    bench.case("bounds, again", {"files": 1}, trials, against="bounds")


def _duckdb(bench: Bench, request: Json, files: int) -> Trial:
    def inspect(result: Result, _: list[Json]) -> None:
        with closing(bench.tools.worker("duckdb")) as worker:
            skipped = worker.ask(request | {"op": "skipped"})
        kept = files - skipped["manifest_file"] * FILES_PER_MANIFEST - skipped["data_file"]
        result.answer["files"] = kept

    return Trial("duckdb", request, inspect)

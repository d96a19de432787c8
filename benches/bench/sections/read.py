"""Loading the trips table, by day, and reading it into Arrow memory, timed inside the process.

Position deletes remove 2% of the rows, from all over the table. A ratio is a time over Growler's.
"""

from pathlib import Path

from bench.checks import parquet
from bench.measure import Bench, Trial
from bench.processes import ToolError
from bench.tables import create, metadata_file

TOOLS = ("growler", "python", "pyiceberg", "duckdb", "polars")
#: `workers/with_polars.py` repeats these as expressions.
FILTERS = {
    "whole": "true",
    "one day and zone": "pickup_ts >= '2024-01-15T00:00:00' AND pickup_ts < '2024-01-16T00:00:00'"
    " AND pickup_zone = 132",
    "long trips": "trip_distance > 20",
}
DELETED = "payment_type = 3"


def run(bench: Bench) -> None:
    source, table = bench.inputs.trips(), bench.scratch / "table"
    create(bench, table, source, "--set", "write.delete.mode=merge-on-read")
    for query, text in FILTERS.items():
        _read(bench, query, table, query, text)

    if bench.wants(case := "whole, with deletes", *TOOLS):
        bench.tools.command().ask({"arguments": ["delete", table, "--where", DELETED]})
        if not bench.checker.has_delete_files(metadata_file(table)):
            raise ToolError("the delete wrote no delete files")
        _read(bench, case, table, "whole", f"NOT {DELETED}")


def _read(bench: Bench, case: str, table: Path, query: str, kept: str) -> None:
    if not bench.wants(case, *TOOLS):
        return
    expected = bench.checker.totals(f"(FROM {parquet(bench.inputs.trips())} WHERE {kept})")
    request = {"op": "read", "query": query, "filter": FILTERS[query]}
    located = request | {"table": table, "metadata": metadata_file(table)}
    bench.case(case, expected, [Trial(tool, located) for tool in TOOLS])

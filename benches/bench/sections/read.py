"""Loading the trips table, by day, and reading it into Arrow memory, timed inside the process.

Position deletes remove 2% of the rows, from all over the table. The floor is the `parquet` crate on
all cores. It decodes the column that a filter has to test, and is told beforehand which rows of the
others to decode. S3 is a server on the same cores that delays each request by 30 ms; there, every
tool starts from the metadata file, with no connection open. A ratio is a time over Growler's.
"""

from contextlib import closing
from pathlib import Path

from bench.checks import parquet
from bench.measure import Bench, Trial
from bench.processes import ToolError
from bench.results import Json
from bench.slow_bucket import BUCKET, slow_bucket
from bench.tables import create, emptied, metadata_file

DELAY_MS = 30
REMOTE_TOOLS = ("growler", "duckdb", "polars")
PEERS = ("pyiceberg", "duckdb", "polars")
#: `workers/with_polars.py` repeats these as expressions.
FILTERS = {
    "whole": "true",
    "one day and zone": "pickup_ts >= '2024-01-15T00:00:00' AND pickup_ts < '2024-01-16T00:00:00'"
    " AND pickup_zone = 132",
    "long trips": "trip_distance > 20",
}
#: The columns whose values decide which rows pass, where partitions do not.
TESTED = {"one day and zone": ["pickup_zone"], "long trips": ["trip_distance"]}
DELETED = "payment_type = 3"


def run(bench: Bench) -> None:
    source, table = bench.inputs.trips(), bench.scratch / "table"
    create(bench, table, source, "--set", "write.delete.mode=merge-on-read")
    for query, text in FILTERS.items():
        _read(bench, query, table, query, text)

    bench.tools.command().ask({"arguments": ["delete", table, "--where", DELETED]})
    if not bench.checker.has_delete_files(metadata_file(table)):
        raise ToolError("the delete wrote no delete files")
    _read(bench, "whole, with deletes", table, "whole", f"NOT {DELETED}")


def _read(bench: Bench, case: str, table: Path, query: str, kept: str) -> None:
    remote_case = f"{case}, on S3"
    if not bench.wants(remote_case, "growler", "python", *PEERS, "floor"):
        return
    expected = bench.checker.totals(f"(FROM {parquet(bench.inputs.trips())} WHERE {kept})")
    request = {"op": "read", "query": query, "filter": FILTERS[query]}
    located = request | {"table": table, "metadata": metadata_file(table)}
    growler = Trial("growler", located)
    trials = [
        growler,
        Trial("python", located, beside=growler),
        *(Trial(tool, located) for tool in PEERS),
        Trial("floor", located | {"op": "decode", "tested": TESTED.get(query, [])}, beside=growler),
    ]
    bench.case(case, expected, trials)

    folder = emptied(bench.scratch / "bucket")
    copied = request | _copy(bench, table, folder)
    with slow_bucket(folder, DELAY_MS) as properties:
        trials = [Trial(tool, copied | {"properties": properties}) for tool in REMOTE_TOOLS]
        bench.case(remote_case, expected, trials)


def _copy(bench: Bench, table: Path, folder: Path) -> Json:
    folder.mkdir()
    places = {"table": table, "bucket": BUCKET, "folder": folder, "target": f"{BUCKET}/trips"}
    with closing(bench.tools.worker("growler")) as worker:
        worker.ask({"op": "copy_to_bucket", **places})
    metadata = f"{BUCKET}/{metadata_file(folder / 'trips').relative_to(folder)}"
    return {"table": metadata, "metadata": metadata}

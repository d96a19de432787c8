"""Upserting 100,000 rows by `id` into the trips table, by day, with copy-on-write.

Half of the rows correct trips from all over the month, and half are new. Growler is the whole
command; pyiceberg and a warmed Spark's MERGE are timed inside the process. Each run gets a new
table. A ratio is a time over Growler's.
"""

from bench.checks import iceberg, parquet
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import create, metadata_file
from bench.tools import Tools

TIMEOUT_SECONDS = 120


def run(bench: Bench) -> None:
    rows = bench.inputs.scaled(100_000)
    if not bench.wants(case := f"{rows:,} rows", "growler", "pyiceberg", "spark"):
        return
    source, changes = bench.inputs.numbered_trips(), bench.inputs.changed_trips(rows)
    table = bench.scratch / "table"

    def request() -> Json:
        create(bench, table, source)
        return {
            "arguments": ["upsert", table, changes, "--on", "id"],
            "op": "upsert",
            "table": table,
            "metadata": metadata_file(table),
            "source": changes,
        }

    def inspect(result: Result, replies: list[Json]) -> None:
        metadata = replies[-1].get("metadata") or metadata_file(table)
        result.answer |= bench.checker.contents(iceberg(metadata))

    untouched = f"FROM {parquet(source)} WHERE id NOT IN (SELECT id FROM {parquet(changes)})"
    expected = bench.checker.contents(f"({untouched} UNION ALL FROM {parquet(changes)})")
    trials = [
        Trial("growler", request, inspect, Tools.command),
        Trial("pyiceberg", request, inspect, timeout=TIMEOUT_SECONDS),
        Trial("spark", request, inspect, warm_seconds=30),
    ]
    bench.case(case, expected, trials)

"""The trips by hour, in 749 files, altered to `month(pickup_ts)` and compacted.

Growler is the whole command; a warmed Spark's `rewrite_data_files` is timed inside the process.
Both write zstd at level 1, and each run gets a new table. A ratio is a time over Growler's.
"""

from bench.checks import iceberg, parquet
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import SAME_LEVEL, creation, metadata_file, note_live_files
from bench.tools import Tools

CASE = "hours to months"


def run(bench: Bench) -> None:
    if not bench.wants(CASE, "growler", "spark"):
        return
    source, table, command = bench.inputs.trips(), bench.scratch / "table", bench.tools.command()

    def request() -> Json:
        command.ask(creation(table, source, "hour(pickup_ts)", SAME_LEVEL))
        command.ask({"arguments": ["alter", table, "--partition-by", "month(pickup_ts)"]})
        return {"arguments": ["compact", table], "op": "rewrite", "table": table}

    def inspect(result: Result, _: list[Json]) -> None:
        result.answer |= bench.checker.contents(iceberg(metadata_file(table)))
        note_live_files(bench, result, table)

    trials = [
        Trial("growler", request, inspect, Tools.command),
        Trial("spark", request, inspect, warm_seconds=30),
    ]
    bench.case(CASE, bench.checker.input_contents(parquet(source)), trials)

"""The trips, unpartitioned, cut into 64 files that are clustered by `pickup_zone, fare_amount`.

The last columns give the files that a filter on one key reads, as the mean of 50 ranges that each
select 1% of the rows. Growler is the whole command; a warmed Spark's z-order `rewrite_data_files`
is timed inside the process. The last case is a second run, after every twentieth trip is appended
again. A ratio is a time over that of the first case.
"""

from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import mean

from bench.checks import iceberg, parquet
from bench.measure import Bench, Trial
from bench.processes import ToolError
from bench.results import Json, Result
from bench.tables import SAME_LEVEL, creation, metadata_file, note_live_files
from bench.tools import Tools

KEYS, FILES = ["pickup_zone", "fare_amount"], 64
HILBERT, SMALL_BUDGET, Z_ORDER, MORE = CASES = (
    "Hilbert",
    "Hilbert, --memory 256MiB",
    "z-order",
    "Hilbert, 5% more rows",
)


def run(bench: Bench) -> None:
    if not any(bench.wants(case, "growler", "spark") for case in CASES):
        return
    source, table, command = bench.inputs.trips(), bench.scratch / "table", bench.tools.command()
    with closing(bench.tools.worker("pyarrow")) as worker:
        filters = worker.ask({"op": "ranges", "source": source, "columns": KEYS})["filters"]

    def create() -> int:
        return command.ask(creation(table, source, "", SAME_LEVEL))["added-files-size"]

    def compaction(target: int, *options: str) -> Json:
        keys = ",".join(KEYS)
        return {
            "arguments": [
                "compact",
                table,
                "--cluster-by",
                keys,
                f"--target-size={target}",
                *options,
            ]
        }

    @cache
    def target_size(*options: str) -> int:
        """Files are cut by their size, so the target that gives 64 is found by halving."""
        share = create() // FILES
        low, high = share * 3 // 4, share * 8 // 5
        for _ in range(10):
            target = (low + high) // 2
            files = command.ask(compaction(target, *options))["after"]["data-files"]
            if files == FILES or bench.policy.small:
                return target
            low, high = (target, high) if files > FILES else (low, target)
            create()
        raise ToolError(f"no target size gives {FILES} files")

    def growler(*options: str) -> Trial:
        def request() -> Json:
            target = target_size(*options)
            create()
            return compaction(target, *options)

        return Trial("growler", request, inspect, Tools.command)

    def by_spark() -> Json:
        return {
            "op": "rewrite",
            "table": table,
            "sort_order": f"zorder({','.join(KEYS)})",
            "target": create() // FILES + 1,
        }

    def after_more_rows() -> Json:
        target = target_size()
        create()
        command.ask(compaction(target))
        command.ask({"arguments": ["append", table, bench.inputs.every_trip(20)]})
        return compaction(target)

    def inspect(result: Result, replies: list[Json]) -> None:
        result.answer |= bench.checker.contents(iceberg(metadata_file(table)))
        note_live_files(bench, result, table)
        result.facts["MB rewritten"] = round(replies[-1]["rewritten-bytes"] / 1e6, 1)
        for key in KEYS:
            read = mean(_files_read(bench, table, where) for where in filters[key])
            result.facts[f"Read by {key}"] = round(read, 1)

    expected = bench.checker.input_contents(parquet(source))
    spark = Trial("spark", by_spark, inspect, warm_seconds=30)
    bench.case(HILBERT, expected, [growler()])
    bench.case(SMALL_BUDGET, expected, [growler("--memory=256MiB")], against=HILBERT)
    bench.case(Z_ORDER, expected, [growler("--curve=z-order"), spark], against=HILBERT)
    if bench.wants(MORE, "growler"):
        both = f"(FROM {parquet(source)} UNION ALL FROM {parquet(bench.inputs.every_trip(20))})"
        trial = Trial("growler", after_more_rows, inspect, Tools.command)
        bench.case(MORE, bench.checker.contents(both), [trial], against=HILBERT)


def _files_read(bench: Bench, table: Path, where: str) -> int:
    reply = bench.tools.command().ask({"arguments": ["plan", table, "--where", where]})
    return reply["metrics"]["result-data-files"]

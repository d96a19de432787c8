"""Applying a feed of 100,000 shuffled changes to the trips table, by day, and reading a changelog.

The feed is 40% inserts, 40% updates and 20% deletes, from all over the month, and a tenth of its
rows repeat a key. Growler is the whole command. A warmed Spark runs one MERGE, and DuckDB, which
has only merge-on-read, needs two; both are timed inside the process. The changelog is that of a
merge-on-read update of one minute's trips. A ratio is a time over Growler's, or over that with the
fewer rows.
"""

from bench.checks import iceberg, parquet
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import SAME_LEVEL, create, metadata_file
from bench.tools import Tools
from bench.workers.merges import LATEST

MINUTE = "pickup_ts >= '2024-01-15 12:00:00' AND pickup_ts < '2024-01-15 12:01:00'"


def run(bench: Bench) -> None:
    _apply(bench, "copy-on-write", ["spark"])
    _apply(bench, "merge-on-read", ["spark", "duckdb"])
    _changelog(bench, "changelog", 1)
    _changelog(bench, "changelog, ten times the rows", 10)


def _modes(mode: str) -> list[str]:
    return [f"--set=write.{it}.mode={mode}" for it in ("delete", "update", "merge")]


def _apply(bench: Bench, mode: str, peers: list[str]) -> None:
    if not bench.wants(mode, "growler", *peers):
        return
    source = bench.inputs.mirrored_trips()
    feed = bench.inputs.trip_feed(bench.inputs.scaled(100_000))
    table = bench.scratch / "table"

    def request() -> Json:
        create(bench, table, source, SAME_LEVEL, *_modes(mode))
        rules = ["--on", "id", "--latest-by", "lsn", "--delete-when", "op = 'd'"]
        peer = {"op": "feed", "table": table, "metadata": metadata_file(table), "source": feed}
        return peer | {"arguments": ["upsert", table, feed, *rules]}

    def inspect(result: Result, replies: list[Json]) -> None:
        metadata = replies[-1].get("metadata") or metadata_file(table)
        result.answer |= bench.checker.contents(iceberg(metadata))

    untouched = f"FROM {parquet(source)} WHERE id NOT IN (SELECT id FROM {parquet(feed)})"
    new = f"SELECT * EXCLUDE (op, n) FROM ({LATEST.format(parquet(feed))}) WHERE op <> 'd'"
    trials = [Trial("growler", request, inspect, Tools.command)]
    trials += [Trial(it, request, inspect, warm_seconds=30 * (it == "spark")) for it in peers]
    bench.case(mode, bench.checker.contents(f"({untouched} UNION ALL {new})"), trials)


def _changelog(bench: Bench, case: str, times: int) -> None:
    if not bench.wants(case, "growler"):
        return
    source, output = bench.inputs.trips(times=times), bench.scratch / "changes.parquet"
    table = create(bench, bench.scratch / "table", source, *_modes("merge-on-read"))
    command = bench.tools.command()
    since = command.ask({"arguments": ["changes", table, "--where", "false", "--output", output]})
    # The larger table has ten times the trips in each second, so a tenth of the time has as many.
    chosen = f"{MINUTE} AND second(pickup_ts) < {60 // times}"
    command.ask({"arguments": ["update", table, "--where", chosen, "--set", "tip_amount = -1"]})
    changes = {"arguments": ["changes", table, "--since", since["snapshot-id"], "--output", output]}

    def inspect(result: Result, _replies: list[Json]) -> None:
        old = "SELECT * EXCLUDE (_change_type, _change_ordinal, _commit_snapshot_id)"
        result.answer |= bench.checker.contents(
            f"({old} FROM {parquet(output)} WHERE _change_type = 'DELETE')"
        )
        result.facts["Rows updated"] = result.answer["rows"]

    expected = bench.checker.contents(f"(FROM {parquet(source)} WHERE {chosen})")
    bench.case(
        case, expected, [Trial("growler", changes, inspect, Tools.command)], against="changelog"
    )

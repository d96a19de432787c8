"""The 2,964,624 trips as CSV (298 MB) and as JSON Lines (1,151 MB), to Parquet partitioned by day.

Growler is the whole command, which syncs its files and commits them to a table that exists. With
`--create` it first reads every row to choose the types. DuckDB and Polars are timed inside the
process, are given the types, and commit nothing. The last case saves the table as CSV, and DuckDB
its Parquet files. A ratio is a time over Growler's: without `--create`, or with the fewer rows.
Ten times the rows do not stay in the page cache, so at 128MiB both sizes are read from the disk.
"""

import os
from dataclasses import replace
from pathlib import Path

from bench.checks import parquet
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import BY_DAY, create, emptied, written_by_command, written_by_worker
from bench.tools import Tools

PEERS = ("duckdb", "polars")


def run(bench: Bench) -> None:
    for name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl")):
        _load(bench, name, suffix)
        _grow(bench, name, suffix)
    _save(bench)


def _expected(bench: Bench, source: Path) -> Json:
    days = bench.checker.distinct(parquet(source), "date_trunc('day', pickup_ts)")
    return bench.checker.input_contents(parquet(source)) | {"partitions": days}


def _load(bench: Bench, name: str, suffix: str) -> None:
    trips = bench.inputs.trips()
    if bench.wants(name, "growler", *PEERS):
        source = bench.inputs.as_text(trips, suffix)
        request = {"op": "load", "source": source, "like": trips}
        trials = [written_by_command(bench, source, BY_DAY, like=trips)]
        trials += [written_by_worker(bench, peer, request) for peer in PEERS]
        bench.case(name, _expected(bench, trips), trials)
    if bench.wants(case := f"{name}, --create", "growler"):
        trial = written_by_command(bench, bench.inputs.as_text(trips, suffix), BY_DAY)
        bench.case(case, _expected(bench, trips), [trial], against=name)


def _grow(bench: Bench, name: str, suffix: str) -> None:
    small = f"{name}, 128MiB"
    for case, times in ((small, 1), (f"{small}, ten times the rows", 10)):
        if bench.wants(case, "growler"):
            trips = bench.inputs.trips(times=times)
            source = bench.inputs.as_text(trips, suffix)
            trial = written_by_command(bench, source, BY_DAY, "--memory", "128MiB", like=trips)
            bench.case(case, _expected(bench, trips), [_from_disk(trial, source)], against=small)


def _from_disk(trial: Trial, source: Path) -> Trial:
    """Makes each run of `trial` find none of `source` in the page cache."""

    def request() -> Json:
        with source.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return trial.request() if callable(trial.request) else trial.request

    return replace(trial, request=request)


def _save(bench: Bench) -> None:
    if not bench.wants(case := "saving as CSV", "growler", "duckdb"):
        return
    trips, folder = bench.inputs.trips(), bench.scratch / "saved"
    table, target = create(bench, bench.scratch / "source", trips), folder / "trips.csv"

    def fresh(request: Json) -> Json:
        emptied(folder).mkdir()
        return request

    def inspect(result: Result, _replies: list[Json]) -> None:
        result.answer |= bench.checker.contents(f"read_csv('{target}')")
        result.facts["MB written"] = round(target.stat().st_size / 1e6, 1)

    scan = {"arguments": ["scan", table, "--output", target]}
    copy = {"op": "save", "source": table / "data/*/*.parquet", "target": target}
    trials = [
        Trial("growler", lambda: fresh(scan), inspect, Tools.command),
        Trial("duckdb", lambda: fresh(copy), inspect),
    ]
    bench.case(case, bench.checker.input_contents(parquet(trips)), trials)

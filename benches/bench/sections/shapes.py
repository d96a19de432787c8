"""Tables of odd shapes, each at two sizes, through the whole command.

A row of long values has three texts of 300 kB, which Parquet stores once. A wide table has 1,000
rows, and a short one 400. An upsert replaces every row, and a compaction joins two files. A clean
takes every file as old enough, and no snapshot has expired. A ratio is a time over that at a tenth
of the size, so 10 is linear.
"""

import os
from contextlib import closing
from pathlib import Path

from bench.checks import iceberg
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import create, emptied, metadata_file
from bench.tools import Tools

#: The rows of the shapes whose size is a number of columns.
ROWS = {"wide_numbers": 1000, "wide_texts": 1000, "short_numbers": 400}
COMMITS = 2000
#: An input, the word for its size, its larger size, and its jobs with their memory budgets.
SHAPES = [
    ("long_values", "long rows", 10_000, ["append 256MiB", "compact 256MiB", "first", "save"]),
    ("short_numbers", "short columns", 3_000, ["compact 128MiB"]),
    ("wide_numbers", "columns of numbers", 10_000, ["append 128MiB", "compact 128MiB", "save"]),
    ("wide_texts", "columns of text", 10_000, ["append 128MiB", "compact 128MiB", "save"]),
    ("keys", "keys", 2_000_000, ["upsert 32MiB", "upsert 1GiB"]),
]


def run(bench: Bench) -> None:
    for shape, unit, largest, jobs in SHAPES:
        sizes = [bench.inputs.scaled(largest) // 10, bench.inputs.scaled(largest)]
        for job in jobs:
            names = [f"{job}, {size:,} {unit}" for size in sizes]
            for name, size in zip(names, sizes, strict=True):
                if bench.wants(name, "growler"):
                    rows = ROWS.get(shape, size)
                    expected = {"rows": 2 * rows if job.startswith("compact") else rows}
                    trial = _trial(bench, job, bench.inputs.shape(shape, size))
                    bench.case(name, expected, [trial], against=names[0])

    commits = bench.inputs.scaled(COMMITS)
    for count in (commits // 10, commits):
        if bench.wants(name := f"clean, {count:,} commits", "growler"):
            trials = [_clean(bench, count)]
            bench.case(name, {"rows": count}, trials, against=f"clean, {commits // 10:,} commits")


def _clean(bench: Bench, commits: int) -> Trial:
    source = bench.inputs.first_trips(1)
    table = create(bench, bench.scratch / "table", source)
    with closing(bench.tools.worker("growler")) as worker:
        worker.ask({"op": "append", "table": table, "source": source, "commits": commits - 1})

    def request() -> Json:
        for file in table.rglob("*"):
            os.utime(file, (0, 0))
        return {"arguments": ["clean", table]}

    def inspect(result: Result, _: list[Json]) -> None:
        result.answer = {"rows": bench.checker.contents(iceberg(metadata_file(table)))["rows"]}

    return Trial("growler", request, inspect, Tools.command, once=True)


def _trial(bench: Bench, job: str, source: Path) -> Trial:
    table, saved = bench.scratch / "table", bench.scratch / "saved.parquet"
    verb, _, budget = job.partition(" ")
    arguments: dict[str, list[str | Path]] = {
        "append": ["append", table, source, "--memory", budget],
        "compact": ["compact", table, "--all", "--memory", budget],
        "upsert": ["upsert", table, source, "--on", "id", "--memory", budget],
        "first": ["scan", table, "--limit", "1"],
        "save": ["scan", table, "--output", saved],
    }

    def ask(*arguments: str | Path) -> Json:
        return bench.tools.command().ask({"arguments": arguments})

    def request() -> Json:
        ask("create", emptied(table), "--like", source)
        for _ in range({"append": 0, "compact": 2}.get(verb, 1)):
            ask("append", table, source)
        return {"arguments": arguments[verb]}

    def inspect(result: Result, _: list[Json]) -> None:
        if verb == "save":
            ask("append", emptied(table), saved, "--create")
        result.answer = {"rows": ask("inspect", table)["total-records"]}

    return Trial("growler", request, inspect, Tools.command, once=True)

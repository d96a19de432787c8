"""Tables of odd shapes, each at two sizes, through the whole command.

A row of long values has three texts of 300 kB, which Parquet stores once. A wide table has 1,000
rows, and a short one 400. The rows of one row group have 700 bytes each, and stay in the file
that pyarrow wrote. A partition has one row. An upsert replaces every row, and a compaction joins
two files with different values. A clean takes every file as old enough, and no snapshot has
expired. A filter is `left(s, 5) IN (…)` on 500,000 rows. A ratio is a time over that at a tenth of
the size, so 10 is linear.
"""

import os
from contextlib import closing
from pathlib import Path

from bench.checks import iceberg, parquet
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
    ("one_row_group", "rows in one row group", 1_000_000, ["compact 128MiB", "first", "save"]),
    ("partitions", "partitions", 20_000, ["append 32MiB"]),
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
                    seeds = range(2 if job.startswith("compact") else 1)
                    sources = [bench.inputs.shape(shape, size, seed) for seed in seeds]
                    trial = _trial(bench, shape, job, sources)
                    bench.case(name, {"rows": rows * len(sources)}, [trial], against=names[0])

    for count in (100, 1000):
        if bench.wants(name := f"filter, {count:,} values", "growler"):
            _filter(bench, name, count)

    commits = bench.inputs.scaled(COMMITS)
    for count in (commits // 10, commits):
        if bench.wants(name := f"clean, {count:,} commits", "growler"):
            trials = [_clean(bench, count)]
            bench.case(name, {"rows": count}, trials, against=f"clean, {commits // 10:,} commits")


def _filter(bench: Bench, name: str, values: int) -> None:
    source = bench.inputs.shape("keys", bench.inputs.scaled(500_000), 0)
    table, saved = emptied(bench.scratch / "table"), bench.scratch / "saved.parquet"
    bench.tools.command().ask({"arguments": ["append", table, source, "--create"]})
    prefixes = ", ".join(f"'{10_000 + value}'" for value in range(values))
    condition = f"left(s, 5) IN ({prefixes})"

    def inspect(result: Result, _: list[Json]) -> None:
        result.answer = bench.checker.contents(parquet(saved))

    request = {"arguments": ["scan", table, "--where", condition, "--output", saved]}
    expected = bench.checker.contents(f"(FROM {parquet(source)} WHERE {condition})")
    trials = [Trial("growler", request, inspect, Tools.command)]
    bench.case(name, expected, trials, against="filter, 100 values")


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


def _trial(bench: Bench, shape: str, job: str, sources: list[Path]) -> Trial:
    source = sources[0]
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
        if shape == "one_row_group":
            lake = emptied(bench.scratch / "lake")
            lake.mkdir()
            for file in sources:
                (lake / file.name).hardlink_to(file)
            ask("adopt", lake, emptied(table))
        else:
            layout = ["--partition-by", "part"] if shape == "partitions" else []
            ask("create", emptied(table), "--like", source, *layout)
            for file in [] if verb == "append" else sources:
                ask("append", table, file)
        return {"arguments": arguments[verb]}

    def inspect(result: Result, _: list[Json]) -> None:
        if verb == "save":
            ask("append", emptied(table), saved, "--create")
        result.answer = {"rows": ask("inspect", table)["total-records"]}

    return Trial("growler", request, inspect, Tools.command)

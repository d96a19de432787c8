"""A table of 1,000,000 files, with its plan index and without.

Plans and the build are the whole command, from start to exit. The floor is timed inside its
process. The slow store holds the metadata in memory and delays each request; its plans are timed
from loading the table. An append is the mean of 62 commits of one row to such a store with no
delay, in turn with a table that has its index turned off. A ratio is a time over Growler's.
"""

import statistics
from pathlib import Path

from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.sections.plan import NO_INDEX, floor, queries
from bench.tools import Tools

DELAY_MS = 30
#: Two of these update the index.
COMMITS = 62


def run(bench: Bench) -> None:
    files = bench.inputs.scaled(1_000_000)
    table = bench.inputs.orders(files)
    for name, query in queries(table).items():
        arguments = ["plan", table, "--where", query["filter"]]
        trials = [
            Trial("growler", {"arguments": arguments}, _note_plan, Tools.command),
            Trial("no-index", {"arguments": [*arguments, "--no-index"]}, _note_plan, Tools.command),
            floor(table, name),
        ]
        bench.case(name, {"files": query["files"]}, trials)

    for name in ("bounds", "scattered"):
        query = queries(table)[name]
        request = {"op": "plan_remote", "table": table, "filter": query["filter"]}
        request |= {"delay_ms": DELAY_MS}
        trials = [
            Trial("growler", request, _note_round_trips),
            Trial("no-index", request | NO_INDEX, _note_round_trips),
        ]
        bench.case(f"{name}, {DELAY_MS} ms a request", {"files": query["files"]}, trials)

    request = {"op": "append_order", "table": table, "commits": COMMITS}
    bench.case("append", {"files": files + COMMITS}, [Trial("growler", request, _note_slowdown)])
    _build(bench, table)


def _build(bench: Bench, table: Path) -> None:
    def request() -> Json:
        bench.tools.command().ask({"arguments": ["index", table, "--drop"]})
        return {"arguments": ["index", table]}

    def inspect(result: Result, replies: list[Json]) -> None:
        result.answer["manifests"] = replies[-1]["added-manifests"]
        result.facts["Metadata MB"] = round(replies[-1]["bytes"] / 1e6, 2)

    bench.case(
        "build", {}, [Trial("growler", request, inspect, Tools.command), floor(table, "all")]
    )


def _note_plan(result: Result, replies: list[Json]) -> None:
    metrics = replies[-1]["metrics"]
    result.answer["files"] = metrics["result-data-files"]
    result.answer["rows"] = metrics["result-records"]
    result.facts["Metadata MB"] = round(metrics["metadata-bytes-read"] / 1e6, 2)


def _note_slowdown(result: Result, replies: list[Json]) -> None:
    ratios = (reply["seconds"] / reply["without_index"] for reply in replies)
    result.facts["Over no index"] = round(statistics.median(ratios), 2)


def _note_round_trips(result: Result, replies: list[Json]) -> None:
    result.facts["Metadata MB"] = round(replies[-1].get("metadata_bytes", 0) / 1e6, 2)
    result.facts["Round trips"] = round((result.median or 0) * 1000 / DELAY_MS, 1)

"""How Growler's planning and commits grow, loading the table afresh each time.

A ratio is over the same case at a tenth of the size, so 10 is linear. That of a first task is over
the whole plan, and that of the slow store is over the same plan with no delay. That store, and
the one that takes the append of one row, hold the table's metadata in memory.
"""

import random

from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.sections.plan import ORDER_IDS, queries

DELAY_MS = 30


def run(bench: Bench) -> None:
    if "growler" in bench.policy.tools:
        for part in (_files, _appends, _in_lists, _delete_files, _snapshots, _slow_store):
            part(bench)


def _sizes(bench: Bench, larger: int) -> tuple[int, int]:
    return bench.inputs.scaled(larger // 10), bench.inputs.scaled(larger)


def _plan(bench: Bench, case: str, against: str, request: Json, expected: Json) -> None:
    trial = Trial("growler", {"op": "plan", "filter": "true"} | request)
    bench.case(case, expected, [trial], against)


def _files(bench: Bench) -> None:
    sizes = _sizes(bench, 1_000_000)
    tables = {files: bench.inputs.orders(files) for files in sizes}
    for name in queries(tables[sizes[0]]):
        for files, table in tables.items():
            query = queries(table)[name]
            request = {"table": table, "filter": query["filter"]}
            case, against = f"{name}, {files:,} files", f"{name}, {sizes[0]:,} files"
            _plan(bench, case, against, request, {"files": query["files"]})
    for files, table in tables.items():
        query = queries(table)["bucket"]
        request = {"op": "stream_tasks", "table": table, "filter": query["filter"]}
        case, against = f"bucket streamed, {files:,} files", f"bucket streamed, {sizes[0]:,} files"
        _plan(bench, case, against, request, {"files": query["files"]})
    for files, table in tables.items():
        request = {"op": "first_task", "table": table}
        _plan(bench, f"first task, {files:,} files", f"all, {files:,} files", request, {"files": 1})


def _appends(bench: Bench) -> None:
    sizes = _sizes(bench, 1_000_000)
    for files in sizes:
        trial = Trial("growler", {"op": "append_order", "table": bench.inputs.orders(files)})
        case, against = f"append, {files:,} files", f"append, {sizes[0]:,} files"
        bench.case(case, {"files": files + 1}, [trial], against)


def _in_lists(bench: Bench) -> None:
    sizes, files = _sizes(bench, 100_000), bench.inputs.scaled(100_000)
    for size in sizes:
        ids = random.Random(7).sample(range(ORDER_IDS), size)
        text = f"order_id IN ({', '.join(map(str, ids))})"
        request = {"table": bench.inputs.orders(files), "filter": text}
        expected = {"files": len({it // (ORDER_IDS // files) for it in ids})}
        _plan(bench, f"IN list of {size:,}", f"IN list of {sizes[0]:,}", request, expected)


def _delete_files(bench: Bench) -> None:
    sizes = _sizes(bench, 100_000)
    for size in sizes:
        request = {"table": bench.inputs.orders_with("deletes", size)}
        expected = {"files": bench.inputs.scaled(100_000), "deletes": size}
        _plan(bench, f"{size:,} delete files", f"{sizes[0]:,} delete files", request, expected)


def _snapshots(bench: Bench) -> None:
    sizes = _sizes(bench, 10_000)
    for size in sizes:
        request = {"table": bench.inputs.orders_with("snapshots", size)}
        expected = {"files": size, "manifests": size}
        _plan(bench, f"{size:,} snapshots", f"{sizes[0]:,} snapshots", request, expected)


def _slow_store(bench: Bench) -> None:
    def round_trips(result: Result, _: list[Json]) -> None:
        result.facts["Round trips"] = round((result.median or 0) * 1000 / DELAY_MS, 1)

    files = bench.inputs.scaled(100_000)
    table = bench.inputs.orders(files)
    query = queries(table)["bounds"]
    request = {"op": "plan_remote", "table": table, "filter": query["filter"], "delay_ms": DELAY_MS}
    case, against = f"bounds, {DELAY_MS} ms a request", f"bounds, {files:,} files"
    bench.case(case, {"files": query["files"]}, [Trial("growler", request, round_trips)], against)

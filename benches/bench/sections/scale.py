"""How Growler's planning and commits grow, loading the table afresh each time.

A ratio is over the same case at a tenth of the size, so 10 is linear. That of a first task is over
the whole plan. The tables with delete files and snapshots have no plan index. The append of one
row goes to a store that holds the table's metadata in memory.
"""

import random

from bench.measure import Bench, Trial
from bench.results import Json
from bench.sections.plan import ORDER_IDS, queries


def run(bench: Bench) -> None:
    if "growler" in bench.policy.tools:
        for part in (_files, _appends, _in_lists, _delete_files, _snapshots):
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
        request = {"op": "append_order", "table": bench.inputs.orders(files), "commits": 10}
        trial = Trial("growler", request)
        case, against = f"append, {files:,} files", f"append, {sizes[0]:,} files"
        bench.case(case, {"files": files + 10}, [trial], against)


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

"""Appending 100 trips through a long-lived handle, from the tenth and the thousandth commit on.

Both tools start from the same version of a table that Growler grew, which pyiceberg registers in
its SQLite catalog. A ratio is a time over Growler's.
"""

from contextlib import closing

from bench.checks import iceberg, parquet
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import create, metadata_file

ROWS = 100


def run(bench: Bench) -> None:
    for commit in (10, bench.inputs.scaled(1000)):
        if bench.wants(case := f"commit {commit:,}", "growler", "pyiceberg"):
            _append(bench, case, commit)


def _append(bench: Bench, case: str, commit: int) -> None:
    source = bench.inputs.first_trips(ROWS)
    table = create(bench, bench.scratch / "table", source)
    request = {"op": "append", "table": table, "source": source, "commits": 1}
    # Creating the table was one commit, and the warm-up is another.
    with closing(bench.tools.worker("growler")) as worker:
        worker.ask(request | {"commits": commit - 3})
    request["metadata"] = metadata_file(table)
    each = bench.checker.input_contents(parquet(source))

    def inspect(result: Result, replies: list[Json]) -> None:
        last = replies[-1]
        found = bench.checker.contents(iceberg(last.get("metadata") or metadata_file(table)))
        result.answer["first commit"] = replies[0]["commit"]
        for key, amount in each.items():
            result.answer[f"excess {key}"] = found[key] - amount * last["commit"]

    # Growler goes first: pyiceberg's metadata files make the folder read-only to it.
    trials = [Trial("growler", request, inspect), Trial("pyiceberg", request, inspect)]
    bench.case(case, {"first commit": commit} | {f"excess {key}": 0 for key in each}, trials)

"""One event of a million, in 100 files, found by a field of its JSON payload.

The payload is kept as text and searched with `LIKE`, as a plain variant, and as a variant that is
shredded by `order.id`. Each time is that of the whole command, which prints the event. A ratio is a
time over that of the shredded variant.
"""

import json
import random
from pathlib import Path

from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tables import creation
from bench.tools import Tools

EVENTS, FILES = 1_000_000, 100
FIRST_ORDER = 70_000_000
SHREDDED = "shredded variant"


def run(bench: Bench) -> None:
    count = bench.inputs.scaled(EVENTS)
    sought = count * 2 // 3
    by_path = f"payload.order.id = {FIRST_ORDER + sought}"
    by_text = f"""payload LIKE '%"order":{{"id":{FIRST_ORDER + sought},%'"""
    cases = [
        (SHREDDED, "variant", by_path, ["--set=growler.shred.column.payload=order.id long"]),
        ("plain variant", "variant", by_path, []),
        ("text", "string", by_text, []),
    ]
    for name, kind, where, options in cases:
        if not bench.wants(name, "growler"):
            continue
        table = bench.scratch / "events"
        source = bench.inputs.made(f"events-{count}.jsonl", lambda it: _write_events(it, count))
        schema = ["--format-version=3", f"--schema=event long, payload {kind}"]
        spec = f"truncate({count // FILES}, event)"
        bench.tools.command().ask(creation(table, source, spec, *schema, *options))
        expected = {"event": sought, "files": 1 if name == SHREDDED else FILES}
        bench.case(name, expected, [_lookup(bench, table, where)], against=SHREDDED)


def _lookup(bench: Bench, table: Path, where: str) -> Trial:
    def inspect(result: Result, replies: list[Json]) -> None:
        request = {"arguments": ["plan", table, "--where", where]}
        plan = bench.tools.command().ask(request)["metrics"]
        result.answer = {"event": replies[-1]["event"], "files": plan["result-data-files"]}
        result.facts["Files planned"] = plan["result-data-files"]
        result.facts["MB in table"] = round(plan["table-size-in-bytes"] / 1e6, 1)

    scan = {"arguments": ["scan", table, "--where", where]}
    return Trial("growler", scan, inspect, Tools.command)


def _write_events(path: Path, count: int) -> None:
    """Order ids rise with time, so that one file holds each."""
    draw = random.Random(0)
    with path.open("w") as lines:
        for event in range(count):
            payload = {
                "kind": draw.choice(["placed", "paid", "shipped"]),
                "order": {"id": FIRST_ORDER + event, "total": draw.randrange(100, 50_000) / 100},
                "user": {"id": draw.randrange(100_000), "session": draw.randbytes(8).hex()},
                "items": [f"sku-{draw.randrange(5000)}" for _ in range(draw.randrange(4))],
            }
            row = {"event": event, "payload": payload}
            print(json.dumps(row, separators=(",", ":")), file=lines)

"""One deflated manifest of 1,000 entries, on one thread.

`visit` looks at each entry in turn, as planning does; `decode` keeps them all, whole. A ratio is a
time over Growler's.
"""

from bench.inputs import FILES_PER_MANIFEST
from bench.measure import Bench, Trial
from bench.tables import metadata_file
from bench.tools import Tools


def run(bench: Bench) -> None:
    table = bench.inputs.orders(bench.inputs.scaled(100_000))
    request = {"metadata": metadata_file(table), "manifest": table / "metadata/m00000.avro"}
    for work in ("visit", "decode", "encode"):
        trials = [
            Trial(tool, request | {"op": f"{prefix}_{work}"}, start=Tools.avro_worker)
            for tool, prefix in (("growler", "growler"), ("apache-avro", "apache"))
        ]
        bench.case(work, {"entries": FILES_PER_MANIFEST}, trials)

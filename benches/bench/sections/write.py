"""A Parquet file of 2,964,624 trips to a committed table, in zstd at level 1.

Growler is the whole command, which syncs its files; the others are timed inside the process, and
sync none. DuckDB writes partitioned files and commits nothing. The floor is an unpartitioned
rewrite with the `parquet` crate on all cores. A ratio is a time over Growler's.
"""

from dataclasses import replace
from itertools import product

from bench.checks import parquet
from bench.measure import Bench
from bench.tables import written_by_command, written_by_worker

PEERS = ("pyiceberg", "polars", "duckdb")


def run(bench: Bench) -> None:
    for unit, shuffled in product(("day", "hour"), (False, True)):
        case = f"{'shuffled' if shuffled else 'in order'}, by {unit}"
        if not bench.wants(case, "growler", "floor", "python", *PEERS):
            continue
        source = bench.inputs.trips(shuffled)
        partitions = bench.checker.distinct(parquet(source), f"date_trunc('{unit}', pickup_ts)")
        expected = bench.checker.input_contents(parquet(source)) | {"partitions": partitions}
        request = {"op": "write", "source": source, "unit": unit}
        trials = [written_by_command(bench, source, f"{unit}(pickup_ts)")]
        if unit == "day":
            trials.append(written_by_worker(bench, "floor", request | {"op": "rewrite"}))
        trials.append(replace(written_by_worker(bench, "python", request), beside=trials[0]))
        trials += [written_by_worker(bench, peer, request) for peer in PEERS]
        bench.case(case, expected, trials)

"""Shuffled trips written once by the command under `--memory 256MiB`.

Python's rows are a generator of pyarrow's batches. The last case may open 256 files at a time. A
ratio is a time over that of the first case.
"""

from dataclasses import replace

from bench.checks import parquet
from bench.measure import Bench
from bench.tables import written_by_command, written_by_worker

BY_HOUR = "hour(pickup_ts)"


def run(bench: Bench) -> None:
    _write(bench, "by hour")
    _write(bench, "by hour, sorted", options=("--sort-by", "pickup_zone, dropoff_ts"))
    _write(bench, "by hour, ten times the rows", times=10)
    buckets = bench.inputs.scaled(10_000)
    _write(bench, f"{buckets:,} partitions", buckets=buckets)


def _write(
    bench: Bench, case: str, *, times: int = 1, buckets: int = 0, options: tuple[str, ...] = ()
) -> None:
    if not bench.wants(case, "growler", "python"):
        return
    source = bench.inputs.trips(shuffled=True, times=times)
    rows = parquet(source)
    partitions = buckets or bench.checker.distinct(rows, "date_trunc('hour', pickup_ts)")
    expected = bench.checker.input_contents(rows) | {"partitions": partitions}
    spec, open_files = (f"bucket({buckets}, dropoff_ts)", 256) if buckets else (BY_HOUR, None)
    trial = written_by_command(
        bench, source, spec, "--memory", "256MiB", *options, open_files=open_files
    )
    trials = [trial]
    if times > 1:
        request = {"op": "stream", "source": source, "unit": "hour", "memory": "256MiB"}
        trials.append(written_by_worker(bench, "python", request))
    bench.case(case, expected, [replace(it, once=True) for it in trials], against="by hour")

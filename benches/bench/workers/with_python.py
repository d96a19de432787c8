"""Growler's Python package."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

import growler
from bench.results import Json
from bench.workers.serve import serve, timed
from bench.workers.totals import totals_of


def plan(request: Json) -> Json:
    with timed() as reply:
        # As in Rust, the table is closed only after the time is taken.
        table = growler.open(request["table"])
        planned = table.scan(request["filter"]).plan()
    return reply | {"answer": {"files": planned.metrics.result_data_files}}


def read(request: Json) -> Json:
    with timed() as reply:
        trips = growler.open(request["table"]).scan(request["filter"]).to_arrow()
    return reply | {"answer": totals_of(trips)}


def write(request: Json) -> Json:
    return _create(request, request["source"])


def stream(request: Json) -> Json:
    """Writes a generator of batches, which pyarrow reads from the file."""

    def batches() -> Iterator[pa.RecordBatch]:
        file = pq.ParquetFile(request["source"])
        for group in range(file.num_row_groups):
            yield from file.iter_batches(row_groups=[group], use_threads=False)

    return _create(request, batches(), request["memory"])


def _create(request: Json, rows: str | Iterator[pa.RecordBatch], memory: str = "1GiB") -> Json:
    spec = f"{request['unit']}(pickup_ts)"
    with timed() as reply:
        table = growler.create(request["target"], rows, partition_by=spec, memory=memory)
    return reply | {"metadata": table.describe().metadata_location.removeprefix("file://")}


if __name__ == "__main__":
    serve(plan, read, write, stream)

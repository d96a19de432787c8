"""pyiceberg."""

from functools import cache

import pyarrow.parquet as pq
from pyiceberg.manifest import clear_manifest_cache
from pyiceberg.table import DataScan, StaticTable, Table

from bench.results import Json
from bench.workers.catalog import NAME, create_table, new_catalog
from bench.workers.serve import serve, timed
from bench.workers.totals import totals_of


def plan(request: Json) -> Json:
    with timed() as reply:
        tasks = list(_scan(request).plan_files())
    rows = sum(task.file.record_count for task in tasks)
    return reply | {"answer": {"files": len(tasks), "rows": rows}}


def read(request: Json) -> Json:
    with timed() as reply:
        trips = _scan(request).to_arrow()
    return reply | {"answer": totals_of(trips)}


def write(request: Json) -> Json:
    catalog = new_catalog(request["target"])
    with timed() as reply:
        table = create_table(catalog, request)
        table.append(pq.read_table(request["source"]))
    return reply | {"metadata": table.metadata_location}


def append(request: Json) -> Json:
    table = _long_lived(request["table"], request["metadata"])
    trips = pq.read_table(request["source"])
    with timed() as reply:
        table.append(trips)
    return reply | {"metadata": table.metadata_location, "commit": len(table.snapshots())}


def upsert(request: Json) -> Json:
    table = _register(request["table"], request["metadata"])
    with timed() as reply:
        table.upsert(pq.read_table(request["source"]), join_cols=["id"])
    return reply | {"metadata": table.metadata_location}


def _scan(request: Json) -> DataScan:
    clear_manifest_cache()
    return StaticTable.from_metadata(request["metadata"]).scan(request["filter"])


def _register(folder: str, metadata: str) -> Table:
    return new_catalog(folder).register_table(NAME, metadata)


_long_lived = cache(_register)

if __name__ == "__main__":
    serve(plan, read, write, append, upsert)

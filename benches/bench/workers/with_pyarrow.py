"""pyarrow, which makes further inputs from the trips."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.results import Json
from bench.workers.serve import serve


def first(request: Json) -> Json:
    return _save(request, pq.read_table(request["source"]).slice(0, request["rows"]))


def numbered(request: Json) -> Json:
    trips = pq.read_table(request["source"])
    return _save(request, trips.add_column(0, "id", pa.array(np.arange(len(trips)))))


def changed(request: Json) -> Json:
    """Trips chosen at random, with a dollar added; the second half get new ids."""
    trips, rows = pq.read_table(request["source"]), request["rows"]
    chosen = np.random.default_rng(7).permutation(len(trips))[:rows]
    ids = np.concatenate([chosen[: rows // 2], len(trips) + np.arange(rows - rows // 2)])
    changes = trips.take(chosen).add_column(0, "id", pa.array(ids))
    for name in ("tip_amount", "total_amount"):
        position = changes.schema.get_field_index(name)
        changes = changes.set_column(position, name, pc.round(pc.add(changes[name], 1), 2))
    return _save(request, changes)


def _save(request: Json, trips: pa.Table) -> Json:
    pq.write_table(trips, request["target"], compression="zstd")
    return {}


if __name__ == "__main__":
    serve(first, numbered, changed)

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


def mirrored(request: Json) -> Json:
    trips = pq.read_table(request["source"])
    ids = np.arange(len(trips))
    return _save(
        request, trips.add_column(0, "id", pa.array(ids)).append_column("lsn", pa.array(0 * ids))
    )


def feed(request: Json) -> Json:
    """Shuffled changes: 40% inserts, 40% updates (a quarter of them twice) and 20% deletes."""
    trips, rows = pq.read_table(request["source"]), request["rows"]
    random, tenth = np.random.default_rng(7), rows // 10
    chosen = random.permutation(len(trips))[:rows]
    chosen[:tenth] = chosen[tenth : 2 * tenth]
    ops = np.repeat(["u", "d", "c"], [4 * tenth, 2 * tenth, rows - 6 * tenth])
    ids = np.where(ops == "c", len(trips) + np.arange(rows), chosen)
    changes = trips.take(chosen).add_column(0, "id", pa.array(ids))
    changes = changes.append_column("lsn", pa.array(1 + random.permutation(rows)))
    return _save(request, changes.append_column("op", pa.array(ops)).take(random.permutation(rows)))


def spread(request: Json) -> Json:
    trips, rows = pq.read_table(request["source"]), request["rows"]
    return _save(request, trips.take(np.arange(rows) * (len(trips) // rows)))


def ranges(request: Json) -> Json:
    """For each column, 50 filters from its lowest values to its highest, each for 1% of the rows
    and those that equal them."""
    trips, starts, filters = pq.read_table(request["source"]), np.linspace(0, 0.99, 50), {}
    for name in request["columns"]:
        edges = np.quantile(trips[name].to_numpy(), [starts, starts + 0.01], method="lower")
        filters[name] = [f"{name} BETWEEN {low} AND {high}" for low, high in edges.T]
    return {"filters": filters}


def _save(request: Json, trips: pa.Table) -> Json:
    pq.write_table(trips, request["target"], compression="zstd")
    return {}


if __name__ == "__main__":
    serve(first, numbered, changed, mirrored, feed, spread, ranges)

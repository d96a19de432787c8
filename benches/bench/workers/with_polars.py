"""Polars, with its native planner."""

import os
import re
from datetime import UTC, datetime

import polars as pl

from bench.results import Json
from bench.workers.catalog import create_table, new_catalog
from bench.workers.serve import serve, timed
from bench.workers.totals import totals_of

#: The filters of the `plan` and `read` sections.
FILTERS = {
    "all": [],
    "day": [
        pl.col("ts") >= datetime(2024, 3, 1, tzinfo=UTC),
        pl.col("ts") < datetime(2024, 3, 2, tzinfo=UTC),
    ],
    "bucket": [pl.col("customer_id") == 4242],
    "bounds": [pl.col("order_id") == 123456789],
    "scattered": [pl.col("cart_id") == 555555555555],
    "whole": [],
    "one day and zone": [
        pl.col("pickup_ts") >= datetime(2024, 1, 15),
        pl.col("pickup_ts") < datetime(2024, 1, 16),
        pl.col("pickup_zone") == 132,
    ],
    "long trips": [pl.col("trip_distance") > 20],
}


def plan(request: Json) -> Json:
    with timed() as reply:
        text = _scan(request).explain()
    sources = re.findall(r"SCAN \[(.*)\]", text)[0]
    unlisted = sum(map(int, re.findall(r"(\d+) other sources", sources)))
    return reply | {"answer": {"files": sources.count(".parquet") + unlisted}}


def read(request: Json) -> Json:
    with timed() as reply:
        trips = _scan(request).collect()
    return reply | {"answer": totals_of(trips.to_arrow(compat_level=pl.CompatLevel.newest()))}


def write(request: Json) -> Json:
    catalog = new_catalog(request["target"])
    with timed() as reply:
        table = create_table(catalog, request)
        pl.scan_parquet(request["source"]).sink_iceberg(
            table, mode="append", compression="zstd", compression_level=1, maintain_order=False
        )
    return reply | {"metadata": table.refresh().metadata_location}


def load(request: Json) -> Json:
    """Reads CSV or JSON Lines as the types of the Parquet file `like`."""
    schema = pl.scan_parquet(request["like"]).collect_schema()
    day = {"day": pl.col("pickup_ts").dt.date()}
    with timed() as reply:
        if request["source"].endswith(".csv"):
            rows = pl.scan_csv(request["source"], schema=schema)
        else:
            # Times in JSON are parsed far faster from text, with their format given.
            times = ("pickup_ts", "dropoff_ts")
            as_text = dict(schema) | dict.fromkeys(times, pl.String())
            rows = pl.scan_ndjson(request["source"], schema=as_text)
            rows = rows.with_columns(pl.col(times).str.to_datetime("%Y-%m-%d %H:%M:%S"))
        rows.sink_parquet(
            pl.PartitionBy(request["target"], key=day, include_key=False),
            compression="zstd",
            compression_level=1,
            maintain_order=False,
            mkdir=True,
        )
    return reply


def _scan(request: Json) -> pl.LazyFrame:
    scan = pl.scan_iceberg(request["metadata"], storage_options=request.get("properties"))
    conditions = FILTERS[request["query"]]
    return scan.filter(conditions) if conditions else scan


if __name__ == "__main__":
    # Each run loads the table afresh.
    os.environ["POLARS_ICEBERG_METADATA_FILE_CACHE_MB"] = "0"
    serve(plan, read, write, load)

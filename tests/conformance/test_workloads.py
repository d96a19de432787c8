"""File and row counts on real flights, and on the write and planning workloads."""

import json
import re
import subprocess
import sys
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

JULY_4 = "time_hour >= '2013-07-04' AND time_hour < '2013-07-05'"
JANUARY_15 = "pickup_ts >= '2024-01-15' AND pickup_ts < '2024-01-16'"
FLIGHT_FILTERS = [
    (JULY_4, 9, 776),
    ("tailnum = 'N14228'", 12, 111),
    ("tailnum IS NULL", 13, 2512),
    ("dep_delay > 1000", 5, 5),
]


@pytest.fixture(scope="module")
def flights(shared, growler, new_table):
    table, spec = new_table(), "month(time_hour), bucket(8, tailnum)"
    growler.run("append", table, shared / "data/flights.parquet", create=True, partition_by=spec)
    return table


def in_order(rows, schema):
    return rows.cast(schema).sort_by([(name, "ascending") for name in schema.names])


@pytest.mark.parametrize(("where", "files", "rows"), [(None, 117, 336_776), *FLIGHT_FILTERS])
def test_flights_files_and_rows(where, files, rows, flights, growler):
    assert growler.plan(flights, where).metrics["result-data-files"] == files
    assert growler.scan(flights, where).num_rows == growler.count(flights, where) == rows


@pytest.mark.parametrize("reader", ["growler", "pyiceberg", "duckdb"], indirect=True)
def test_flights_read_back_whole(reader, flights, shared):
    source = pq.read_table(shared / "data/flights.parquet")
    assert in_order(reader.scan(flights), source.schema).equals(in_order(source, source.schema))


@pytest.mark.parametrize("where", [where for where, _, _ in FLIGHT_FILTERS])
@pytest.mark.parametrize("reader", ["pyiceberg", "duckdb"], indirect=True)
def test_flights_filtered_by_peer(reader, where, flights, growler):
    ours = growler.scan(flights, where)
    # pyiceberg wants the time and the zone spelled out.
    theirs = reader.scan(flights, re.sub(r"('[\d-]{10})'", r"\1T00:00:00+00:00'", where))
    assert in_order(theirs, ours.schema).equals(in_order(ours, ours.schema))


def assert_january_15_is_one_file_of_35(growler, table, trips):
    assert growler.plan(table).metrics["result-data-files"] == 35
    assert growler.count(table) == 2_964_624
    days = pq.read_table(trips, columns=["pickup_ts"])["pickup_ts"].cast(pa.date32())
    rows = pc.sum(pc.equal(days, date(2024, 1, 15))).as_py()
    assert [file["record-count"] for file in growler.plan(table, JANUARY_15).files.values()] == [
        rows
    ]


def test_trips_partitioned_by_day(trips, growler, table):
    growler.run("append", table, trips, create=True, partition_by="day(pickup_ts)")
    assert_january_15_is_one_file_of_35(growler, table, trips)


def test_trips_appended_day_by_day_prune_by_bounds(trips, growler, table, tmp_path):
    rows = pq.read_table(trips)
    days = rows["pickup_ts"].cast(pa.date32())
    growler.run("create", table, like=trips)
    for day in days.unique().sort():
        pq.write_table(rows.filter(pc.equal(days, day)), tmp_path / "day.parquet")
        growler.run("append", table, tmp_path / "day.parquet")
    assert_january_15_is_one_file_of_35(growler, table, trips)


def test_planning_workload(shared, growler, table):
    subprocess.run([sys.executable, shared / "workloads/plan_table.py", table], check=True)
    queries = json.loads((table / "queries.json").read_text())
    assert queries["all"]["files"] == 100_000
    growler.run("index", table)
    for name, query in queries.items():
        for no_index in (None, True):
            metrics = growler.json("plan", table, where=query["filter"], no_index=no_index)[
                "metrics"
            ]
            assert metrics["result-data-files"] == query["files"], name
            assert metrics["indexed-manifests"] == (0 if no_index or name == "day" else 100), name


@pytest.mark.parametrize("reader", ["spark", "pyiceberg", "duckdb"], indirect=True)
def test_every_kind_of_page_reads_back(reader, growler, table, tmp_path):
    """A dictionary that passes through every width and then overflows, and runs of every length."""
    ids = range(600_000)
    source = pa.table(
        {
            "id": pa.array(ids, pa.int32()),
            "growing": [None if it % 7 == 0 else (it // 2) << 33 for it in ids],
            "runs": [None if 50_000 < it < 95_000 else float(int(it**0.5) % 5) for it in ids],
            "nothing": pa.nulls(len(ids), pa.float32()),
        }
    )
    pq.write_table(source, tmp_path / "pages.parquet")
    growler.run("append", table, tmp_path / "pages.parquet", create=True)
    # Only the pages written after the overflow have these values.
    late = 299_990 << 33
    for where, expected in [
        ("id >= 0", source),
        (f"growing > {late}", source.filter(pc.greater(source["growing"], late))),
    ]:
        if hasattr(reader, "session"):
            found = reader.query(table, f"SELECT * FROM $t WHERE {where}")
        else:
            found = reader.scan(table, where)
        assert found.cast(source.schema).sort_by("id").equals(expected)

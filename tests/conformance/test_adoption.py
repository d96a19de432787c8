"""Folders that pyarrow and Spark wrote, adopted and then read by every peer."""

import hashlib
import os
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from model.values import assert_same, from_arrow

JANUARY_15 = "pickup_ts >= '2024-01-15' AND pickup_ts < '2024-01-16'"
PEERS = ["growler", "spark", "pyiceberg", "duckdb"]


def fingerprint(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {p: (p.stat().st_mtime_ns, hashlib.md5(p.read_bytes()).digest()) for p in files}


def totals(rows):
    """For each day, the rows and the sum of each column."""

    def summable(column):
        if pa.types.is_timestamp(column.type):
            return pc.bit_wise_and(column.cast(pa.timestamp("us")).cast(pa.int64()), 2**36 - 1)
        if pa.types.is_floating(column.type):
            return pc.round(pc.multiply(column, 100)).cast(pa.int64())
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        return pc.equal(column, "Y").cast(pa.int64()) if is_text else column.cast(pa.int64())

    names = sorted(set(rows.column_names) - {"pickup_date"})
    days = pa.table({"day": rows["pickup_date"]} | {name: summable(rows[name]) for name in names})
    sums = days.group_by("day").aggregate([([], "count_all"), *((name, "sum") for name in names)])
    return sums.sort_by("day").to_pylist()


def read(peer, name, table):
    return peer.query(table) if name == "spark" else peer.scan(table)


@pytest.fixture(scope="module")
def dated(trips):
    rows = pq.read_table(trips)
    return rows.append_column("pickup_date", rows["pickup_ts"].cast(pa.date32()))


@pytest.fixture(scope="module")
def folders(dated, trips, spark, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) / "trips" for name in ("pyarrow", "spark")}
    pq.write_to_dataset(dated, folders["pyarrow"], ["pickup_date"], min_rows_per_group=1 << 20)
    rows = spark.session.read.parquet(str(trips))
    rows = rows.withColumns({c: rows[c].cast("timestamp") for c in ("pickup_ts", "dropoff_ts")})
    rows = rows.withColumn("pickup_date", rows.pickup_ts.cast("date"))
    rows.coalesce(1).write.partitionBy("pickup_date").parquet(str(folders["spark"]))
    return folders


@pytest.fixture(scope="module", params=["pyarrow", "spark"])
def adopted(request, folders, growler, new_table):
    folder, table = folders[request.param], new_table()
    before = fingerprint(folder)
    report = growler.json("adopt", folder, table)
    assert report["added-files"] == 35
    if request.param == "spark":
        stored = pq.ParquetFile(next(folder.glob("*/*.parquet"))).schema
        assert "INT96" in {column.physical_type for column in stored}
        assert report["columns-without-bounds"] == ["dropoff_ts", "pickup_ts"]
        assert growler.plan(table, JANUARY_15).metrics["result-data-files"] == 35
        report = growler.json("adopt", folder, table, compute_bounds=True)
    assert report["columns-without-bounds"] == []
    assert fingerprint(folder) == before
    return table


def test_a_filter_on_the_time_alone_plans_one_file(adopted, dated, growler):
    metrics = growler.plan(adopted, JANUARY_15).metrics
    assert (metrics["result-data-files"], metrics["skipped-data-files"]) == (1, 34)
    expected = pc.sum(pc.equal(dated["pickup_date"], date(2024, 1, 15))).as_py()
    assert growler.scan(adopted, JANUARY_15).num_rows == expected


@pytest.mark.parametrize("name", PEERS)
def test_adopted_trips_are_read_whole(name, adopted, dated, request):
    assert totals(read(request.getfixturevalue(name), name, adopted)) == totals(dated)


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_maintenance_between_adoptions_leaves_the_right_rows(
    mode, dated, table, tmp_path, growler, spark, duckdb
):
    def write(rows):
        pq.write_to_dataset(rows, tmp_path, ["pickup_date"])

    early, late = dated[:200_000], dated[200_000:300_000]
    write(early[:100_000])
    write(early[100_000:])
    growler.run("adopt", tmp_path, table, set=f"write.delete.mode={mode}")
    before = fingerprint(tmp_path)
    growler.run("compact", table)
    assert any((table / "data").rglob("*.parquet"))
    growler.run("delete", table, where="fare_amount > 30")
    growler.run("expire", table, older_than="0s")
    growler.run("clean", table, older_than="0s")
    assert growler.json("adopt", tmp_path, table)["snapshot-id"] is None
    assert fingerprint(tmp_path) == before

    # Nor does Spark take the record of adopted files for an orphan.
    for path in table.rglob("*"):
        os.utime(path, (time.time() - 4 * 86_400,) * 2)
    growler.run("alter", table, set="gc.enabled=true")
    spark.run(table, "CALL system.remove_orphan_files('$t')")
    write(late)
    growler.run("adopt", tmp_path, table)
    expected = totals(pa.concat_tables([early.filter(pc.field("fare_amount") <= 30), late]))
    for rows in (growler.scan(table), spark.query(table), duckdb.scan(table)):
        assert totals(rows) == expected


@pytest.mark.parametrize("name", PEERS)
def test_drifting_files_under_escaped_names(name, table, tmp_path, growler, request):
    when = datetime(2026, 3, 14, 9, 30, tzinfo=UTC)
    old = {
        "id": pa.array([1, 2], pa.int32()),
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(5, 2)),
        "at": pa.array([when, None], pa.timestamp("ms", "UTC")),
        "spot": pa.array([{"x": 1}, None]),
        "zip": ["00501", "10001"],
        "path": ["a/b=c d+é%", None],
    }
    new = {
        "tags": [["a", "b"]],
        "spot": [{"y": 2.5, "x": 3}],
        "at": pa.array([when], pa.timestamp("us", "UTC")),
        "price": pa.array([Decimal("1234567890.25")], pa.decimal128(12, 2)),
        "id": [3_000_000_000],
        "zip": ["00501"],
        "path": ["plain"],
    }
    for columns in (old, new):
        pq.write_to_dataset(pa.table(columns), tmp_path, ["zip", "path"])
        growler.run("adopt", tmp_path, table)
    expected = [{"tags": None} | row for it in (old, new) for row in pa.table(it).to_pylist()]
    expected[0]["spot"]["y"] = None
    rows = read(request.getfixturevalue(name), name, table).to_pylist()
    assert sorted(rows, key=lambda row: row["id"]) == expected


def test_sparks_escapes_and_far_times(table, tmp_path, growler, spark):
    source = spark.session.sql(
        """SELECT * FROM VALUES (TIMESTAMP '3000-01-01 00:00:00.000001', 'a/b: c+é%'),
        (TIMESTAMP '1969-12-31 23:59:59.999999', NULL) AS rows(ts, key)"""
    )
    source.write.partitionBy("key").parquet(str(tmp_path / "out"))
    growler.run("adopt", tmp_path / "out", table, compute_bounds=True)
    assert_same(growler.rows(table), from_arrow(source.toArrow()))
    assert growler.plan(table, "ts > '2999-01-01'").metrics["result-data-files"] == 1
    assert growler.plan(table, "ts < '1970-01-01'").metrics["result-data-files"] == 1


@pytest.mark.parametrize("name", PEERS)
def test_times_in_milliseconds(name, table, tmp_path, growler, request):
    rows = pa.table({"at": pa.array([1_700_000_000_123], pa.timestamp("ms", "UTC"))})
    pq.write_table(rows, tmp_path / "a.parquet")
    growler.run("adopt", tmp_path, table)
    assert read(request.getfixturevalue(name), name, table).to_pylist() == rows.to_pylist()


def test_sparks_expiry_leaves_the_folder_alone(table, tmp_path, growler, spark):
    for number in (1, 2):
        pq.write_table(pa.table({"id": [number]}), tmp_path / f"{number}.parquet")
    growler.run("adopt", tmp_path, table)
    growler.run("compact", table)
    before = fingerprint(tmp_path)
    with pytest.raises(Exception, match="GC is disabled"):
        spark.run(table, "CALL system.expire_snapshots('$t', TIMESTAMP '2999-01-01 00:00:00')")
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize("name", PEERS)
def test_truncated_nanoseconds(name, table, tmp_path, growler, request):
    times = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"at": times}), tmp_path / "a.parquet")
    growler.run("adopt", tmp_path, table, truncate_nanos=True)
    expected = [{"at": datetime(2023, 11, 14, 22, 13, 20, 123456, tzinfo=UTC)}]
    assert read(request.getfixturevalue(name), name, table).to_pylist() == expected


@pytest.mark.parametrize("stored", ["INT96", "TIMESTAMP_MICROS"])
def test_sparks_legacy_calendar(stored, new_table, tmp_path, growler, spark):
    rows = spark.session.sql(
        """SELECT day, CAST(day AS TIMESTAMP) + INTERVAL 1 HOUR AS ts, map('k', day) AS days
        FROM (SELECT date_add(DATE '0001-01-01', CAST(id AS INT) * 97) AS day FROM range(7600))
        WHERE day NOT BETWEEN DATE '1582-10-05' AND DATE '1582-10-14'"""
    )
    settings = {
        "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
        "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
        "spark.sql.parquet.outputTimestampType": stored,
    }
    for key, value in settings.items():
        spark.session.conf.set(key, value)
    try:
        rows.coalesce(1).write.parquet(str(tmp_path / "out"))
    finally:
        for key in settings:
            spark.session.conf.unset(key)
    adopted, appended = new_table(), new_table()
    growler.run("adopt", tmp_path / "out", adopted)
    growler.run("append", appended, tmp_path / "out", create=True)
    expected = rows.toArrow()
    for found in (growler.scan(adopted), spark.query(adopted), growler.scan(appended)):
        found = found.sort_by("day")
        assert found["day"].equals(expected["day"])
        assert found["ts"].cast(pa.int64()).equals(expected["ts"].cast(pa.int64()))
        assert found["days"].to_pylist() == expected["days"].to_pylist()


def as_impala_writes(path, names):
    """Text as bytes that lack the UTF8 mark, at each depth."""
    rows = [{"name": it, "home": {"city": it, "photo": b"\xff"}, "tags": [it]} for it in names]
    pq.write_table(pa.Table.from_pylist(rows), path, store_schema=False)


@pytest.mark.parametrize("name", PEERS)
def test_unmarked_text_is_adopted_as_strings(name, table, tmp_path, growler, request):
    names = ["a", "Ærø", "\\x41"]
    as_impala_writes(tmp_path / "1.parquet", [it.encode() for it in names[:2]])
    types = "name string, home struct<city string>, tags list<string>"
    assert growler.json("adopt", tmp_path, table, types=types)["copied-files"] == 1
    as_impala_writes(tmp_path / "2.parquet", [names[2].encode()])
    growler.run("adopt", tmp_path, table)
    expected = [{"name": it, "home": {"city": it, "photo": b"\xff"}, "tags": [it]} for it in names]
    found = read(request.getfixturevalue(name), name, table).to_pylist()
    assert sorted(found, key=lambda row: names.index(row["name"])) == expected
    assert len(growler.plan(table, "name = 'Ærø'").files) == 1


def test_only_bytes_that_are_text_can_be_declared_so(table, tmp_path, growler):
    pq.write_table(pa.table({"id": [1], "name": [b"\xff"]}), tmp_path / "1.parquet")
    for types, cause in [
        ("name string", "as string"),
        ("id string", "as long"),
        ("x int", "no col"),
    ]:
        assert cause in growler.refusal("adopt", tmp_path, table, types=types)


@pytest.mark.parametrize("name", PEERS)
def test_null_in_a_folders_name_and_categorical_booleans(name, table, tmp_path, growler, request):
    flags = pa.array([True]).dictionary_encode()
    for number, shop in enumerate(["7", "NULL"]):
        (tmp_path / f"shop={shop}").mkdir()
        pq.write_table(pa.table({"id": [number], "on": flags}), tmp_path / f"shop={shop}/a.parquet")
    growler.run("adopt", tmp_path, table)
    found = read(request.getfixturevalue(name), name, table).sort_by("id").to_pylist()
    assert found == [{"id": 0, "on": True, "shop": 7}, {"id": 1, "on": True, "shop": None}]

"""Growler compacts and clusters, and the peers read each result."""

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from model.values import assert_same
from modelled import KINDS, SCHEMA, Modelled, rows_of

JANUARY = "pickup_ts >= '2024-01-01' AND pickup_ts < '2024-02-01'"
KEYS = ("pickup_zone", "fare_amount")


def compactions(t):
    t.create("day(ts)")
    for start in range(3):
        t.append(rows_of(range(start, 32, 3)))
    t.delete("id IN (1, 9, 10, 30)", lambda r: r["id"] in (1, 9, 10, 30))
    t.upsert(rows_of([2, 17, 32], n=1))

    # The other partitions keep their deletes, in regrouped manifests.
    t.compact(where="ts < '1970-01-02'")
    assert t.files()["delete-files"] == (2 if t.merges_on_read else 0)
    t.delete("id = 3", lambda r: r["id"] == 3)
    t.compact()
    assert (t.files()["data-files"], t.files()["delete-files"]) == (5, 0)

    t.alter("--partition-by=bucket(2, id)", "--sort-by=word desc")
    t.compact(group_size=1)
    assert t.files()["data-files"] == 2
    t.upsert(rows_of([4, 33], n=2))
    t.compact(cluster_by="word,ts")
    t.delete("id = 5", lambda r: r["id"] == 5)


@pytest.mark.parametrize("kind", KINDS)
def test_compactions(check_story, kind):
    check_story(compactions, kind)


def in_turns_with_spark(t, spark, upgrade):
    """Spark's delete file spans two data files, and Java's equality deletes two partitions."""
    t.create("day(ts)", writer=spark, properties={"write.delete.granularity": "partition"})
    for start in range(2):
        spark.append(t.path, rows_of(range(start, 24, 2)), SCHEMA)
    spark.run(t.path, "DELETE FROM $t WHERE id IN (0, 1, 8)")
    spark.java.delete_equal(t.path, ["id"], rows_of([2, 17]))
    t.rows = rows_of(set(range(24)) - {0, 1, 8, 2, 17})
    if upgrade:
        t.growler.run("alter", t.path, format_version=3)
    t.compact(cluster_by="id,word")
    assert (t.files()["data-files"], t.files()["delete-files"]) == (3, 0)

    spark.run(t.path, "DELETE FROM $t WHERE id = 9; ALTER TABLE $t RENAME COLUMN word TO text")
    t.rows = [
        {"text" if name == "word" else name: value for name, value in row.items()}
        for row in t.rows
        if row["id"] != 9
    ]
    assert t.growler.json("inspect", t.path)["cluster-by"] == ["id", "text"]
    assert t.compact()["rewritten-files"] == 1
    spark.run(t.path, "CALL system.rewrite_data_files('$t', options => map('rewrite-all', 'true'))")
    t.expect("Spark's compaction", t.rows)


@pytest.mark.parametrize(
    ("kind", "upgrade"), [("v2-mor", False), ("v2-mor", True), ("v3-mor", False)]
)
def test_compaction_in_turns_with_spark(check_story, kind, upgrade, spark):
    check_story(in_turns_with_spark, kind, spark, upgrade)


@pytest.mark.parametrize("kind", ["v2-mor", "v3-mor"])
def test_an_equality_delete_outlasts_a_confined_compaction(kind, growler, new_table, java, duckdb):
    t = Modelled(growler, new_table, kind)
    t.create(writer=java)
    for start in (0, 8):
        java.append(t.path, rows_of(range(start, start + 8)))
    java.delete_equal(t.path, ["id"], rows_of([1, 9]))
    t.rows = rows_of(set(range(16)) - {1, 9})
    assert t.compact(where="id < 8")["after"]["delete-files"] == 1
    java.delete_equal(t.path, ["id"], rows_of([2]))
    for reader in (growler, java, duckdb):
        assert_same(reader.rows(t.path), [row for row in t.rows if row["id"] != 2])


def disk_bytes(table):
    return sum(file.stat().st_size for file in table.rglob("*") if file.is_file())


def test_trips_by_hour_become_one_file_for_january(trips, growler, table, duckdb):
    growler.run("append", table, trips, create=True, partition_by="hour(pickup_ts)")
    before = disk_bytes(table)
    growler.run("alter", table, partition_by="month(pickup_ts)")
    report = growler.json("compact", table)
    assert (report["rewritten-files"], report["after"]["data-files"]) == (749, 5)
    assert len(growler.plan(table, JANUARY).files) == 1
    growler.run("expire", table, older_than="0s")
    assert disk_bytes(table) < before
    assert duckdb.checksum(table) == duckdb.checksum(trips)


def mean_files_read(growler, table, rows, column):
    """Over 50 ranges, each of 1% of the rows and their equals, from the lowest to the highest."""
    starts = [0.99 * step / 49 for step in range(50)]
    lows, highs = (
        pc.quantile(rows[column], [it + width for it in starts], interpolation="lower").to_pylist()
        for width in (0, 0.01)
    )
    filters = [f"{column} BETWEEN {low} AND {high}" for low, high in zip(lows, highs, strict=True)]
    return sum(len(growler.plan(table, where).files) for where in filters) / len(filters)


def test_clustered_trips(trips, growler, table, duckdb, tmp_path, record_property):
    rows = pq.read_table(trips)
    growler.run("append", table, trips, create=True)
    unclustered, low, high = growler.json("inspect", table)["snapshot-id"], 600_000, 1_120_000
    # Files are cut by their size, so the target that gives 64 is found by halving.
    for _ in range(10):
        target = (low + high) // 2
        growler.run("rollback", table, snapshot=unclustered)
        growler.run("alter", table, set=f"write.target-file-size-bytes={target}")
        files = growler.json("compact", table, cluster_by=",".join(KEYS))["after"]["data-files"]
        if files == 64:
            break
        low, high = (target, high) if files > 64 else (low, target)
    assert files == 64
    first = [mean_files_read(growler, table, rows, column) for column in KEYS]
    assert max(first) <= 13
    assert duckdb.checksum(table) == duckdb.checksum(trips)

    pq.write_table(rows.take(list(range(0, len(rows), 20))), tmp_path / "more.parquet")
    growler.run("append", table, tmp_path / "more.parquet")
    report = growler.json("compact", table)
    assert 0 < report["rewritten-bytes"] <= report["before"]["bytes"] / 5
    then = [mean_files_read(growler, table, rows, column) for column in KEYS]
    assert max(then) <= report["after"]["data-files"] / 4
    record_property("files read of clustered trips", f"{first}, and after an append {then}")

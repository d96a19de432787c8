"""Spark and Growler commit to one folder table."""

import pytest

from model.types import schema_of
from model.values import assert_same
from peers.metadata import current_metadata

SCHEMA = schema_of(id="long", ts="timestamptz", word="string")
SPEC = "day(ts), bucket(2, id)"
HOUR = 3_600_000_000


def batch(turn):
    ids = range(turn * 10, turn * 10 + 10)
    return [{"id": i, "ts": (i - 20) * 3 * HOUR, "word": f"é{i}" if i % 4 else None} for i in ids]


@pytest.mark.parametrize("version", ["1", "2", "3"])
@pytest.mark.parametrize("creator", ["growler", "spark"])
def test_all_agree_after_each_append(creator, version, growler, spark, pyiceberg, duckdb, table):
    writers = [growler, spark] if creator == "growler" else [spark, growler]
    # So low that each writer merges manifests of the other's.
    properties = {"format-version": version, "commit.manifest.min-count-to-merge": "3"}
    writers[0].create(table, SCHEMA, SPEC, properties)
    rows = []
    for turn in range(6):
        writers[turn % 2].append(table, batch(turn), SCHEMA)
        rows += batch(turn)
        for reader in (growler, spark, spark.java, pyiceberg, duckdb):
            assert_same(reader.rows(table), rows)

    snapshots = current_metadata(table)["snapshots"]
    assert [s["summary"]["total-records"] for s in snapshots] == [str(n) for n in range(10, 70, 10)]
    assert not growler.plan(table).differences(spark.java.plan(table))


@pytest.mark.parametrize("version", ["2", "3"])
def test_sparks_deletes_spare_later_appends(version, growler, spark, pyiceberg, duckdb, table):
    properties = {
        "format-version": version,
        "write.delete.mode": "merge-on-read",
        "commit.manifest.min-count-to-merge": "2",
    }
    growler.create(table, SCHEMA, SPEC, properties)
    growler.append(table, batch(0), SCHEMA)
    spark.run(table, "DELETE FROM $t WHERE id % 3 = 0")
    growler.append(table, batch(0), SCHEMA)
    assert growler.plan(table).metrics["result-delete-files"] > 0
    rows = [row for row in batch(0) if row["id"] % 3] + batch(0)
    for reader in (growler, spark, spark.java, pyiceberg, duckdb):
        assert_same(reader.rows(table), rows)


def test_merged_manifests_keep_files_under_an_equality_delete(growler, java, table):
    growler.create(table, SCHEMA, properties={"commit.manifest.min-count-to-merge": "2"})
    growler.append(table, batch(0), SCHEMA)
    java.delete_equal(table, ["id"], [{"id": 0}])
    for _ in range(2):
        growler.append(table, batch(0), SCHEMA)
    assert java.plan(table).metrics["total-data-manifests"] < 3
    for reader in (growler, java):
        assert_same(reader.rows(table), batch(0)[1:] + batch(0) * 2)


def test_row_ids_run_on_across_writers(growler, spark, table):
    growler.create(table, SCHEMA, SPEC, {"format-version": "3"})
    for turn, writer in enumerate((growler, spark, growler)):
        writer.append(table, batch(turn), SCHEMA)
    columns = "id,_row_id,_last_updated_sequence_number"
    rows = spark.rows(table, f"SELECT {columns} FROM $t")
    assert sorted(row["_row_id"] for row in rows) == list(range(30))
    assert all(row["_last_updated_sequence_number"] == row["id"] // 10 + 1 for row in rows)
    assert_same(growler.rows(table, select=columns), rows)


def test_append_follows_sparks_schema_and_spec_changes(growler, spark, table):
    growler.create(table, SCHEMA, SPEC)
    growler.append(table, batch(0), SCHEMA)
    spark.run(
        table,
        """ALTER TABLE $t RENAME COLUMN word TO name; ALTER TABLE $t ADD COLUMN n int;
        ALTER TABLE $t DROP PARTITION FIELD ts_day; ALTER TABLE $t ADD PARTITION FIELD n""",
    )
    new = {"id": 34, "ts": 0, "name": "new", "n": 7}
    growler.append(table, [new], schema_of(id="long", ts="timestamptz", name="string", n="int"))
    old = [{"id": r["id"], "ts": r["ts"], "name": r["word"], "n": None} for r in batch(0)]
    assert_same(spark.rows(table), [*old, new])
    assert spark.rows(table, "SELECT spec_id, partition FROM $t.files WHERE partition.n = 7") == [
        {"spec_id": 2, "partition": {"ts_day": None, "id_bucket": 1, "n": 7}}
    ]


def test_append_keeps_all_that_sparks_table_held(growler, spark, table):
    spark.create(table, SCHEMA, SPEC, {"comment": "kept", "some.other.tool": "é"})
    spark.append(table, batch(0), SCHEMA)
    spark.run(
        table,
        """ALTER TABLE $t CREATE TAG audited RETAIN 365 DAYS;
        ALTER TABLE $t CREATE BRANCH work RETAIN 30 DAYS WITH SNAPSHOT RETENTION 2 SNAPSHOTS 3 DAYS;
        ALTER TABLE $t ALTER COLUMN word COMMENT 'a note'; ALTER TABLE $t WRITE ORDERED BY word;
        CALL system.compute_table_stats('$t'); CALL system.compute_partition_stats('$t')""",
    )
    before = current_metadata(table)
    assert before["statistics"]
    assert before["partition-statistics"]

    growler.append(table, batch(1), SCHEMA)
    assert_same(spark.rows(table), batch(0) + batch(1))
    assert_same(spark.rows(table, "SELECT * FROM $t VERSION AS OF 'audited'"), batch(0))

    after = current_metadata(table)
    for log in ("snapshots", "snapshot-log", "metadata-log"):
        after[log].pop()
    for metadata in (before, after):
        del metadata["refs"]["main"]["snapshot-id"]
        for key in ("current-snapshot-id", "last-sequence-number", "last-updated-ms"):
            del metadata[key]
    assert after == before

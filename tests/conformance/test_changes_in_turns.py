"""Spark and Growler each change rows in a table that holds the other's changes."""

import pytest

from model.types import schema_of
from modelled import KINDS, SCHEMA, rows_of


def spark_deletes(t, spark, *ids):
    spark.run(t.path, f"DELETE FROM $t WHERE id IN ({', '.join(map(str, ids))})")
    t.expect(f"Spark's delete of {ids}", [row for row in t.rows if row["id"] not in ids])


def growler_deletes(t, *ids):
    t.delete(f"id IN ({', '.join(map(str, ids))})", lambda r: r["id"] in ids)


def spark_goes_on(t, spark):
    t.create("day(ts)")
    t.append(rows_of(range(24)))
    growler_deletes(t, 1, 9)
    t.upsert(rows_of([2, 24], n=1))
    spark_deletes(t, spark, 3, 17)
    spark.run(
        t.path,
        """MERGE INTO $t t USING (SELECT explode(array(2, 9, 10)) id) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = 2
        WHEN NOT MATCHED THEN INSERT (id, ts, word, n) VALUES (s.id, NULL, NULL, 2)""",
    )
    merged = [row | {"n": 2} if row["id"] in (2, 10) else row for row in t.rows]
    inserted = {"id": 9, "ts": None, "word": None, "n": 2}
    t.expect("Spark's merge", [*merged, inserted], added=[9], updated=[2, 10])

    t.growler.run("alter", t.path, add="note string", partition_by="bucket(2, id)")
    spark.run(
        t.path,
        """ALTER TABLE $t ADD COLUMN x double; ALTER TABLE $t ALTER COLUMN n TYPE bigint;
        ALTER TABLE $t ADD PARTITION FIELD n""",
    )
    t.schema = schema_of(
        id="long", ts="timestamptz", word="string", n="long", note="string", x="double"
    )
    t.rows = [row | {"note": None, "x": None} for row in t.rows]
    t.upsert([row | {"note": "é", "x": 0.5} for row in rows_of([3, 4, 9, 10], n=2**40)])
    spark_deletes(t, spark, 4, 5)


@pytest.mark.parametrize("kind", KINDS)
def test_spark_goes_on_from_growler(check_story, kind, spark):
    check_story(spark_goes_on, kind, spark)


def sparks_position_deletes(t, spark, granularity, upgrade):
    """Two data files share a partition, and so may share a delete file."""
    t.create("day(ts)", writer=spark, properties={"write.delete.granularity": granularity})
    for ids in (range(0, 16, 2), range(1, 16, 2)):
        spark.append(t.path, rows_of(ids), SCHEMA)
    t.rows = rows_of(range(16))
    spark_deletes(t, spark, 0, 1, 8)
    assert t.files()["delete-files"] == (2 if granularity == "partition" else 3)
    if upgrade:
        t.growler.run("alter", t.path, format_version=3)
    growler_deletes(t, 2, 10)
    spark_deletes(t, spark, 3, 4)

    t.growler.run("alter", t.path, set="write.merge.mode=copy-on-write")
    t.upsert(rows_of([1, 5, 12], n=1))
    t.overwrite_partitions(rows_of([0], n=2))


@pytest.mark.parametrize(
    ("kind", "granularity", "upgrade"),
    [
        ("v2-mor", "file", False),
        ("v2-mor", "partition", False),
        ("v2-mor", "partition", True),
        ("v3-mor", "file", False),
    ],
)
def test_growler_goes_on_from_position_deletes(check_story, kind, granularity, upgrade, spark):
    check_story(sparks_position_deletes, kind, spark, granularity, upgrade)


def javas_equality_deletes(t, java):
    t.create("day(ts)", writer=java)
    java.append(t.path, rows_of(range(24)))
    java.delete_equal(t.path, ["id"], rows_of([1, 2, 9, 17]))
    t.expect("equality deletes", rows_of(set(range(24)) - {1, 2, 9, 17}))
    growler_deletes(t, 2, 3)
    # The old deletes must spare the new rows.
    t.upsert(rows_of([1, 9, 10], n=1))
    t.overwrite("id >= 16", lambda r: r["id"] >= 16, rows_of([17], n=2))
    java.delete_equal(t.path, ["id"], rows_of([4, 10]))
    t.expect("more equality deletes", [row for row in t.rows if row["id"] not in (4, 10)])
    growler_deletes(t, 5, 9)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_growler_goes_on_from_equality_deletes(check_story, kind, java):
    check_story(javas_equality_deletes, kind, java)

"""Time travel and incremental scans give what Spark and Java give."""

from datetime import UTC, datetime, timedelta

import pytest

from model.filters import Predicate
from model.types import schema_of
from model.values import assert_same, from_arrow
from peers.metadata import current_metadata

SCHEMA = schema_of(id="long", part="string")


def batch(start):
    return [{"id": i, "part": "ab"[i % 2]} for i in range(start, start + 4)]


@pytest.fixture(scope="module")
def table(growler, spark, new_table):
    """Appends by both writers, among them a delete, a compaction, new columns and a rollback."""
    table = new_table()
    properties = {"write.delete.mode": "merge-on-read", "commit.manifest.min-count-to-merge": "2"}
    growler.create(table, SCHEMA, "part", properties)
    growler.append(table, batch(0), SCHEMA)
    spark.run(table, "ALTER TABLE $t CREATE TAG first")
    spark.append(table, batch(10), SCHEMA)
    spark.run(table, "DELETE FROM $t WHERE id = 10")
    growler.append(table, batch(20), SCHEMA)
    kept = current_metadata(table)["current-snapshot-id"]
    spark.run(
        table,
        f"""ALTER TABLE $t CREATE BRANCH side; INSERT INTO $t.branch_side VALUES (100, 'c');
        ALTER TABLE $t ADD COLUMN n int; INSERT INTO $t VALUES (30, 'a', 1);
        ALTER TABLE $t CREATE TAG undone; CALL system.rollback_to_snapshot('$t', {kept});
        CALL system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'));
        ALTER TABLE $t RENAME COLUMN n TO m; INSERT INTO $t VALUES (40, 'b', 2)""",
    )
    growler.append(table, batch(50), SCHEMA)
    return table


def ancestors(spark, table):
    query = "SELECT DISTINCT snapshot_id FROM $t.history WHERE is_current_ancestor"
    return [row["snapshot_id"] for row in spark.rows(table, query)]


def test_each_snapshot(table, growler, spark):
    snapshots = [snapshot["snapshot-id"] for snapshot in current_metadata(table)["snapshots"]]
    assert len(snapshots) == 9
    where = Predicate("EQ", "part", "string", ("a",))
    for snapshot in snapshots:
        expected = spark.rows(table, f"SELECT * FROM $t VERSION AS OF {snapshot}")
        assert_same(growler.rows(table, snapshot=snapshot), expected)
        plan = growler.plan(table, where, snapshot=snapshot)
        assert not plan.differences(spark.java.plan(table, where, snapshot=snapshot))


@pytest.mark.parametrize("ref", ["main", "side", "first", "undone"])
def test_ref(ref, table, growler, spark):
    """A tag has the schema of its snapshot, and a branch the table's."""
    expected = spark.rows(table, f"SELECT * FROM $t VERSION AS OF '{ref}'")
    assert_same(growler.rows(table, ref=ref), expected)


def test_at_and_just_before_each_change(table, growler, spark):
    changes = [entry["timestamp-ms"] for entry in current_metadata(table)["snapshot-log"]]
    assert len(changes) == 9
    for millis in changes + [change - 1 for change in changes[1:]]:
        expected = spark.rows(table, f"SELECT * FROM $t TIMESTAMP AS OF timestamp_millis({millis})")
        moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=millis)
        for time in (millis, moment.isoformat()):
            assert_same(growler.rows(table, as_of=time), expected)
    growler.refusal("scan", table, as_of=changes[0] - 1)


def test_appends_since_each_ancestor(table, growler, spark):
    current = current_metadata(table)["current-snapshot-id"]
    starts = set(ancestors(spark, table)) - {current}
    assert len(starts) == 6
    where = Predicate("LT", "id", "long", (22,))
    for start in starts:
        scan = spark.session.read.option("start-snapshot-id", start).table(spark.name(table))
        assert_same(growler.rows(table, since=start, appends_only=True), from_arrow(scan.toArrow()))
        plan = growler.plan(table, where, since=start, appends_only=True)
        assert not plan.differences(spark.java.plan(table, where, since=start))
    assert growler.rows(table, since=current) == []


def test_appends_since_a_snapshot_that_was_rolled_back_are_refused(table, growler):
    undone = current_metadata(table)["refs"]["undone"]["snapshot-id"]
    assert str(undone) in growler.refusal("scan", table, since=undone)

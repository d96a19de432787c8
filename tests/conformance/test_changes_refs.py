"""Branches, tags, rollbacks, and the checkpoints that follow them."""

import pytest

from model.values import assert_same
from modelled import KINDS, ROW_ID, SCHEMA, UPDATED, Modelled, rows_of
from peers.metadata import current_metadata


def audit_and_publish(t):
    def on_branch(command, *arguments):
        t.growler.run(command, t.path, *arguments, branch="audit")
        assert_same(t.growler.rows(t.path), t.rows)

    t.create("day(ts)")
    t.append(rows_of(range(16)))
    first = t.versions[-1]
    t.growler.run("tag", t.path, "first")
    t.growler.run("branch", t.path, "audit")
    on_branch("delete", "--where=id IN (1, 9)")
    on_branch("upsert", t.growler.input_file(rows_of([2], n=1), SCHEMA), "--on=id")
    t.expect("changes to a branch", t.rows)

    t.growler.run("branch", t.path, "main", fast_forward="audit")
    audited = rows_of(set(range(16)) - {1, 2, 9}) + rows_of([2], n=1)
    t.expect("fast-forward", audited, updated=[2])
    t.append(rows_of([20, 21]))
    t.growler.run("tag", t.path, "last")

    t.growler.run("rollback", t.path, ref="first")
    t.expect_again(first)
    t.delete("id = 3", lambda r: r["id"] == 3)
    t.append(rows_of([22]))
    assert "audit" in t.growler.refusal("branch", t.path, "main", fast_forward="audit")


@pytest.mark.parametrize("kind", KINDS)
def test_main_moves(check_story, kind):
    check_story(audit_and_publish, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_spark_reads_refs_and_history(kind, stories, growler, spark):
    t = stories.play(audit_and_publish, kind)
    first, _, audited, last, *_ = t.versions
    refs = {"first": first, "audit": audited, "last": last, "main": t.versions[-1]}
    assert_same(
        spark.rows(t.path, "SELECT name, type, snapshot_id FROM $t.refs"),
        (
            {
                "name": name,
                "type": "BRANCH" if name in ("main", "audit") else "TAG",
                "snapshot_id": version.metadata["current-snapshot-id"],
            }
            for name, version in refs.items()
        ),
    )
    for name in ("first", "audit", "last"):
        rows, lineage = refs[name].rows, refs[name].lineage
        columns = ",".join(SCHEMA.names + ([ROW_ID, UPDATED] if lineage else []))
        expected = [row | lineage.get(row["id"], {}) for row in rows]
        sql = f"SELECT {columns} FROM $t VERSION AS OF '{name}'"
        assert_same(spark.rows(t.path, sql), expected)
        assert_same(growler.rows(t.path, ref=name, select=columns), expected)

    # The log has each move of main, the rollback too, and none of the branch.
    heads = [version.metadata["current-snapshot-id"] for version in t.versions]
    log = spark.rows(t.path, "SELECT snapshot_id, made_current_at FROM $t.history")
    assert [entry["snapshot_id"] for entry in log] == heads[1:]
    times = [entry["made_current_at"] for entry in log]
    assert times == sorted(times)


@pytest.mark.parametrize("kind", ["v2-mor", "v3-mor"])
def test_spark_and_growler_share_a_branch(kind, growler, spark, new_table):
    t = Modelled(growler, new_table, kind)
    t.create()
    t.append(rows_of(range(8)))
    spark.run(t.path, "ALTER TABLE $t CREATE BRANCH work RETAIN 30 DAYS")
    growler.run("delete", t.path, where="id = 1", branch="work")
    spark.run(t.path, "DELETE FROM $t.branch_work WHERE id = 2")
    growler.run("delete", t.path, where="id = 3", branch="work")
    assert current_metadata(t.path)["refs"]["work"]["max-ref-age-ms"] == 30 * 86_400_000
    t.expect("changes to a branch", t.rows)

    spark.run(t.path, "CALL system.fast_forward('$t', 'main', 'work')")
    growler.run("branch", t.path, "work", drop=True)
    t.expect("fast-forward", rows_of([0, 4, 5, 6, 7]))
    assert spark.rows(t.path, "SELECT name FROM $t.refs") == [{"name": "main"}]
    t.assert_read_by(spark)


def checkpoints(t):
    return t.growler.json("inspect", t.path)["checkpoints"]


def assert_fenced(t, expect):
    rows = t.growler.input_file(rows_of([99]), SCHEMA)
    message = t.growler.refusal("append", t.path, rows, checkpoint="queue=99", expect=expect)
    assert "queue" in message
    assert_same(t.growler.rows(t.path), t.rows)


@pytest.mark.parametrize("kind", ["v1-cow", "v2-mor", "v3-mor"])
def test_checkpoints_outlive_sparks_compaction_and_expiry(kind, growler, spark, new_table):
    t = Modelled(growler, new_table, kind)
    t.create()
    t.append(rows_of(range(4)), checkpoint="queue=4")
    t.append(rows_of(range(4, 8)), checkpoint="other=é")
    t.upsert(rows_of([3, 8], n=1), checkpoint="queue=9", expect=4)
    spark.run(
        t.path,
        """CALL system.rewrite_data_files(table => '$t', options => map('rewrite-all', 'true'));
        CALL system.expire_snapshots(table => '$t', older_than => TIMESTAMP '2999-01-01')""",
    )
    [only] = current_metadata(t.path)["snapshots"]
    assert only["summary"]["operation"] == "replace"
    t.versions = t.versions[-1:]
    t.expect("compaction", t.rows)
    assert checkpoints(t) == {"queue": "9", "other": "é"}

    assert_fenced(t, expect=4)
    assert_fenced(t, expect=None)
    t.append(rows_of([9]), checkpoint="queue=10", expect=9)
    assert checkpoints(t) == {"queue": "10", "other": "é"}
    assert_same(spark.rows(t.path), t.rows)

    growler.run("rollback", t.path, snapshot=only["snapshot-id"])
    assert checkpoints(t) == {"queue": "9", "other": "é"}


@pytest.mark.parametrize("by", ["growler", "spark"])
@pytest.mark.parametrize("kind", ["v1-cow", "v2-cow"])
def test_rollback_restores_the_checkpoint(kind, by, growler, spark, new_table):
    t = Modelled(growler, new_table, kind)
    t.create()
    t.append(rows_of(range(4)), checkpoint="queue=4")
    earlier, snapshot = t.versions[-1], t.head()["snapshot-id"]
    t.append(rows_of(range(4, 8)), checkpoint="queue=8", expect=4)
    if by == "growler":
        growler.run("rollback", t.path, snapshot=snapshot)
    else:
        spark.run(t.path, f"CALL system.rollback_to_snapshot('$t', {snapshot})")
    t.expect_again(earlier)
    assert checkpoints(t) == {"queue": "4"}
    assert_fenced(t, expect=8)

    # The snapshot that holds the checkpoint expires, along with the one rolled back.
    spark.append(t.path, rows_of([50]), SCHEMA)
    spark.run(
        t.path, "CALL system.expire_snapshots(table => '$t', older_than => TIMESTAMP '2999-01-01')"
    )
    assert len(current_metadata(t.path)["snapshots"]) == 1
    assert checkpoints(t) == {"queue": "4"}

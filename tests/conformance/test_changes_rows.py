"""Growler deletes, overwrites and upserts rows, and the peers read each result."""

import pyarrow.parquet as pq
import pytest

from model.values import assert_same
from modelled import KINDS, SCHEMA, Modelled, rows_of
from peers.metadata import current_metadata


def deletes(t):
    t.create("day(ts)")
    t.append(rows_of(range(32)))
    t.delete("ts < '1970-01-01'", lambda r: r["ts"] < 0)
    assert (t.files()["data-files"], t.files()["delete-files"]) == (3, 0)
    assert t.head()["summary"]["operation"] == "delete"

    for turn, key in enumerate((8, 10, 11), 1):
        t.delete(f"id = {key}", lambda r, key=key: r["id"] == key)
        assert t.files()["records"] == (24 if t.merges_on_read else 24 - turn)
        assert t.files()["position-deletes"] == (turn if t.merges_on_read else 0)
    assert t.files()["dvs"] == (t.merges_on_read and t.format_version == 3)

    # Rows with a null word stay.
    t.delete("word NOT LIKE 'é%'", lambda r: r["word"] and r["word"][0] != "é")
    # The last rows of one file, and a part of the next.
    t.delete("id < 20", lambda r: r["id"] < 20)
    assert t.files()["data-files"] == 2
    t.delete("true", lambda _: True)
    assert not +t.files()
    t.append(rows_of(range(8, 12), n=1))


def overwrites(t):
    t.create("day(ts)")
    t.append(rows_of(range(32)))
    t.overwrite("ts < '1970-01-01'", lambda r: r["ts"] < 0, rows_of(range(2, 6), n=1))
    assert t.head()["summary"]["operation"] == "overwrite"
    t.overwrite("id BETWEEN 12 AND 18", lambda r: 12 <= r["id"] <= 18, rows_of([13, 17], n=2))
    t.overwrite("word IS NULL", lambda r: r["word"] is None, rows_of([10, 100], n=3))
    t.overwrite("n = 4", lambda r: r["n"] == 4, rows_of([40], n=4))
    t.overwrite("id > 28", lambda r: r["id"] > 28, [])
    t.overwrite("true", lambda _: True, rows_of(range(3), n=5))


def upserts(t):
    t.create("day(ts), bucket(2, id)")
    t.upsert(rows_of(range(24)))
    t.upsert(rows_of([1, 9, 10, 30, 31], n=1))
    assert bool(t.files()["delete-files"]) == t.merges_on_read
    # These move to another partition.
    t.upsert(rows_of([1, 2, 17, 30], n=2, hours_later=48))
    t.delete("id IN (2, 12)", lambda r: r["id"] in (2, 12))
    t.upsert(rows_of([2, 3, 12, 13], n=3), on="ts,id")
    t.upsert(rows_of([4, 7, 41], n=4), on="word")


def many_row_groups(t):
    """Positions count from the start of the file, and manifests are merged on the way."""
    small = {"write.parquet.row-group-size-bytes": "2000", "write.parquet.page-row-limit": "50"}
    t.create(properties=small | {"commit.manifest.min-count-to-merge": "2"})
    t.append(rows_of(range(1500)))
    [file] = t.path.glob("data/*.parquet")
    assert pq.read_metadata(file).row_group(0).num_rows < 1030
    t.delete("id BETWEEN 1020 AND 1030", lambda r: 1020 <= r["id"] <= 1030)
    t.upsert(rows_of([0, 1025, 1031, 1499, 1500], n=1))
    t.delete("id IN (1, 1498, 1500)", lambda r: r["id"] in (1, 1498, 1500))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("story", [deletes, overwrites, upserts])
def test_rows_change(check_story, story, kind):
    check_story(story, kind)


@pytest.mark.parametrize("kind", ["v2-mor", "v3-cow", "v3-mor"])
def test_rows_change_deep_in_a_file(check_story, kind):
    check_story(many_row_groups, kind)


def dynamic_overwrite(t, spec):
    t.create(spec)
    t.append(rows_of(range(32)))
    t.delete("id IN (1, 20)", lambda r: r["id"] in (1, 20))
    before = {row["id"] for row in t.rows}
    t.overwrite_partitions(rows_of([3, 5], n=1))
    assert t.head()["summary"]["replace-partitions"] == "true"
    left = before & {row["id"] for row in t.rows if not row["n"]}
    assert len(left) < len(before) - 2
    assert bool(left) == bool(spec)


@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        ("", "v3-mor"),
        ("word", "v2-mor"),
        ("year(ts)", "v1-cow"),
        ("month(ts)", "v3-cow"),
        ("day(ts), bucket(2, id)", "v3-mor"),
        ("truncate(1, word)", "v2-cow"),
        ("truncate(10, id), void(n)", "v2-mor"),
    ],
)
def test_dynamic_overwrite(check_story, spec, kind):
    check_story(dynamic_overwrite, kind, spec)


def dynamic_overwrite_across_specs(t):
    """Rows of older files go if the current spec would put them in a partition written."""
    t.create("month(ts)")
    t.append(rows_of(range(32)))
    t.partition_by("day(ts)")
    t.overwrite_partitions(rows_of([17, 18], n=1))
    assert len(t.rows) == 26
    t.partition_by("hour(ts)")
    t.overwrite_partitions(rows_of([3, 17], n=2))
    t.partition_by("bucket(4, id)")
    wider = t.growler.input_file(rows_of([9]), SCHEMA)
    assert "--dynamic-by" in t.growler.refusal("overwrite", t.path, wider, dynamic=True)
    t.overwrite_partitions(rows_of([9], n=3), names_grain=True)
    t.partition_by("")
    t.overwrite_partitions(rows_of([1], n=4), names_grain=True)
    assert len(t.rows) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_dynamic_overwrite_across_specs(check_story, kind):
    check_story(dynamic_overwrite_across_specs, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_wholly_matches_is_dropped_unread(kind, growler, new_table):
    t = Modelled(growler, new_table, kind)
    t.create()
    t.append(rows_of(range(8)))
    [file] = t.path.glob("data/*.parquet")
    t.append(rows_of(range(8, 16)))
    file.write_bytes(b"unreadable")
    t.delete("id < 8", lambda r: r["id"] < 8)
    assert t.files()["data-files"] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_dry_runs_and_refusals_leave_nothing(kind, growler, new_table):
    t = Modelled(growler, new_table, kind)
    t.create("day(ts)")
    t.append(rows_of(range(16)))
    metadata, files = current_metadata(t.path), {f for f in t.path.rglob("*") if f.is_file()}

    rows = growler.input_file(rows_of([3, 20], n=1), SCHEMA)
    for arguments, added, deleted in [
        (["append", t.path, rows], 2, 0),
        (["delete", t.path, "--where=id < 10"], 0, 10),
        (["overwrite", t.path, rows, "--where=id = 3 OR id > 13"], 2, 3),
        (["overwrite", t.path, rows, "--dynamic"], 2, 8),
        (["upsert", t.path, rows, "--on=id"], 2, 1),
    ]:
        report = growler.json(*arguments, dry_run=True)
        assert (report["added-records"], report["deleted-records"]) == (added, deleted)
    twice = growler.input_file(rows_of([3, 4242, 5, 4242]), SCHEMA)
    assert "4242" in growler.refusal("upsert", t.path, twice, on="id")

    assert current_metadata(t.path) == metadata
    assert {f for f in t.path.rglob("*") if f.is_file()} == files
    assert_same(growler.rows(t.path), t.rows)

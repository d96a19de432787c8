"""The peers read updates, change feeds, identifier fields, and tables that have outgrown a spec."""

import pyarrow as pa
import pytest

from model.types import schema_of
from modelled import HOUR, KINDS, SCHEMA, rows_of


def updates_and_feeds(t):
    t.create("day(ts)")
    t.append(rows_of(range(24)))
    sets = "ts = ts + INTERVAL '1 day', word = upper(word)"
    t.growler.run("update", t.path, where="id IN (1, 2, 9)", set=sets)
    moved = {
        row["id"]: row | {"ts": row["ts"] + 24 * HOUR, "word": row["word"].upper()}
        for row in rows_of([1, 2, 9])
    }
    t.expect("update", [moved.get(row["id"], row) for row in t.rows], updated=list(moved))

    t.alter("--identifier-fields=id")
    ops = {"u": rows_of([3, 30], n=2), "old": rows_of([3, 4]), "d": rows_of([5, 31], n=1)}
    feed = [row | {"op": op} for op, rows in ops.items() for row in rows]
    file = t.growler.input_file(feed, SCHEMA.append(pa.field("op", pa.string())))
    t.growler.run("upsert", t.path, file, latest_by="n", delete_when="op = 'd'")
    kept = [row for row in t.rows if row["id"] not in (3, 5)]
    t.expect("feed", kept + ops["u"], added=[30], updated=[3])


@pytest.mark.parametrize("kind", KINDS)
def test_updates_and_feeds(check_story, kind):
    check_story(updates_and_feeds, kind)


def a_former_source_is_dropped(t, spark):
    t.create("word, day(ts)")
    t.append(rows_of(range(8, 12)))
    t.partition_by("day(ts)")
    t.compact()
    t.alter("--drop=word", then=lambda row: {k: v for k, v in row.items() if k != "word"})
    spark.run(t.path, "DELETE FROM $t WHERE id = 9; UPDATE $t SET n = 0 WHERE id = 99")
    t.expect("Spark's delete", [row for row in t.rows if row["id"] != 9])


def an_old_name_is_used_again(t, spark):
    t.create("n")
    t.append(rows_of(range(4)))
    t.alter("--rename=n=m", then=lambda row: {"m" if k == "n" else k: v for k, v in row.items()})
    t.schema = schema_of(id="long", ts="timestamptz", word="string", m="int")
    assert "Spark cannot open" in t.growler.refusal("alter", t.path, add="n string")
    t.partition_by("m as partition_1000")
    t.compact()
    t.append([{"id": 9, "ts": None, "word": None, "m": 1}])
    t.growler.run("expire", t.path, older_than="0s")
    t.versions.clear()
    t.alter("--add=n string", then=lambda row: row | {"n": None})
    spark.run(t.path, "DELETE FROM $t WHERE id = 1")
    t.expect("Spark's delete", [row for row in t.rows if row["id"] != 1])


@pytest.mark.parametrize("story", [a_former_source_is_dropped, an_old_name_is_used_again])
def test_outgrown_specs(check_story, story, spark):
    check_story(story, "v2-cow", spark)

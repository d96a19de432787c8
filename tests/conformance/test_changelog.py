"""`growler changes` on tables that Spark and Java have changed, and beside Spark's changelog."""

import csv
import io
import random
from collections import Counter
from itertools import combinations

import pytest

from modelled import KINDS, SCHEMA, Modelled, rows_of
from peers.metadata import current_metadata

ADDED = ("INSERT", "UPDATE_AFTER")


def changes(growler, table, since, until, **options):
    text = growler.run("changes", table, since=since, until=until, select="id,word,n", **options)
    return [tuple(row) for row in csv.reader(io.StringIO(text))][1:]


def as_text(rows):
    return Counter(tuple("" if it is None else str(it) for it in row) for row in rows)


def change_at_random(rng, table, spark, growler, has_equality_deletes):
    low, n = rng.randrange(24), rng.randrange(3)
    some = f"id BETWEEN {low} AND {low + rng.randrange(9)}"
    rows = rows_of(sorted(rng.sample(range(30), 4)), n=n)
    match rng.randrange(9 if has_equality_deletes else 7):
        case 0:
            spark.append(table, rows, SCHEMA)
        case 1:
            spark.run(table, f"DELETE FROM $t WHERE {some} AND id % 2 = 0")
        case 2:
            spark.run(table, f"UPDATE $t SET n = {n} WHERE {some}")
        case 3:
            merge = (
                f"MERGE INTO $t t USING (SELECT * FROM range({low}, {low + 6})) s ON t.id = s.id"
            )
            clauses = "WHEN MATCHED AND n = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET n = n + 1"
            spark.run(table, f"{merge} {clauses} WHEN NOT MATCHED THEN INSERT (id) VALUES (id)")
        case 4:
            spark.run(
                table, "CALL system.rewrite_data_files('$t', options => map('rewrite-all', 'true'))"
            )
        case 5:
            growler.run("update", table, where=some, set="n = coalesce(n, 0) + 1")
        case 6:
            growler.run("upsert", table, growler.input_file(rows, SCHEMA), on="id")
        case _:
            spark.java.delete_equal(table, rng.choice([["id"], ["n"], ["id", "n"]]), rows[:2])


def history(kind, growler, spark, new_table, has_equality_deletes):
    """A table, and each of its snapshots with the rows that Spark reads in it."""
    t, rng = Modelled(growler, new_table, kind), random.Random(kind)
    t.create("day(ts)", writer=spark, properties={"write.delete.granularity": "partition"})
    spark.append(t.path, rows_of(range(24)), SCHEMA)
    states = {}
    for _ in range(13):
        rows = spark.rows(t.path, "SELECT id, word, n FROM $t")
        states[current_metadata(t.path)["current-snapshot-id"]] = as_text(
            it.values() for it in rows
        )
        change_at_random(rng, t.path, spark, growler, has_equality_deletes)
    return t.path, states


@pytest.mark.parametrize("kind", KINDS[1:])
def test_changes_lead_from_any_snapshot_to_any_later_one(kind, growler, spark, new_table):
    table, states = history(kind, growler, spark, new_table, has_equality_deletes=True)
    assert any(
        "added-equality-deletes" in it["summary"] for it in current_metadata(table)["snapshots"]
    )
    for since, until in combinations(states, 2):
        rows = Counter(states[since])
        for change in changes(growler, table, since, until):
            rows[change[:3]] += 1 if change[3] in ADDED else -1
            assert rows[change[:3]] >= 0, change
        assert +rows == states[until]


def test_changes_equal_sparks_changelog_view(growler, spark, new_table):
    table, states = history("v2-cow", growler, spark, new_table, has_equality_deletes=False)
    since, *_, until = states
    ends = f"options => map('start-snapshot-id', '{since}', 'end-snapshot-id', '{until}')"

    def of_spark(argument="", where="true"):
        spark.run(table, f"CALL system.create_changelog_view('$t', 'log', {ends}{argument})")
        columns = "id, word, n, _change_type, _change_ordinal, _commit_snapshot_id"
        return as_text(
            it.values() for it in spark.rows(table, f"SELECT {columns} FROM log WHERE {where}")
        )

    assert Counter(changes(growler, table, since, until)) == of_spark()
    # Spark gives a row that was carried over the last commit that carried it.
    net = Counter(it[:4] for it in of_spark(", net_changes => true").elements())
    assert Counter(it[:4] for it in changes(growler, table, since, until, net=True)) == net


def test_updates_equal_sparks_changelog_view(growler, spark, table):
    spark.create(table, SCHEMA, "day(ts)")
    spark.append(table, rows_of(range(24)), SCHEMA)
    since = current_metadata(table)["current-snapshot-id"]
    spark.run(table, "UPDATE $t SET n = 1 WHERE id % 5 = 0; DELETE FROM $t WHERE id = 5")
    growler.run("upsert", table, growler.input_file(rows_of([0, 1, 30]), SCHEMA), on="id")
    options = f"map('start-snapshot-id', '{since}')"
    call = f"'$t', 'log', options => {options}, identifier_columns => array('id')"
    spark.run(table, f"CALL system.create_changelog_view({call})")
    columns = "id, word, n, _change_type, _change_ordinal, _commit_snapshot_id"
    expected = as_text(it.values() for it in spark.rows(table, f"SELECT {columns} FROM log"))
    assert (Counter(changes(growler, table, since, None, on="id")), expected.total()) == (
        expected,
        14,
    )

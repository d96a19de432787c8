"""Every metadata table has Spark's columns and rows."""

import difflib
import json
from datetime import date, datetime
from decimal import Decimal

import pytest

TABLES = ["snapshots", "history", "metadata_log_entries", "refs", "position_deletes", "partitions"]
TABLES += [
    prefix + name
    for prefix in ("", "all_")
    for name in ("manifests", "entries", "files", "data_files", "delete_files")
]

HISTORY = """
    CREATE TABLE $t (id bigint, name string, day date, price decimal(9, 2), ratio double,
        place struct<city: string, zip: int>, tags array<string>) USING iceberg {partitioning}
        TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = '{mode}');
    INSERT INTO $t SELECT id, concat('n', id), date_add(date '2026-03-20', int(id)), id / 4,
        if(id = 3, double('nan'), id / 2), struct('York', int(id)), array('a') FROM range(24);
    ALTER TABLE $t CREATE TAG first RETAIN 7 DAYS;
    ALTER TABLE $t CREATE BRANCH side WITH SNAPSHOT RETENTION 2 SNAPSHOTS;
    DELETE FROM $t WHERE id IN (1, 2, 20)"""


def plain(value):
    """Spark's value as Growler's JSON has it. An empty collection is null, and a path is bare."""
    match value:
        case dict():
            return {str(key): plain(it) for key, it in value.items()} or None
        case list():
            return [plain(it) for it in value] or None
        case str():
            return value.removeprefix("file://")
        case bytes() | bytearray():
            return value.hex()
        case datetime():
            return round(value.timestamp() * 1000)
        case date() | Decimal():
            return str(value)
    return value


def comparable(value, like):
    """Growler's JSON with times as milliseconds, where Spark's `like` says that it has one."""
    if like == "timestamp" and value is not None:
        return round(datetime.fromisoformat(value).timestamp() * 1000)
    return plain(value)


@pytest.mark.parametrize(("version", "partitioning"), [(1, ""), (2, "day"), (3, "day"), (3, "")])
def test_the_metadata_tables_equal_sparks(version, partitioning, table, spark, growler):
    clause = "PARTITIONED BY (month(day))" if partitioning else ""
    mode = "copy-on-write" if version == 1 else "merge-on-read"
    spark.run(table, HISTORY.format(version=version, partitioning=clause, mode=mode))
    growler.run("update", table, where="id = 5", set="name = 'five'")
    growler.run("delete", table, where="id IN (7, 21)")
    if partitioning:
        growler.run("alter", table, partition_by="month(day), bucket(2, id)")
    spark.run(table, "INSERT INTO $t SELECT * FROM $t WHERE id > 18")

    for name in TABLES:
        frame = spark.session.sql(f"SELECT * FROM {spark.name(table)}.{name}")
        types = dict(frame.dtypes)
        theirs = [plain(row.asDict(recursive=True)) for row in frame.collect()]
        ours = growler.json("inspect", table, name)[name]
        assert all(list(row) == frame.columns for row in ours), name
        ours = [{key: comparable(it, types[key]) for key, it in row.items()} for row in ours]
        difference = "\n".join(difflib.unified_diff(lines(ours), lines(theirs), n=1))
        assert not difference, f"{name}: {difference}"


def lines(rows):
    return "\n".join(sorted(json.dumps(row, sort_keys=True, indent=1) for row in rows)).split("\n")

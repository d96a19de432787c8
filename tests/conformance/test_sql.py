"""The same `UPDATE`, `MERGE` and `ALTER` statements leave the same rows in Growler and in Spark."""

import os
import subprocess

import pytest

from conftest import lacking
from model.values import assert_same

pytestmark = pytest.mark.sql

VALUES = "(2, 'x', 5), (9, NULL, 0), (11, 'b', 7), (50, 'y', 1), (NULL, 'z', 2)"
SOURCE = f"(SELECT * FROM (VALUES {VALUES}) AS v(id, shop, n))"
MERGE = f"MERGE INTO $t t USING {SOURCE} s ON t.id = s.id"
ROWS = ", ".join(
    f"({i}, '{'abc'[i % 3]}', {i % 7}, {i}.25, TIMESTAMP '2026-03-{1 + i % 4:02} 10:00:00',"
    f" named_struct('city', 'c{i}', 'zip', {i}))"
    for i in range(40)
)
STATEMENTS = [
    f"INSERT INTO $t VALUES {ROWS}, (NULL, NULL, NULL, NULL, NULL, NULL)",
    "UPDATE $t SET n = n + 1 WHERE id < 5",
    "UPDATE $t SET shop = upper(shop), price = price * 1.115 WHERE shop = 'a' AND n > 2",
    "UPDATE $t SET ts = ts + INTERVAL '2' DAY WHERE ts < TIMESTAMP '2026-03-02 00:00:00'",
    "UPDATE $t AS a SET a.n = a.id, id = n + 100 WHERE a.id IN (30, 31)",
    "UPDATE $t SET n = CASE WHEN n = 0 THEN NULL ELSE 12 % n END WHERE id % 2 = 1",
    "UPDATE $t SET home.zip = id * 2 WHERE id > 35 OR id IS NULL",
    "UPDATE $t SET home = named_struct('city', shop, 'zip', 0), price = NULL WHERE n IS NULL",
    "UPDATE $t SET shop = 'top' WHERE price > (SELECT avg(price) + 15 FROM $t)",
    f"UPDATE $t SET n = -1 WHERE id IN (SELECT id FROM {SOURCE} s WHERE n > 0)",
    f"UPDATE $t t SET n = 9 WHERE id < 4"
    f" AND NOT EXISTS (SELECT 1 FROM {SOURCE} s WHERE s.id = t.id)",
    "UPDATE $t SET n = 0 WHERE id < 0",
    "UPDATE $t SET price = coalesce(price, 0) + 1",
    f"{MERGE} WHEN MATCHED THEN UPDATE SET shop = s.shop, n = t.n + s.n",
    f"{MERGE} WHEN NOT MATCHED THEN INSERT (id, shop) VALUES (id, shop)",
    f"{MERGE} WHEN MATCHED AND s.n = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 35 % s.n",
    f"{MERGE} AND t.shop = s.shop"
    " WHEN NOT MATCHED AND s.id > 5 THEN INSERT (id, n) VALUES (-s.id, 1)"
    " WHEN NOT MATCHED THEN INSERT (shop) VALUES ('rest')",
    f"{MERGE} WHEN NOT MATCHED BY SOURCE AND t.id BETWEEN 20 AND 23 THEN DELETE",
    f"{MERGE} WHEN MATCHED AND t.id = 2 THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)"
    " WHEN NOT MATCHED BY SOURCE AND n = 3 THEN UPDATE SET home.city = 'gone'"
    " WHEN NOT MATCHED BY SOURCE AND n = 4 THEN DELETE",
    "MERGE INTO $t t USING (SELECT id + 1 AS id, shop, n, price, ts, home FROM $t WHERE id > 36) s"
    " ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
    "MERGE INTO $t t USING (SELECT shop, max(id) AS top FROM $t GROUP BY shop) s"
    " ON t.shop = s.shop AND t.id < s.top - 20 WHEN MATCHED THEN UPDATE SET n = s.top",
    "MERGE INTO $t t USING (SELECT id % 3 AS id FROM $t) s ON t.id = s.id WHEN MATCHED THEN DELETE",
    f"MERGE INTO $t t USING (SELECT * FROM {SOURCE} v WHERE n > 99) s ON t.id = s.id"
    " WHEN NOT MATCHED BY SOURCE AND t.id IS NULL THEN DELETE",
    "ALTER TABLE $t ADD COLUMNS (note string, home.street string)",
    "ALTER TABLE $t RENAME COLUMN n TO amount",
    "ALTER TABLE $t ALTER COLUMN amount TYPE bigint",
    "ALTER TABLE $t ADD PARTITION FIELD bucket(2, id)",
    "UPDATE $t SET note = shop || '!', amount = amount * 10000000000 WHERE id % 4 = 0",
]


@pytest.fixture
def sql():
    binary = os.environ.get("GROWLER_SQL_BIN") or lacking("set GROWLER_SQL_BIN to growler-sql")

    def run(table, statement):
        command = [binary, "--warehouse", table.parent, statement.replace("$t", table.name)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == 0, f"{statement}: {result.stderr}"

    return run


@pytest.mark.parametrize(("version", "mode"), [(2, "copy-on-write"), (3, "merge-on-read")])
def test_statements_leave_sparks_rows(version, mode, sql, spark, new_table):
    ours, theirs = new_table(), new_table()
    modes = "".join(f", 'write.{it}.mode' = '{mode}'" for it in ("update", "merge"))
    for table in (ours, theirs):
        spark.run(
            table,
            "CREATE TABLE $t (id bigint, shop string, n int, price decimal(9,2), ts timestamp,"
            " home struct<city string, zip int>) USING iceberg PARTITIONED BY (day(ts))"
            f" TBLPROPERTIES ('format-version' = '{version}'{modes})",
        )
    for statement in STATEMENTS:
        sql(ours, statement)
        spark.run(theirs, statement)
        try:
            assert_same(spark.rows(ours), spark.rows(theirs))
        except AssertionError as error:
            error.add_note(statement)
            raise

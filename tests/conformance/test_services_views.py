"""Views that Spark has stored in a catalog."""

import json
import os
import subprocess

import pytest

from conftest import lacking

RUNNABLE = {
    "totals": "(shop, total) AS SELECT shop, sum(price * 2) FROM $ns.t WHERE n != 1 GROUP BY shop",
    "starred": 'AS SELECT * FROM shared.$ns.t WHERE shop = "a"',
    "first": "AS SELECT `id`, n FROM t ORDER BY n, id LIMIT 2",
    "nested": "AS SELECT count(*) AS shops, max(total) AS most FROM totals",
}
REFUSED = {
    "halves": ("AS SELECT id / 2 AS half FROM t", "dividing"),
    "joined": ("AS SELECT concat(shop, NULL) AS text FROM t", "function concat"),
    "sampled": ("AS SELECT id FROM t TABLESAMPLE (50 PERCENT)", "TABLESAMPLE"),
    "earlier": ("AS SELECT id FROM t TIMESTAMP AS OF '2099-01-01'", "name a version"),
    "foreign": ("AS SELECT * FROM folders.db.elsewhere", "catalog `folders`"),
}


@pytest.fixture(params=["rest", "postgres"])
def views(request, services, spark):
    """A Spark session whose catalog has the views, and Growler's options for that catalog."""
    kind, namespace = request.param, services.namespace
    session = spark.with_catalog(
        "shared", services.spark_catalog(kind) | {"jdbc.schema-version": "V1"}
    )
    script = [
        "CREATE TABLE IF NOT EXISTS folders.db.elsewhere (id int) USING iceberg",
        f"CREATE NAMESPACE shared.{namespace}",
        f"USE shared.{namespace}",
        "CREATE TABLE t (id bigint, shop string, n int, price decimal(9,2)) USING iceberg",
        "INSERT INTO t VALUES (1, 'a', 0, 1.25), (2, 'a', NULL, 2)",
        "INSERT INTO t VALUES (3, 'b', 2, NULL), (4, 'a', 1, 4)",
        *(f"CREATE VIEW {name} {text}" for name, text in RUNNABLE.items()),
        *(f"CREATE VIEW {name} {text}" for name, (text, _) in REFUSED.items()),
    ]
    for statement in script:
        session.sql(statement.replace("$ns", namespace))
    return session, services.configure(services.uri(kind))


@pytest.mark.sql
def test_views_are_listed_shown_and_queried(views, services, growler):
    (session, catalog), namespace = views, services.namespace
    listed = growler.json("list", namespace, catalog=catalog)
    assert listed["tables"] == [services.table]
    assert listed["views"] == sorted(f"{namespace}.{name}" for name in RUNNABLE | REFUSED)
    shown = growler.json("inspect", f"{namespace}.first", catalog=catalog)
    assert shown["queries"] == [{"dialect": "spark", "sql": RUNNABLE["first"].removeprefix("AS ")}]

    def query(name):
        binary = os.environ.get("GROWLER_SQL_BIN") or lacking("set GROWLER_SQL_BIN to growler-sql")
        command = [
            binary,
            "--json",
            "--catalog",
            catalog,
            f"SELECT * FROM {namespace}.{name} ORDER BY 1",
        ]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)

    # Spark matches a view's columns by position, so it is asked before the table gains one.
    sparks = {it: session.sql(f"SELECT * FROM {it} ORDER BY 1").toArrow() for it in RUNNABLE}
    session.sql("ALTER TABLE t ADD COLUMN later int FIRST")
    for name, expected in sparks.items():
        result = query(name)
        assert result.returncode == 0, result.stderr
        rows = [json.loads(line, parse_float=str) for line in result.stdout.splitlines()]
        assert rows == json.loads(json.dumps(expected.to_pylist(), default=str)), name
    for name, (_, cause) in REFUSED.items():
        assert cause in query(name).stderr, name

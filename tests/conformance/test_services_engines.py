"""Tables that DuckDB and Polars write through a REST catalog."""

import json
import os
import subprocess
import sys

import pytest

from model.values import assert_same, from_arrow

ROWS = """SELECT range AS id, 'p' || range % 3 AS part, (range / 4)::DECIMAL(9, 2) AS price,
    TIMESTAMPTZ '2026-03-01' + INTERVAL (range) HOUR AS ts, [range, NULL] AS ids,
    {'city': 'c' || range} AS home FROM range"""

POLARS = """
import json, sys
import polars as pl
from pyiceberg.catalog import load_catalog

settings, name = json.loads(sys.argv[1])
rows = pl.select(id=pl.int_range(20)).with_columns(
    word=pl.format("w{}", "id"), ids=pl.concat_list("id"), day=pl.col("id").cast(pl.Date)
)
catalog = load_catalog("shared", **settings)
catalog.create_namespace(name.partition(".")[0])
table = catalog.create_table(name, rows.to_arrow().schema)
storage = {key: value for key, value in settings.items() if key.startswith("s3.")}
rows.head(5).write_iceberg(table, mode="append")
rows.head(10).write_iceberg(table, mode="overwrite")
rows.tail(10).lazy().sink_iceberg(table, mode="append", storage_options=storage)
# Polars has no delete or update of its own.
table.refresh().delete("id = 12")
changed = rows.filter(id=3).with_columns(word=pl.lit("new"))
table.overwrite(changed.to_arrow(), "id = 3")
"""


@pytest.mark.parametrize(("version", "spec"), [(2, ""), (2, "part"), (3, "part, day(ts)")])
def test_duckdbs_table_with_deletes_and_updates(version, spec, services, growler, duckdb):
    attached = services.attach_to(duckdb)
    name, catalog = f"{attached}.{services.table}", services.configure(services.rest)
    columns = """id BIGINT, part VARCHAR, price DECIMAL(9, 2), ts TIMESTAMPTZ, ids BIGINT[],
        home STRUCT(city VARCHAR)"""
    partitioning = f"PARTITIONED BY ({spec})" if spec else ""
    duckdb.run(f"CREATE SCHEMA {attached}.{services.namespace}")
    duckdb.run(
        f"CREATE TABLE {name} ({columns}) {partitioning} WITH ('format-version' = '{version}')"
    )
    duckdb.run(f"CREATE OR REPLACE TABLE model ({columns})")

    def check():
        expected = from_arrow(duckdb.run("FROM model"))
        assert_same(growler.rows(services.table, catalog=catalog), expected)
        where = "ts >= '2026-03-02' AND price < 12"
        ids = duckdb.run(f"SELECT id FROM model WHERE {where} ORDER BY id")["id"].to_pylist()
        assert growler.ids(services.table, where=where, catalog=catalog) == ids
        return expected

    for statement in [
        f"INSERT INTO $t {ROWS}(60)",
        "DELETE FROM $t WHERE id % 7 = 0",
        "UPDATE $t SET price = price + 1, part = 'p0' WHERE id BETWEEN 20 AND 30",
        f"INSERT INTO $t {ROWS}(100, 105)",
        "DELETE FROM $t WHERE id IN (1, 25, 101)",
    ]:
        for target in (name, "model"):
            duckdb.run(statement.replace("$t", target))
        check()
    growler.run("compact", services.table, catalog=catalog)
    assert_same(from_arrow(duckdb.run(f"FROM {name}")), check())


def test_polars_table_with_an_overwrite_a_delete_and_an_update(services, growler):
    arguments = [{"uri": services.rest} | services.storage(), services.table]
    environment = os.environ | {"PYTHONPATH": os.environ["GROWLER_INPUT_PACKAGES"]}
    subprocess.run(
        [sys.executable, "-c", POLARS, json.dumps(arguments)], env=environment, check=True
    )
    ids, catalog = [n for n in range(20) if n != 12], services.configure(services.rest)
    expected = [{"id": n, "word": "new" if n == 3 else f"w{n}", "ids": [n], "day": n} for n in ids]
    assert_same(growler.rows(services.table, catalog=catalog), expected)
    assert growler.ids(services.table, where="day > '1970-01-18'", catalog=catalog) == [18, 19]
    growler.run("compact", services.table, catalog=catalog)
    assert_same(growler.rows(services.table, catalog=catalog), expected)

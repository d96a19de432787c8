"""Other engines read and write a table that has a plan index, and Growler's plans stay right."""

import json
import os
import subprocess
import sys

import pyarrow as pa
import pytest

from model.types import schema_of

ALWAYS = "growler.index.min-manifest-bytes"

# Polars is among the packages that are kept out of the test process.
POLARS = """
import json, sys, polars, pyiceberg.catalog
settings, name, number = json.loads(sys.argv[1])
table = pyiceberg.catalog.load_catalog("shared", **settings).load_table(name)
polars.DataFrame({"id": [number]}).write_iceberg(table, mode="append")
print(sorted(polars.scan_iceberg(table).collect()["id"]))
"""


def with_spark(services, request, number):
    spark = request.getfixturevalue("spark")
    session = spark.with_catalog("shared", services.spark_catalog("rest"))
    session.sql(f"INSERT INTO shared.{services.table} VALUES ({number})")
    return sorted(
        row.id for row in session.sql(f"SELECT id FROM shared.{services.table}").collect()
    )


def with_pyiceberg(services, _, number):
    table = services.pyiceberg("rest").load_table(services.table)
    table.append(pa.table({"id": [number]}))
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def with_polars(services, _, number):
    arguments = [{"uri": services.rest} | services.storage(), services.table, number]
    environment = os.environ | {"PYTHONPATH": os.environ["GROWLER_INPUT_PACKAGES"]}
    command = [sys.executable, "-c", POLARS, json.dumps(arguments)]
    return json.loads(subprocess.check_output(command, env=environment))


def with_duckdb(services, request, number):
    duckdb = request.getfixturevalue("duckdb")
    name = f"{services.attach_to(duckdb)}.{services.table}"
    script = f"INSERT INTO {name} VALUES ({number}); SELECT id FROM {name} ORDER BY id"
    return duckdb.run(script)["id"].to_pylist()


@pytest.mark.parametrize("append_and_read", [with_spark, with_pyiceberg, with_polars, with_duckdb])
def test_a_peer_appends_to_an_indexed_table(append_and_read, services, growler, ids_file, request):
    name, catalog = services.table, services.configure(services.rest)
    growler.run("create", name, schema="id long", set=f"{ALWAYS}=0", catalog=catalog)
    for number in (1, 2):
        growler.run("append", name, ids_file(number), catalog=catalog)
    growler.run("index", name, catalog=catalog)

    assert append_and_read(services, request, 3) == [1, 2, 3]
    for indexed in (2, 3):
        for number in (1, 3):
            where = f"id = {number}"
            plan = growler.plan(name, where, catalog=catalog)
            assert plan.metrics["indexed-manifests"] == indexed
            assert plan.files == growler.plan(name, where, catalog=catalog, no_index=True).files
            assert growler.ids(name, where=where, catalog=catalog) == [number]
        growler.run("index", name, catalog=catalog)


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_plans_equal_javas_through_sparks_changes_and_maintenance(version, growler, spark, table):
    schema = schema_of(id="long", word="string")
    mode = "copy-on-write" if version == "1" else "merge-on-read"
    spark.create(
        table, schema, "bucket(2, id)", {"format-version": version, "write.delete.mode": mode}
    )
    for start in (0, 10):
        spark.append(table, [{"id": n, "word": f"w{n}"} for n in range(start, start + 10)], schema)
    for statement in [
        "DELETE FROM $t WHERE id = 12",
        "CALL system.rewrite_manifests('$t')",
        "CALL system.remove_orphan_files('$t')",
    ]:
        growler.run("index", table)
        for part in table.glob("metadata/_growler/index/*"):
            os.utime(part, (0, 0))
        spark.run(table, statement)
        assert not growler.plan(table).differences(spark.java.plan(table))
        assert growler.ids(table, where="word > 'w10' AND id > 10") == [11, *range(13, 20)]
    metrics = growler.plan(table).metrics
    assert metrics["indexed-manifests"] == metrics["scanned-data-manifests"] > 0

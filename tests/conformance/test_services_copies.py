"""A table that is copied from a folder to S3 reads the same in every engine."""

import shutil

import pytest
from pyiceberg.table import StaticTable

HISTORY = """
    CREATE TABLE $t (id bigint) USING iceberg PARTITIONED BY (bucket(2, id))
        TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read');
    INSERT INTO $t SELECT id FROM range(12);
    DELETE FROM $t WHERE id IN (1, 2);
    ALTER TABLE $t CREATE TAG old;
    ALTER TABLE $t CREATE BRANCH side;
    DELETE FROM $t.branch_side WHERE id = 3"""


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("kind", ["folder", "rest", "postgres"])
def test_a_copy_outlives_its_original(kind, version, table, services, growler, spark, ids_file):
    spark.run(table, HISTORY.format(version=version))
    catalog = None if kind == "folder" else services.configure(services.uri(kind))
    target = services.table if catalog else f"{services.folder}/copy"
    growler.run("copy", table, target, to_catalog=catalog)
    growler.run("alter", table, add="name string")
    growler.run("append", table, ids_file(20, 21))
    growler.run("delete", table, where="id IN (4, 20)")
    copied = growler.json("copy", table, target, to_catalog=catalog)
    assert copied["snapshots"] == 2

    snapshots = [
        it["snapshot_id"] for it in growler.json("inspect", table, "snapshots")["snapshots"]
    ]
    expected = {it: growler.ids(table, snapshot=it) for it in snapshots}
    refs = growler.json("inspect", table, "refs")
    shutil.rmtree(table)

    assert growler.json("inspect", target, "refs", catalog=catalog) == refs
    theirs = StaticTable.from_metadata(copied["metadata-location"], services.storage())
    session = spark.with_catalog("shared", services.spark_catalog("rest"))
    if kind != "rest":
        session.sql(f"CREATE NAMESPACE IF NOT EXISTS shared.{services.namespace}")
        arguments = f"'{services.table}', '{copied['metadata-location']}'"
        session.sql(f"CALL shared.system.register_table({arguments})")
    for snapshot, ids in expected.items():
        assert growler.ids(target, snapshot=snapshot, catalog=catalog) == ids
        assert sorted(theirs.scan(snapshot_id=snapshot).to_arrow()["id"].to_pylist()) == ids
        rows = session.sql(f"SELECT id FROM shared.{services.table} VERSION AS OF {snapshot}")
        assert sorted(row.id for row in rows.collect()) == ids

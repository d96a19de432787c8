"""After `erase`, other libraries decode every file and find no trace."""

import io

import fastavro
import pyarrow.parquet as pq
import pytest

SECRET = "zz-secret"

HISTORY = f"""
    CREATE TABLE $t (id bigint, name string) USING iceberg {{partitioning}} TBLPROPERTIES (
        'format-version' = '{{version}}', 'write.delete.mode' = '{{mode}}',
        'write.summary.partition-limit' = '100');
    INSERT INTO $t SELECT id, if(id % 5 = 0, '{SECRET}', 'other') FROM range(10);
    ALTER TABLE $t CREATE TAG old;
    ALTER TABLE $t CREATE BRANCH side;
    INSERT INTO $t.branch_side VALUES (20, '{SECRET}'), (21, 'other');
    DELETE FROM $t WHERE id IN (5, 6)"""


def holders(table):
    def text(path):
        raw = path.read_bytes()
        if raw.startswith(b"PAR1"):
            file = pq.ParquetFile(path)
            return repr((file.read().to_pylist(), file.metadata.to_dict()))
        return repr(list(fastavro.reader(io.BytesIO(raw))) if raw.startswith(b"Obj") else raw)

    paths = table.rglob("*")
    return [it for it in paths if SECRET in str(it) or (it.is_file() and SECRET in text(it))]


@pytest.mark.parametrize("partitioning", ["", "PARTITIONED BY (name)"])
@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
@pytest.mark.parametrize("version", [2, 3])
def test_no_file_has_a_trace(version, mode, partitioning, table, spark, growler, pyiceberg):
    spark.run(table, HISTORY.format(version=version, mode=mode, partitioning=partitioning))
    growler.run("delete", table, where="id IN (0, 1)", branch="side")
    growler.run("index", table)
    assert {path.suffix for path in holders(table)} >= {".parquet", ".avro"}

    growler.run("erase", table, where=f"name = '{SECRET}'", yes=True)
    assert holders(table) == []
    others = {1, 2, 3, 4, 6, 7, 8, 9}
    for ref, ids in {"main": others - {6}, "old": others, "side": others - {1} | {21}}.items():
        rows = spark.rows(table, f"SELECT id FROM $t VERSION AS OF '{ref}'")
        assert sorted(row["id"] for row in rows) == growler.ids(table, ref=ref) == sorted(ids)
    assert {row["id"] for row in pyiceberg.rows(table)} == others - {6}

    spark.run(table, "INSERT INTO $t VALUES (30, 'other'); DELETE FROM $t WHERE id = 2")
    spark.java.load(table).expireSnapshots().expireOlderThan(1 << 62).commit()
    assert growler.ids(table) == sorted(others - {2, 6} | {30})
    assert growler.ids(table, ref="old") == sorted(others)

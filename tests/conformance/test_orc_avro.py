"""Tables whose files are ORC or Avro, and such files as input."""

from dataclasses import replace
from datetime import date, datetime

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc

from model.edge_values import EDGE_VALUES, edge_rows
from model.values import assert_same, from_arrow
from samples import Sample

EVERY_TYPE = Sample(*edge_rows(EDGE_VALUES, nested=True))
SPARKS_TYPES = Sample(
    *edge_rows([it for it in EDGE_VALUES if it != "time" and "_ns" not in it], nested=True)
)
each_format = pytest.mark.parametrize("kind", ["orc", "avro"])


def formats(growler, table):
    return {file["file_format"] for file in growler.json("inspect", table, "files")["files"]}


@each_format
@pytest.mark.parametrize(
    ("peer", "sample"), [("java", EVERY_TYPE), ("spark", SPARKS_TYPES)], ids=["java", "spark"]
)
def test_every_type_reads_as_in_java_before_and_after_compaction(
    kind, peer, sample, growler, java, table, request
):
    properties = {"format-version": "3", "write.format.default": kind}
    replace(sample, properties=properties).write(request.getfixturevalue(peer), table)
    expected = java.rows(table)
    assert formats(growler, table) == {kind.upper()}
    assert_same(growler.rows(table), expected)
    growler.run("compact", table)
    assert formats(growler, table) == {"PARQUET"}
    assert_same(growler.rows(table), expected)
    assert_same(java.rows(table), expected)


@each_format
@pytest.mark.parametrize("version", [2, 3])
def test_deletes_and_evolution_in_mixed_formats(kind, version, growler, spark, table, tmp_path):
    modes = "".join(f", 'write.{it}.mode' = 'merge-on-read'" for it in ("delete", "update"))
    spark.run(
        table,
        f"""
        CREATE TABLE $t (id int, part string, `a b` float,
                home struct<city string, zip int>, old string) USING iceberg PARTITIONED BY (part)
            TBLPROPERTIES ('format-version' = '{version}'{modes}, 'write.format.default' = '{kind}',
                'write.orc.stripe-size-bytes' = '1', 'read.split.target-size' = '4096');
        INSERT INTO $t SELECT id, 'p' || id % 2, id,
            named_struct('city', 'c' || id, 'zip', id), 'x' FROM range(24000);
        DELETE FROM $t WHERE id % 7 = 0;
        ALTER TABLE $t ALTER COLUMN id TYPE bigint;
        ALTER TABLE $t ALTER COLUMN `a b` TYPE double;
        ALTER TABLE $t RENAME COLUMN home.city TO town;
        ALTER TABLE $t DROP COLUMN old;
        ALTER TABLE $t ADD COLUMNS (old int, home.floor int);
        UPDATE $t SET old = 1 WHERE id < 5;
        ALTER TABLE $t SET TBLPROPERTIES ('write.format.default' = 'parquet');
        INSERT INTO $t (id, part) VALUES (-1, 'p0');
        ALTER TABLE $t SET TBLPROPERTIES ('write.format.default' = '{kind}')
        """,
    )
    spark.java.delete_equal(table, ["id"], [{"id": 9, "part": "p1"}])

    def check():
        ours, theirs = growler.scan(table).sort_by("id"), spark.query(table).sort_by("id")
        assert ours.to_pylist() == theirs.to_pylist()

    check()
    growler.run("copy", table, tmp_path / "copy")
    assert growler.ids(tmp_path / "copy") == growler.ids(table)
    assert growler.ids(table, where="home.town = 'c23001' OR id = 9 OR id = 14") == [23001]
    snapshot = growler.json("inspect", table)["snapshot-id"]
    growler.run("delete", table, where="id = 23001")
    assert (
        growler.run("changes", table, since=snapshot, select="id").split()[1].startswith("23001,")
    )
    check()
    growler.run("compact", table)
    assert formats(growler, table) == {"PARQUET"}
    check()


ROWS = pa.table(
    {
        "id": [1, 2, 3],
        "small": pa.array([-128, None, 5], pa.int8()),
        "word": ["a", None, ""],
        "day": [date(1900, 1, 1), date(2026, 3, 14), None],
        "at": [datetime(1969, 7, 20, 20, 17, 40), datetime(2026, 3, 14, 9, 30, 0, 500), None],
        "tags": [["x"], [], None],
    }
)


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd"])
def test_orc_is_appended(codec, growler, table, tmp_path):
    orc.write_table(
        ROWS,
        tmp_path / "rows",
        compression=codec,
        file_version="0.11" if codec == "zlib" else "0.12",
    )
    growler.run("append", table, tmp_path / "rows", create=True)
    assert_same(growler.rows(table), from_arrow(ROWS))


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_avro_is_appended_unless_it_is_cut_short(codec, growler, table, tmp_path):
    fields = {
        "id": "long",
        "suit": {"type": "enum", "name": "suit", "symbols": ["hearts", "clubs"]},
        "day": ["null", {"type": "int", "logicalType": "date"}],
        "counts": {"type": "map", "values": "int"},
    }
    schema = {
        "type": "record",
        "name": "row",
        "fields": [{"name": k, "type": v} for k, v in fields.items()],
    }
    rows = [{"id": n, "suit": "clubs", "day": n or None, "counts": {"a": n}} for n in range(3000)]
    with (path := tmp_path / "rows.avro").open("wb") as file:
        fastavro.writer(file, schema, rows, codec)
    growler.run("append", table, path, create=True)
    path.write_bytes(path.read_bytes()[:-30])
    assert "cannot be read as Avro" in growler.refusal("append", table, path)
    assert_same(growler.rows(table), (row | {"counts": [("a", row["id"])]} for row in rows))


def test_a_folder_of_orc_is_adopted(growler, spark, java, table, tmp_path):
    query = """SELECT id, 'w' || id AS word, CAST(id / 4 AS decimal(9,2)) AS price,
        array(id) AS ids, named_struct('day', DATE '2026-03-01' + int(id)) AS inner, id % 2 AS part
        FROM range(10)"""
    spark.session.sql(query).write.partitionBy("part").orc(str(folder := tmp_path / "lake"))
    growler.run("adopt", folder, table)
    expected = from_arrow(spark.session.sql(query).toArrow())
    assert formats(growler, table) == {"ORC"}
    assert_same(growler.rows(table), expected)
    assert_same(spark.rows(table), expected)
    for where in ("id = 9", "inner.day = '2026-03-01'"):
        assert len(growler.plan(table, where).files) == 1

    next(folder.glob("part=0/*.orc")).write_bytes(next(folder.glob("part=1/*.orc")).read_bytes())
    assert "adopt" in growler.refusal("scan", table)


def test_orc_that_would_be_misread_is_refused(growler, spark, table, tmp_path):
    spark.session.sql("SELECT DATE '1500-01-01' AS day").write.orc(str(tmp_path / "julian"))
    for command in (
        ("append", table, tmp_path / "julian", "--create"),
        ("adopt", tmp_path / "julian", table),
    ):
        assert "calendar" in growler.refusal(*command)
    orc.write_table(pa.table({"at": pa.array([-1_500], pa.timestamp("ms"))}), tmp_path / "old.orc")
    assert "before 1970" in growler.refusal("append", table, tmp_path / "old.orc", create=True)
    orc.write_table(pa.table({"at": pa.array([1001], pa.timestamp("ns"))}), tmp_path / "nanos.orc")
    assert "--truncate-nanos" in growler.refusal(
        "append", table, tmp_path / "nanos.orc", create=True
    )
    growler.run("append", table, tmp_path / "nanos.orc", create=True, truncate_nanos=True)
    assert growler.rows(table) == [{"at": 1}]
    exact = {"create": True, "format_version": 3, "types": "at timestamp_ns"}
    growler.run("append", tmp_path / "exact", tmp_path / "nanos.orc", **exact)
    assert growler.rows(tmp_path / "exact") == [{"at": 1001}]

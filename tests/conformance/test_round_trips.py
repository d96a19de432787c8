"""Whole tables in both directions: types, format versions, odd specs, codecs and metadata."""

import re
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pytest

from model.edge_values import EDGE_VALUES, edge_rows
from model.types import schema_of
from model.values import assert_same
from peers.metadata import current_metadata, entry_point, manifest_codecs
from samples import Sample

COMMON_TYPES = [kind for kind in EDGE_VALUES if kind != "time" and not kind.endswith("_ns")]
COMMON = Sample(*edge_rows(COMMON_TYPES, nested=True))
EVERY_TYPE = Sample(*edge_rows(EDGE_VALUES, nested=True), properties={"format-version": "3"})
SMALL = Sample(
    schema_of(id="int", part="string"),
    [{"id": i, "part": part} for i, part in enumerate(["a", "b", "a", None])],
    "part",
)
SAMPLES = {
    **{f"v{n}": replace(COMMON, properties={"format-version": str(n)}) for n in (1, 2, 3)},
    "v1_partitioned": replace(SMALL, spec="part, void(id)", properties={"format-version": "1"}),
    "v1_void_only": replace(SMALL, spec="void(part)", properties={"format-version": "1"}),
    "struct_sources": replace(COMMON, spec="struct_col.n, truncate(1, struct_col.point.label)"),
    # Avro lets a schema define each fixed type only once.
    "two_fixed_partitions": Sample(
        schema_of(id="int", a="decimal(9,2)", b="decimal(9,2)"),
        [{"id": 0, "a": Decimal("1.25"), "b": Decimal("-0.01")}],
        "a, b",
    ),
    "name_that_avro_forbids": Sample(
        schema_of(id="int", **{"1x": "int"}), [{"id": 0, "1x": 7}, {"id": 1, "1x": None}], "1x"
    ),
}
each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
# The value of the table property, and the name in the Avro header.
CODECS = {"uncompressed": "null", "gzip": "deflate", "snappy": "snappy", "zstd": "zstandard"}
WITH_CODEC = {
    codec: replace(
        SMALL,
        properties={f"write.{part}.compression-codec": codec for part in ("manifest", "parquet")},
    )
    for codec in CODECS
}


@each_sample
def test_peer_reads_table(reader, sample, check_growlers):
    check_growlers(sample, lambda table: assert_same(reader.rows(table), sample.rows))


@each_sample
def test_java_sees_table_partitions(sample, java, check_growlers):
    check_growlers(sample, lambda table: sample.assert_java_sees_partitions(java, table))


@each_sample
def test_peer_writes_table(writer, sample, tables, growler, java, peer_step):
    with peer_step():
        table = tables.of(sample, writer)
        assert_same(java.rows(table), sample.rows)
    table = entry_point(table)
    assert_same(growler.rows(table), sample.rows)
    sample.assert_growler_sees_partitions(growler, table)


def test_growler_reads_what_duckdb_writes(duckdb, growler, java, table, peer_step):
    # DuckDB has no fixed type, and would write it as binary.
    schema, rows = edge_rows([k for k in [*COMMON_TYPES, "time"] if k != "fixed[4]"], nested=True)
    with peer_step():
        metadata = duckdb.write(table, growler.input_file(rows, schema))
        assert_same(java.rows(metadata), rows)
    assert_same(growler.rows(metadata), rows)


def test_scan_gives_each_type_its_arrow_type(tables, growler, java):
    assert growler.scan(tables.of(EVERY_TYPE, java)).schema.types == EVERY_TYPE.schema.types


@pytest.mark.parametrize("mode", ["truncate(16)", "truncate(2)", "full", "counts", "none"])
def test_column_statistics_equal_javas(mode, tables, growler, java):
    properties = EVERY_TYPE.properties | {"write.metadata.metrics.default": mode}
    sample = replace(EVERY_TYPE, properties=properties)
    [ours], [theirs] = (java.statistics(tables.of(sample, peer)) for peer in (growler, java))
    assert_same(ours.items(), theirs.items())


def test_schema_and_spec_text_make_the_table_that_java_makes(growler, java, new_table):
    ours, theirs = new_table(), new_table()
    spec = "day(ts), bucket(16, id), truncate(4, s.b), void(f), u"
    columns = (
        "id long not null, ts timestamptz, d decimal(9,2), f fixed[4], u uuid,"
        " s struct<a: int, b: string>, l list<int>, m map<string, int>"
    )
    schema = schema_of(
        ts="timestamptz",
        d="decimal(9,2)",
        f="fixed[4]",
        u="uuid",
        s=pa.struct(schema_of(a="int", b="string")),
        l=pa.list_(pa.int32()),
        m=pa.map_(pa.string(), pa.int32()),
    ).insert(0, pa.field("id", pa.int64(), nullable=False))
    growler.run("create", ours, schema=columns, partition_by=spec)
    java.create(theirs, schema, spec)
    for part in ("schema", "spec"):
        made, expected = (getattr(java.load(table), part)() for table in (ours, theirs))
        assert made.toString() == expected.toString()


def test_sort_order_is_the_one_spark_writes_and_follows(growler, spark, new_table):
    ours, theirs = new_table(), new_table()
    order = "part desc nulls last, id"
    growler.run("create", ours, schema="id int, part string", sort_by=order)
    spark.create(theirs, SMALL.schema)
    spark.run(theirs, f"ALTER TABLE $t WRITE ORDERED BY {order}")
    assert spark.java.load(ours).sortOrder().equals(spark.java.load(theirs).sortOrder())
    growler.append(ours, SMALL.rows, SMALL.schema)
    assert [row["id"] for row in spark.rows(ours)] == [1, 0, 2, 3]


def test_snapshot_summaries_equal_javas(growler, java, new_table):
    def summaries(writer):
        table = SMALL.write(writer, new_table())
        writer.append(table, SMALL.rows[:1], SMALL.schema)
        return [snapshot["summary"] for snapshot in current_metadata(table)["snapshots"]]

    for ours, theirs in zip(summaries(growler), summaries(java), strict=True):
        # Sizes and the writer's name are its own.
        keys = [key for key in theirs if not re.search("-size$|^(app|engine|iceberg)-", key)]
        assert {key: ours.get(key) for key in keys} == {key: theirs[key] for key in keys}


@pytest.mark.parametrize("codec", CODECS)
def test_growler_reads_codec(codec, tables, growler, java):
    table = tables.of(WITH_CODEC[codec], java)
    assert manifest_codecs(table) == {CODECS[codec]}
    assert_same(growler.rows(table), SMALL.rows)


@pytest.mark.parametrize("codec", CODECS)
def test_peer_reads_codec(reader, codec, tables, growler, check_growlers):
    assert manifest_codecs(tables.of(WITH_CODEC[codec], growler)) == {CODECS[codec]}
    check_growlers(WITH_CODEC[codec], lambda table: assert_same(reader.rows(table), SMALL.rows))


def test_peer_reads_table_without_snapshot(reader, growler, table):
    growler.create(table, SMALL.schema, SMALL.spec)
    assert reader.rows(table) == []

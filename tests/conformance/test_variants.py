"""Variant and geospatial columns, in both directions."""

import json
import struct

import pytest

from model.values import assert_same

EVENTS = [
    {"kind": "click", "user": {"id": 7, "name": "Ægir"}, "price": 19.99, "tags": ["a", None, 2]},
    {"kind": "view", "user": {"id": "7"}, "price": 3.25},
    {"kind": None, "user": 5, "long": "x" * 300, "it's": {"": -(2**63)}},
    {"user": {}},
    [1, [2, {"kind": True}]],
    "text",
    -1.5,
    None,
]
SHREDDED = "kind string, user.id long, price decimal(9,2), absent boolean"
V3 = "USING iceberg TBLPROPERTIES ('format-version' = '3'"


def lines(growler, table, **options):
    rows = map(json.loads, growler.run("scan", table, json=True, **options).splitlines())
    return sorted(rows, key=lambda row: row["id"])


def sparks(spark, table, where="true"):
    rows = spark.rows(table, f"SELECT to_json(v) AS v FROM $t WHERE {where} ORDER BY id")
    return [row["v"] and json.loads(row["v"]) for row in rows]


def write(growler, table, tmp_path, paths):
    options = {"set": f"growler.shred.column.v={paths}"} if paths else {}
    growler.run("create", table, schema="id long, v variant", format_version=3, **options)
    for ids in (range(1), range(1, 4), range(4, len(EVENTS))):
        path = tmp_path / "events.jsonl"
        path.write_text("".join(json.dumps({"id": n, "v": EVENTS[n]}) + "\n" for n in ids))
        growler.run("append", table, path)


@pytest.mark.parametrize("paths", [None, SHREDDED], ids=["plain", "shredded"])
def test_peers_read_growlers_variants(paths, growler, spark, java, duckdb, table, tmp_path):
    write(growler, table, tmp_path, paths)
    assert sparks(spark, table) == EVENTS
    assert [row["v"] for row in sorted(java.rows(table), key=lambda row: row["id"])] == EVENTS
    assert sparks(spark, table, "try_variant_get(v, '$.kind', 'string') = 'view'") == [EVENTS[1]]
    assert spark.rows(table, "SELECT sum(id) AS ids FROM $t") == [{"ids": sum(range(len(EVENTS)))}]
    ducks = duckdb.run(f"SELECT v::JSON AS v FROM iceberg_scan('{table}') ORDER BY id")
    assert [text and json.loads(text) for text in ducks["v"].to_pylist()] == EVENTS

    spark.run(
        table, "UPDATE $t SET id = id + 100 WHERE id > 3; CALL system.rewrite_manifests('$t')"
    )
    assert [row["v"] for row in lines(growler, table)] == EVENTS


def test_java_prunes_by_growlers_bounds(growler, spark, java, table, tmp_path):
    write(growler, table, tmp_path, SHREDDED)
    expressions = java.iceberg.expressions.Expressions
    # The last file has an array in place of an object, and so no bounds.
    for kind, files in [("click", 2), ("view", 2), ("other", 1)]:
        test = expressions.equal(expressions.extract("v", "$.kind", "string"), kind)
        evaluator = java.iceberg.expressions.InclusiveMetricsEvaluator(
            java.load(table).schema(), test
        )
        tasks = java.load(table).newScan().includeColumnStats().planFiles().iterator()
        kept = []
        while tasks.hasNext():
            file = tasks.next().file()
            # Java reads any manifest's bounds into big-endian buffers, which its evaluator refuses.
            for bounds in (file.lowerBounds(), file.upperBounds()):
                bounds[2].order(spark.session._jvm.java.nio.ByteOrder.LITTLE_ENDIAN)
            kept.append(evaluator.eval(file))
        assert sum(kept) == len(growler.plan(table, f"v.kind = '{kind}'").files) == files


@pytest.mark.parametrize(
    "setting",
    [
        "'write.parquet.shred-variants' = 'false'",
        "'write.parquet.shred-variants' = 'true'",
        "'write.format.default' = 'avro'",
    ],
    ids=["plain", "shredded", "avro"],
)
def test_growler_reads_and_rewrites_sparks_variants(setting, growler, spark, table):
    spark.run(table, f"CREATE TABLE $t (id bigint, v variant) {V3}, {setting})")
    for ids in (range(1), range(1, len(EVENTS))):
        rows = [(n, EVENTS[n] and json.dumps(EVENTS[n])) for n in ids]
        values = ", ".join(f"({n}, :text{n})" for n in ids)
        insert = (
            f"INSERT INTO {spark.name(table)} SELECT col1, parse_json(col2) FROM VALUES {values}"
        )
        spark.session.sql(insert, args={f"text{n}": text for n, text in rows})
    assert [row["v"] for row in lines(growler, table)] == EVENTS
    for where, ids in [("v.user.id = 7", [0]), ("v.user.id = '7'", [1]), ("v.price < 19.99", [1])]:
        assert growler.ids(table, where=where) == ids
    if setting.endswith("'true'"):
        assert len(growler.plan(table, "v.kind = 'view'").files) == 1
    growler.run("compact", table)
    assert len(growler.plan(table).files) == 1
    assert sparks(spark, table) == EVENTS


def test_typed_values_keep_their_types_through_a_rewrite(growler, spark, table):
    values = (
        "'d', DATE '2026-03-14', 't', TIMESTAMP '2026-03-14 09:30:00.5', 'b', X'00ff', 'f', 1.5F"
    )
    spark.run(
        table,
        f"CREATE TABLE $t (id bigint, v variant) {V3});"
        f"INSERT INTO $t SELECT 1, to_variant_object(named_struct({values}))",
    )
    described = "SELECT schema_of_variant(v) AS types, to_json(v) AS json FROM $t"
    before = spark.rows(table, described)
    growler.run(
        "alter", table, set="growler.shred.column.v=d date, t timestamptz, b binary, f float"
    )
    growler.run("update", table, where="v.t > TIMESTAMP '2026-03-14 09:30:00'", set="id = 2")
    assert spark.rows(table, described) == before
    assert growler.ids(table, where="v.d = DATE '2026-03-14' AND v.b = X'00ff' AND v.f = 1.5") == [
        2
    ]
    assert not growler.plan(table, "v.d < DATE '2026-03-14'").files


def test_growler_and_java_take_turns_with_variants_and_shapes(growler, java, table, tmp_path):
    def point(x, y):
        return struct.pack("<BIdd", 1, 1, x, y)

    schema = "id long, v variant, flat geometry(EPSG:3857), round geography"
    growler.run("create", table, schema=schema, format_version=3)
    first = {"id": 1, "v": EVENTS[0], "flat": point(1, 2), "round": point(179, -3)}
    java.append(table, [first])
    second = {"id": 2, "v": EVENTS[1], "flat": "POINT(30 40)", "round": "POINT(-179 3)"}
    (path := tmp_path / "row.jsonl").write_text(json.dumps(second))
    growler.run("append", table, path)
    assert lines(growler, table) == [
        first | {"flat": "POINT(1 2)", "round": "POINT(179 -3)"},
        second,
    ]
    assert growler.ids(table, where="intersects_box(flat, 0, 0, 5, 5)") == [1]
    assert growler.ids(table, where="intersects_box(round, 170, -9, -170, 9)") == [1, 2]

    growler.run("compact", table)
    rows = [first, second | {"flat": point(30, 40), "round": point(-179, 3)}]
    assert_same(
        *(
            [row | {"v": json.dumps(row["v"], sort_keys=True)} for row in side]
            for side in (java.rows(table), rows)
        )
    )

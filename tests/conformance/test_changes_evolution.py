"""Growler changes columns, partitioning, order and format version, and the peers read on."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from model.filters import Predicate
from model.types import schema_of
from model.values import assert_same
from modelled import HOUR, KINDS, ROW_ID, SCHEMA, Modelled, rows_of
from peers.metadata import current_metadata
from peers.plan import local_path

EACH_VERSION = ["v1-cow", "v2-mor", "v3-cow"]


def pick(row, names, **values):
    """The named columns in that order, from `values` or else from the row."""
    return {name: (row | values)[name] for name in names.split()}


def flat_columns(t):
    required = schema_of(id="long", n="int", x="float", price="decimal(9,2)", word="string")
    t.create("bucket(2, n)", required.set(1, pa.field("n", pa.int32(), nullable=False)))
    price = Decimal("-1.25")
    t.append([{"id": i, "n": i - 3, "x": i / 4, "price": price, "word": "a"} for i in range(8)])
    t.alter("--add=note string", then=lambda r: r | {"note": None})
    t.alter("--rename=word=name", then=lambda r: pick(r, "id n x price name note", name="a"))
    t.alter("--widen=n=long", "--widen=x=double", "--widen=price=decimal(20,2)", "--optional=n")
    t.alter("--first=note", "--after=id=x", then=lambda r: pick(r, "note n x id price name"))
    t.alter("--drop=name", then=lambda r: pick(r, "note n x id price"))
    # The old values must not come back with the name.
    t.alter("--add=name string", then=lambda r: r | {"name": None})

    t.schema = schema_of(
        note="string", n="long", x="double", id="long", price="decimal(20,2)", name="string"
    )
    wide = {"note": "new", "n": 2**40, "x": 0.1, "id": 1, "price": price * 10**15, "name": "b"}
    t.upsert([wide, wide | {"id": 20, "n": None}])
    t.delete("n = -1 OR x = 1.5", lambda r: r["n"] == -1 or r["x"] == 1.5)


def nested_schema(point):
    return schema_of(id="long", s=point, items=pa.list_(point), by=pa.map_(pa.string(), point))


def nested_row(key, point):
    return {"id": key, "s": point, "items": [point, None], "by": [("k", point)]}


def each_point(change):
    """Changes a row's struct at all three places."""
    return lambda row: nested_row(row["id"], row["s"] and change(row["s"]))


def nested_columns(t):
    def everywhere(option):
        return [option.replace("$", path) for path in ("s", "items.element", "by.value")]

    t.create("", nested_schema(pa.struct({"a": pa.int32(), "c": pa.string()})))
    t.append([nested_row(i, {"a": i, "c": "é"} if i else None) for i in range(5)])
    t.alter(
        *everywhere("--add=$.b double"),
        *everywhere("--after=$.b=$.a"),
        then=each_point(lambda p: pick(p, "a b c", b=None)),
    )
    t.alter(
        *everywhere("--rename=$.c=d"),
        *everywhere("--widen=$.a=long"),
        *everywhere("--first=$.d"),
        then=each_point(lambda p: pick(p, "d a b", d=p["c"])),
    )
    t.schema = nested_schema(pa.struct({"d": pa.string(), "a": pa.int64(), "b": pa.float64()}))
    t.append([nested_row(i, {"d": "new", "a": 2**40, "b": 0.5}) for i in (5, 6)])
    t.alter(*everywhere("--drop=$.d"), then=each_point(lambda p: pick(p, "a b")))
    t.delete("s.a = 2 OR id = 5", lambda r: r["id"] in (2, 5))
    t.alter(
        "--add=tags list<string>",
        "--add=counts map<string, int>",
        "--add=place struct<x double, y double>",
        then=lambda r: r | {"tags": None, "counts": None, "place": None},
    )


def columns_of_the_input(t):
    t.create("", schema_of(id="long", s=pa.struct({"a": pa.int32()})))
    t.append([{"id": 0, "s": {"a": 1}}, {"id": 1, "s": {"a": 2}}])
    t.schema = schema_of(
        id="long", s=pa.struct({"a": pa.int32(), "b": pa.string()}), tags=pa.list_(pa.int64())
    )
    new = [{"id": 2, "s": {"a": 3, "b": "é"}, "tags": [1, None]}]
    assert "`tags`" in t.growler.refusal("append", t.path, t.growler.input_file(new, t.schema))
    commits = len(current_metadata(t.path)["metadata-log"])
    t.rows = [r | {"s": r["s"] | {"b": None}, "tags": None} for r in t.rows]
    t.append(new, add_columns=True)
    assert len(current_metadata(t.path)["metadata-log"]) == commits + 1

    t.schema = t.schema.append(pa.field("flag", pa.bool_()))
    t.rows = [r | {"flag": None} for r in t.rows]
    t.upsert([new[0] | {"id": 1, "flag": True}], add_columns=True)


@pytest.mark.parametrize("kind", EACH_VERSION)
@pytest.mark.parametrize("story", [flat_columns, nested_columns, columns_of_the_input])
def test_columns_change(check_story, story, kind):
    check_story(story, kind)


def defaults(t):
    def append_without(key, **stored):
        t.growler.append(t.path, rows_of([key]), SCHEMA)
        t.expect("append", [*t.rows, rows_of([key])[0] | initial | stored], added=[key])

    t.create()
    t.append(rows_of(range(4)))
    initial = {"rank": 42, "label": "é", "price": Decimal("1.50"), "day": 1, "ok": True}
    t.alter(
        "--add=rank int not null default 42",
        "--add=label string default 'é'",
        "--add=price decimal(9,2) default 1.5",
        "--add=day date default '1970-01-02'",
        "--add=ok boolean default true",
        then=lambda r: r | initial,
    )
    append_without(4)
    # Old rows keep the first default, also when their file is rewritten.
    t.alter("--default=rank=7", "--no-default=label")
    append_without(5, rank=7, label=None)
    t.delete("rank = 42 AND id = 1", lambda r: r["id"] == 1)
    t.delete("rank = 42", lambda r: r["rank"] == 42)


def nested_default(t):
    t.create("", schema_of(id="long", s=pa.struct({"a": pa.int32()})))
    t.append([{"id": 0, "s": {"a": 1}}, {"id": 1, "s": None}, {"id": 2, "s": {"a": 3}}])
    t.alter("--add=s.b int default 7", then=lambda r: r | {"s": r["s"] and r["s"] | {"b": 7}})
    t.delete("id = 2", lambda r: r["id"] == 2)


@pytest.mark.parametrize("kind", ["v3-cow", "v3-mor"])
@pytest.mark.parametrize("story", [defaults, nested_default])
def test_defaults(check_story, story, kind):
    check_story(story, kind)


def date_to_timestamp(t):
    t.create("", schema_of(id="long", at="date"))
    t.append([{"id": i, "at": i - 1} for i in range(3)])
    t.alter("--widen=at=timestamp", then=lambda r: r | {"at": r["at"] * 24 * HOUR})
    t.delete("at = '1970-01-02'", lambda r: r["at"] == 24 * HOUR)


def test_date_widens_to_timestamp(check_story):
    check_story(date_to_timestamp, "v3-cow")


def specs(t):
    t.create("month(ts)")
    t.append(rows_of(range(24)))
    t.partition_by("day(ts)")
    t.append(rows_of(range(24, 40)))
    t.partition_by("day(ts), bucket(2, id)")
    t.append(rows_of(range(40, 56)))
    t.delete("id IN (1, 9, 25, 41)", lambda r: r["id"] in (1, 9, 25, 41))
    t.partition_by("truncate(1, word)")
    t.upsert(rows_of([2, 26, 42, 60], n=1))


@pytest.mark.parametrize("kind", KINDS)
def test_specs_change(check_story, kind):
    check_story(specs, kind)


@pytest.mark.parametrize("kind", EACH_VERSION)
def test_one_filter_prunes_every_spec(kind, stories, growler, java):
    t = stories.play(specs, kind)
    everything = java.plan(t.path).files
    assert len({file["spec-id"] for file in everything.values()}) >= 3
    for where in (
        Predicate("LT", "ts", "timestamptz", (0,)),
        Predicate("GT_EQ", "ts", "timestamptz", (120 * HOUR,)),
        Predicate("EQ", "id", "long", (44,)),
    ):
        plan = growler.plan(t.path, where)
        assert 0 < len(plan.files) < len(everything)
        assert not plan.differences(java.plan(t.path, where))
        assert_same(java.rows(t.path, where), filter(where.matches, t.rows))


@pytest.mark.parametrize("version", ["1", "2"])
def test_partition_field_ids_are_sparks(version, growler, spark, new_table):
    ours, sparks = new_table(), new_table()
    for table in (ours, sparks):
        spark.create(table, SCHEMA, "word", {"format-version": version})
    for spec in ("", "n", "n, word"):
        growler.run("alter", ours, partition_by=spec)
    spark.run(
        sparks,
        """ALTER TABLE $t DROP PARTITION FIELD word; ALTER TABLE $t ADD PARTITION FIELD n;
        ALTER TABLE $t ADD PARTITION FIELD word""",
    )

    def fields(table):
        return [
            [(f["field-id"], f["source-id"], f["transform"]) for f in spec["fields"]]
            for spec in current_metadata(table)["partition-specs"]
        ]

    assert fields(ours) == fields(sparks)
    growler.append(ours, rows_of(range(4)), SCHEMA)
    assert_same(spark.rows(ours), rows_of(range(4)))


def sort_orders(t):
    def assert_new_file_holds(ids):
        [file] = set(t.path.glob("data/*.parquet")) - seen
        seen.add(file)
        assert pq.read_table(file)["id"].to_pylist() == ids

    seen = set()
    t.create()
    t.append(rows_of([2, 0, 1]))
    assert_new_file_holds([2, 0, 1])
    t.alter("--sort-by=word desc nulls last, id")
    t.append(rows_of([10, 3, 4, 5, 8]))
    assert_new_file_holds([8, 4, 3, 5, 10])
    t.alter("--sort-by=", "--drop=word", then=lambda r: pick(r, "id ts n"))
    t.schema = schema_of(id="long", ts="timestamptz", n="int")
    t.append([pick(row, "id ts n") for row in rows_of([13, 11, 12])])
    assert_new_file_holds([13, 11, 12])


@pytest.mark.parametrize("kind", EACH_VERSION)
def test_sort_orders_change(check_story, kind):
    check_story(sort_orders, kind)


@pytest.mark.parametrize("kind", EACH_VERSION)
def test_spark_writes_in_growlers_sort_order(kind, growler, spark, new_table):
    t = Modelled(growler, new_table, kind)
    t.create()
    t.alter("--sort-by=word desc nulls last, id")
    spark.append(t.path, rows_of([10, 3, 4, 5, 8]), SCHEMA)
    [file] = growler.plan(t.path).files
    assert pq.read_table(local_path(file))["id"].to_pylist() == [8, 4, 3, 5, 10]


def upgrades(t):
    t.create("day(ts)")
    t.append(rows_of(range(24)))
    # v1 has no delete files, whatever the properties say.
    t.delete("id = 0", lambda r: r["id"] == 0)
    t.alter("--format-version=2")
    t.delete("id IN (1, 9)", lambda r: r["id"] in (1, 9))
    t.upsert(rows_of([2, 24], n=1))
    t.alter("--format-version=3")
    assert all(row[ROW_ID] is None for row in t.versions[-1].lineage.values())
    t.delete("id = 3", lambda r: r["id"] == 3)
    assert all(row[ROW_ID] is not None for row in t.versions[-1].lineage.values())
    if t.merges_on_read:
        # The vector holds 1, 2 and 3. The file that deletes 9 stays.
        counts = t.files()
        assert (counts["dvs"], counts["position-delete-files"]) == (1, 1)
        assert counts["position-deletes"] == 4
    t.upsert(rows_of([4, 10, 25], n=2))
    assert t.files()["position-delete-files"] == 0


@pytest.mark.parametrize("kind", ["v1-cow", "v1-mor"])
def test_upgrades(check_story, kind):
    check_story(upgrades, kind)


@pytest.mark.parametrize("kind", ["v1-cow", "v1-mor"])
def test_duckdb_reads_the_last_of_the_upgrades(kind, stories, duckdb, peer_step):
    """Only copy-on-write has by then replaced every v1 manifest."""
    t = stories.play(upgrades, kind)
    with peer_step():
        assert_same(duckdb.rows(t.path), t.rows)


@pytest.mark.parametrize("last", ["upgrade", "append"])
def test_duckdb_reads_what_spark_upgrades(last, spark, duckdb, table, peer_step):
    """The controls for DuckDB's failures on the tables that Growler upgrades."""
    rows = rows_of(range(1, 16))
    spark.create(table, SCHEMA, "day(ts)", {"format-version": "1"})
    spark.append(table, rows_of(range(16)), SCHEMA)
    spark.run(
        table,
        "DELETE FROM $t WHERE id = 0; ALTER TABLE $t SET TBLPROPERTIES ('format-version' = '2')",
    )
    if last == "append":
        spark.append(table, rows_of([16]), SCHEMA)
        rows += rows_of([16])
    with peer_step():
        assert_same(duckdb.rows(table), rows)


def nanoseconds(t, type_name):
    def rows(ids, n):
        return [{"id": i, "at": i - 4, "n": n} for i in ids]

    t.create("hour(at)", schema_of(id="long", at=type_name, n="int"))
    t.append(rows(range(8), 0))
    t.delete("at = '1969-12-31T23:59:59.999999999'", lambda r: r["at"] == -1)
    t.upsert(rows([5, 9], 1), on="at")
    t.overwrite("at > '1970-01-01T00:00:00.000000002'", lambda r: r["at"] > 2, rows([10], 2))
    t.overwrite_partitions(rows([0], 3))


@pytest.mark.parametrize("kind", ["v3-cow", "v3-mor"])
@pytest.mark.parametrize(
    ("peer", "type_name"),
    [
        *((peer, "timestamp_ns") for peer in ("java", "pyiceberg", "duckdb")),
        *((peer, "timestamptz_ns") for peer in ("java", "pyiceberg")),
    ],
)
def test_nanoseconds(peer, type_name, kind, stories, request):
    stories.play(nanoseconds, kind, type_name).assert_read_by(request.getfixturevalue(peer))

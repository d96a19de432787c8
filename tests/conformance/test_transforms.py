"""Every transform on every type that it allows, with edge values, in both directions."""

from decimal import Decimal

import pytest

from model.edge_values import EDGE_VALUES
from model.filters import Predicate
from model.partitions import parse_spec
from model.types import leaves, schema_of
from model.values import assert_same, from_text
from peers.metadata import entry_point
from peers.python import PyIceberg
from samples import Sample

TIMESTAMPS = ["timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"]
DECIMALS = [kind for kind in EDGE_VALUES if kind.startswith("decimal")]
ALLOWED = {
    "v": list(EDGE_VALUES),
    "void(v)": list(EDGE_VALUES),
    "bucket(16, v)": [kind for kind in EDGE_VALUES if kind not in ("boolean", "float", "double")],
    "truncate(10, v)": ["int", "long", *DECIMALS],
    "truncate(2, v)": ["string", "binary"],
    "year(v)": ["date", *TIMESTAMPS],
    "month(v)": ["date", *TIMESTAMPS],
    "day(v)": ["date", *TIMESTAMPS],
    "hour(v)": TIMESTAMPS,
}
# Rounded down to a multiple of 10, these leave their types.
LOWEST = {kind: min(filter(None, EDGE_VALUES[kind])) for kind in ALLOWED["truncate(10, v)"]}


def sample_of(spec, kind, values):
    rows = [{"id": i, "v": value} for i, value in enumerate(values)]
    version = "3" if kind.endswith("_ns") else "2"
    return Sample(schema_of(id="int", v=kind), rows, spec, {"format-version": version})


def edge_samples():
    for spec, kinds in ALLOWED.items():
        for kind in kinds:
            values = EDGE_VALUES[kind]
            if spec == "truncate(10, v)":
                values = [value for value in values if value != LOWEST[kind]]
            yield f"{parse_spec(spec)[0].transform}-{kind}", sample_of(spec, kind, values)


def each(samples):
    return pytest.mark.parametrize("sample", samples.values(), ids=samples)


each_edge_sample = each(dict(edge_samples()))


def assert_finds_each_value(reader, sample, table):
    """A filter goes through the partition value and the bounds, which a full read ignores."""
    column = Predicate("IS_NULL", "v", leaves(sample.schema)["v"])
    for value in (row["v"] for row in sample.rows):
        # Implementations disagree on what NaN and the two zeros equal.
        if isinstance(value, float) and (value != value or value == 0):
            continue
        where = column if value is None else column.but("EQ", value)
        assert_same(reader.rows(table, where), filter(where.matches, sample.rows))


@each_edge_sample
def test_peer_reads(reader, sample, check_growlers):
    check_growlers(sample, lambda table: assert_same(reader.rows(table), sample.rows))


@each_edge_sample
def test_java_sees_partitions(java, sample, check_growlers):
    check_growlers(sample, lambda table: sample.assert_java_sees_partitions(java, table))


@each_edge_sample
def test_pyiceberg_sees_partitions(pyiceberg, sample, check_growlers):
    check_growlers(sample, lambda table: sample.assert_pyiceberg_sees_partitions(pyiceberg, table))


@each_edge_sample
@pytest.mark.parametrize("reader", ["java", "pyiceberg", "duckdb"], indirect=True)
def test_peer_finds(reader, sample, check_growlers):
    check_growlers(sample, lambda table: assert_finds_each_value(reader, sample, table))


@each_edge_sample
def test_peer_writes(writer, sample, tables, growler, java, peer_step):
    with peer_step():
        table = tables.of(sample, writer)
        if isinstance(writer, PyIceberg):
            sample.assert_pyiceberg_sees_partitions(writer, table)
        else:
            sample.assert_java_sees_partitions(java, table)
    table = entry_point(table)
    assert_same(growler.rows(table), sample.rows)
    sample.assert_growler_sees_partitions(growler, table)
    assert_finds_each_value(growler, sample, table)


# Only Java can follow beyond the years 1 to 9999.
FAR_DAYS = [-(2**31), 2**31 - 1]
FAR_MICROS = [-(2**63) + 10**6, 2**63 - 1]
FAR = {
    f"{parse_spec(spec)[0].transform}-{kind}": sample_of(spec, kind, values)
    for spec in ("v", "bucket(16, v)", "year(v)", "month(v)", "day(v)")
    for kind, values in (("date", FAR_DAYS), ("timestamptz", FAR_MICROS))
}


@each(FAR)
def test_far_years_cross_with_java(sample, tables, growler, java):
    sample.assert_java_sees_partitions(java, tables.of(sample, growler))
    assert_same(java.rows(tables.of(sample, growler)), sample.rows)
    assert_same(growler.rows(tables.of(sample, java)), sample.rows)


# The last microsecond of a day's first second.
BEFORE_1970 = [from_text("timestamp", "1969-12-31T00:00:00.999999")]
FLOORED = {name: sample_of(f"{name}(v)", "timestamp", BEFORE_1970) for name in ("day", "hour")}


@each(FLOORED)
def test_growler_floors_before_1970(sample, tables, growler, java):
    sample.assert_java_sees_partitions(java, tables.of(sample, growler))


@each(FLOORED)
def test_java_floors_before_1970(sample, tables, java, peer_step):
    with peer_step():
        sample.assert_java_sees_partitions(java, tables.of(sample, java))


@pytest.mark.parametrize(
    ("spec", "kind", "value"),
    [
        *(("truncate(10, v)", kind, value) for kind, value in LOWEST.items()),
        ("truncate(10, v)", "decimal(3,2)", Decimal("-9.99")),
        ("hour(v)", "timestamp", 2**63 - 1),
    ],
)
def test_partition_value_that_overflows_is_refused(spec, kind, value, growler, java, table):
    sample = sample_of(spec, kind, [None, value])
    growler.create(table, sample.schema, spec)
    growler.refusal("append", table, growler.input_file(sample.rows, sample.schema))
    assert java.load(table).currentSnapshot() is None
    assert not list(table.rglob("*.parquet"))


@pytest.mark.parametrize("spec", [spec for spec in ALLOWED if spec not in ("v", "void(v)")])
def test_transform_of_any_other_type_is_refused(spec, growler, table):
    transform = spec.partition("(")[0]
    allowed = {kind for other in ALLOWED if other.startswith(transform) for kind in ALLOWED[other]}
    for kind in EDGE_VALUES.keys() - allowed:
        message = growler.refusal(
            "create", table, schema=f"v {kind}", partition_by=spec, format_version=3
        )
        assert transform in message

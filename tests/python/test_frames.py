"""Every type goes in and out, and frames load as users have them."""

import dataclasses
import json
import sqlite3
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import growler

INSTANT = datetime(2026, 3, 14, 9, 30, 0, 1, tzinfo=UTC)
VALUES = {
    "boolean": True,
    "int": -(2**31),
    "long": 2**63 - 1,
    "float": 1.5,
    "double": 0.1,
    "decimal(38,2)": Decimal("9" * 36 + ".01"),
    "date": date(1, 1, 1),
    "time": time(23, 59, 59, 999999),
    "timestamp": INSTANT.replace(tzinfo=None),
    "timestamptz": INSTANT,
    "timestamp_ns": pd.Timestamp("2026-03-14T09:30:00.000000001"),
    "timestamptz_ns": pd.Timestamp("2026-03-14T09:30:00.000000001Z"),
    "string": "naïve\0",
    "uuid": UUID(int=7),
    "fixed[2]": b"\0\xff",
    "binary": b"\0",
    "struct<a long, b list<string>>": {"a": 2**63 - 1, "b": ["x", None]},
    "list<long>": [2**63 - 1, None],
    "map<string, long>": {"k": 2**63 - 1, "n": None},
    "unknown": None,
}


def rows_of(table):
    return table.scan().to_arrow().to_pylist(maps_as_pydicts="strict")


@pytest.mark.parametrize("library", ["to_arrow", "to_pandas", "to_polars"])
@pytest.mark.parametrize("type", VALUES)
def test_every_type_makes_the_round_trip(type, library):
    rows = [{"id": 1, "c": VALUES[type]}, {"id": 2, "c": None}]
    first = growler.create("a", rows, schema=f"id long, c {type}", format_version=3)
    assert rows_of(first) == rows
    frame = getattr(first.scan(), library)()
    assert rows_of(growler.create("b", frame, schema=first.schema, format_version=3)) == rows
    assert (
        rows_of(growler.create("c", frame[1:], schema=str(first.schema), format_version=3))
        == rows[1:]
    )


def test_dictionaries_give_their_types():
    declared = ("int", "float", "fixed[2]", "map<string, long>", "unknown")
    values = {type: it for type, it in VALUES.items() if type not in declared and "_ns" not in type}
    table = growler.create("t", [dict.fromkeys(values), values])
    assert [it.replace(":", "").replace(" ", "") for it in table.schema.types.values()] == [
        it.replace(" ", "") for it in values
    ]
    table.append([{"Long": 1, "at": INSTANT}], add_columns=True)
    assert table.schema.types["at"] == "timestamptz"
    with pytest.raises(growler.InvalidInputError, match="long and string"):
        growler.create("u", [{"a": 1}, {"a": "x"}])


def test_a_pandas_frame_loads_as_users_have_it():
    frame = pd.DataFrame(
        {
            "at": pd.to_datetime(["2026-03-14T09:30:00.000001", None]).astype("datetime64[ns]"),
            "local": pd.to_datetime(["2026-03-14T10:30", None]).tz_localize("Europe/Oslo"),
            "kind": pd.Categorical(["a", None]),
            "text": np.array(["x", np.nan], dtype=object),
            "n": pd.array([2**62 + 1, None], dtype="Int64"),
            "small": np.array([1, 2], dtype="uint8"),
        },
        index=pd.RangeIndex(5, 7, name="id"),
    )
    at = INSTANT.replace(tzinfo=None)
    first = {"id": 5, "at": at, "local": INSTANT.replace(microsecond=0), "kind": "a", "text": "x"}
    first |= {"n": 2**62 + 1, "small": 1}
    expected = [first, dict.fromkeys(first) | {"id": 6, "small": 2}]
    table = growler.create("a", frame)
    assert rows_of(table) == expected
    assert (
        rows_of(growler.create("b", frame.reset_index().iloc[[1]], schema=table.schema))
        == expected[1:]
    )
    records = frame.reset_index().to_dict("records")
    assert rows_of(growler.create("c", records, schema=table.schema)) == expected


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (
            pd.DataFrame({"c": pd.to_datetime(["2026-03-14T09:30:00.000000001"])}),
            "truncate_nanos=True",
        ),
        (pd.DataFrame({"c": [1, "a"]}), "column `c`"),
        (pd.DataFrame({"c": pd.period_range("2026-03", periods=1, freq="M")}), "to_timestamp"),
        (pd.DataFrame({"c": pd.to_timedelta(["1h"])}), "column `c`"),
        (pd.DataFrame({"c": [1]}, index=["x"]), "index has values and no name"),
        (pl.DataFrame({"c": [2**64 - 1]}, schema={"c": pl.UInt64}), "18446744073709551615"),
        ({"c": 1}, "put a single row in a list"),
    ],
)
def test_what_would_lose_something_is_refused_with_the_cause(frame, cause):
    with pytest.raises(growler.InvalidInputError, match=cause):
        growler.create("t", frame)
    with pytest.raises(growler.NotFoundError):
        growler.open("t")


def test_rows_come_from_any_source():
    @dataclasses.dataclass
    class Row:
        id: int

    def one(id):
        return pa.table({"id": [id]})

    other = growler.create("other", one(10))
    Path("a.csv").write_text("id\n11\n")
    cursor = sqlite3.connect(":memory:").execute("SELECT 9")
    table = growler.create("t", schema=one(0).schema)
    for rows in [
        one(1).to_reader(),
        one(2).to_batches()[0],
        pl.LazyFrame({"id": [3]}),
        duckdb.sql("SELECT 4 AS id"),
        (pl.DataFrame({"id": [id]}, schema={"id": pl.Int8}) for id in (5, 6)),
        {"id": np.array([7])},
        [Row(8)],
        ({"id": id} for (id,) in cursor),
        other.scan(),
        Path("a.csv"),
        pl.DataFrame({"id": [0, 12]})[1:],
        [],
    ]:
        table.append(rows)
    assert sorted(row["id"] for row in rows_of(table)) == list(range(1, 13))


def test_files_take_the_commands_options_and_load_once():
    Path("in").mkdir()
    Path("in/a.csv").write_text("id;day\n1;03/04/2026\nx;03/04/2026\n")
    table = growler.create("t", schema="id long, day date")
    with pytest.raises(growler.InvalidInputError, match="date_order"):
        table.append(growler.Files("in", rejects="bad.csv"))
    files = growler.Files("in", date_order="dmy", rejects="bad.csv", new_only=True, min_age="0s")
    first, second = table.append(files), table.append(files)
    assert (first.loaded_files, first.rejected_rows, second.skipped_files) == (1, 1, 1)
    assert rows_of(table) == [{"id": 1, "day": date(2026, 4, 3)}]
    assert table.scan().save("out.jsonl") == 1
    assert Path("out.jsonl").read_text() == '{"id":1,"day":"2026-04-03"}\n'


def test_an_empty_scan_keeps_its_columns(table):
    scan = table.scan("id > 9", columns=["day", "id"])
    assert (
        scan.to_arrow().column_names
        == list(scan.to_pandas())
        == scan.to_polars().columns
        == ["day", "id"]
    )
    assert list(scan.to_batches()) == []


def test_a_generator_may_reuse_what_it_yields():
    def reusing(make):
        numbers, row = np.zeros(1, dtype="int64"), {"a": []}
        for number in range(3):
            numbers[0], row["a"][:] = number, [number]
            yield make(numbers, row)

    assert rows_of(growler.create("a", reusing(lambda _, row: row))) == [
        {"a": [it]} for it in range(3)
    ]
    for name, frame in {
        "b": pa.table,
        "c": pl.DataFrame,
        "d": lambda it: pd.DataFrame(it, copy=False),
    }.items():
        table = growler.create(name, reusing(lambda numbers, _, frame=frame: frame({"a": numbers})))
        assert rows_of(table) == [{"a": it} for it in range(3)]


def test_columns_go_in_a_dictionary_and_not_alone():
    table = growler.create("t", {"a": pd.Series([1.5, None]), "b": pa.array([None, 2])})
    assert rows_of(table) == [{"a": 1.5, "b": None}, {"a": None, "b": 2}]
    with pytest.raises(TypeError, match="one column"):
        table.append(pa.chunked_array([[{"b": 1}, None]]))


@pytest.mark.parametrize("library", ["to_arrow", "to_pandas", "to_polars"])
def test_variants_and_shapes_make_the_round_trip(library):
    values = [{"user": {"id": 7}, "tags": ["a", None]}, {"user": {"id": "7"}}, "7", 2**63 - 1, None]
    rows = [{"v": value, "g": "POINT(1 2)"} for value in values]
    first = growler.create("a", rows, schema="v variant, g geometry", format_version=3)
    frame = getattr(first.scan(), library)()
    second = growler.create("b", frame, schema=first.schema, format_version=3)
    second.scan().save("rows.jsonl")
    assert [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()] == rows
    assert second.count("v.user.id = 7 AND intersects_box(g, 0, 0, 5, 5)") == 1


def test_a_duckdb_relation_is_written_whole_or_not_at_all():
    relation = duckdb.sql("SELECT range AS id FROM range(5000)")
    relation.fetchone()
    table = growler.create("t", relation)
    assert table.count() == 5000

    def interrupted():
        yield duckdb.sql("SELECT range AS id FROM range(3000000)")

    rows = growler._rows.sort_out(interrupted())
    duckdb.sql("SELECT 1").fetchall()
    with pytest.raises(growler.InvalidInputError, match="cut the rows short"):
        table.overwrite(rows, "true")
    assert table.count() == 5000


def test_polars_objects_are_not_stored_as_their_addresses():
    frame = pl.DataFrame({"id": pl.Series([object()], dtype=pl.Object)})
    for rows in [frame, frame.lazy(), pl.DataFrame({"id": pl.Series([1], dtype=pl.Int128)})]:
        with pytest.raises(growler.InvalidInputError, match="column `id`: no Iceberg type"):
            growler.create("t", rows)


@pytest.mark.parametrize(
    "values",
    [
        [date(2026, 1, 1), datetime(2026, 1, 1, 12, 30)],
        [[date(2026, 1, 1)], [datetime(2026, 1, 1, 12, 30)]],
        [{"a": datetime(2026, 1, 1)}, {"a": datetime(2026, 1, 1, tzinfo=UTC)}],
        [datetime(2026, 1, 1), 5],
        [pd.Timestamp(1001), None],
        [time(1, 2, tzinfo=UTC)],
    ],
)
def test_pandas_objects_lose_no_part_of_a_time(values):
    with pytest.raises(growler.InvalidInputError, match="column `at`"):
        growler.create("t", pd.DataFrame({"at": pd.Series(values, dtype=object)}))


def test_a_polars_column_keeps_its_nanoseconds():
    table = growler.create("t", schema="at timestamp_ns", format_version=3)
    times = pl.Series([1000, 1001]).cast(pl.Datetime("ns"))
    table.append({"at": times})
    assert table.scan().to_polars()["at"].to_list() == times.to_list()
    assert table.count(growler.bind("at IN :times", times=times.tail(1))) == 1
    assert table.count("at = '1970-01-01T00:00:00.000001001'") == 1


def test_pandas_decimals_leave_room_for_larger_ones():
    table = growler.create("t", pd.DataFrame({"a": [Decimal("1.50")]}))
    table.append(pd.DataFrame({"a": [Decimal("12.50")]}))
    narrow = growler.create("u", pd.DataFrame({"a": [Decimal("1.5")]}), schema="a decimal(3,2)")
    assert (table.count("a > 12"), narrow.count("a = 1.5")) == (1, 1)


def test_an_encoded_variant_is_not_stored_as_an_object():
    table = growler.create("t", [{"v": {"a": 1}}], schema="v variant", format_version=3)
    with pytest.raises(growler.InvalidInputError, match="encoded variant"):
        table.append(table.scan().to_pylist())
    table.append(table.scan())
    assert table.count("v.a = 1") == 2

"""Polars and DuckDB give the same rows with pushdown as without."""

import operator
import random
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import count, islice
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import growler

START = datetime(2026, 3, 1, tzinfo=UTC)
VALUES = {
    "n": [-(2**63), -1, 0, 1, 2, 2**53 + 1],
    "x": [-1.5, 0.0, 0.1, 2.0, float("inf"), float("nan")],
    "f": [-1.5, 0.1, 0.3, 2.0, float("nan")],
    "price": [Decimal("-0.01"), Decimal("1.20"), Decimal("7.00")],
    "text": ["", "a", "a%", "a_b", "it's", "b\\", "é"],
    "at": [START + timedelta(hours=hours) for hours in (0, 5, 24, 47, 48)],
    "day": [date(2025, 12, 31), date(2026, 1, 1), date(2026, 3, 1)],
    "paid": [True, False],
    'a "b".c': [1, 2, 3],
}
SCHEMA = """id long, n long, x double, f float, price decimal(9,2), text string, at timestamptz,
    day date, paid boolean, "a ""b"".c" int, place struct<zip int>"""
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt}
OPERATORS |= {"<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    rng = random.Random(0)
    rows = [
        {"id": id, "place": rng.choice([None, {"zip": None}, {"zip": 1}, {"zip": 2}])}
        | {name: rng.choice([*values, None]) for name, values in VALUES.items()}
        for id in range(200)
    ]
    return growler.create(
        tmp_path_factory.mktemp("varied"), rows, schema=SCHEMA, partition_by="day(at)"
    )


@pytest.fixture
def pushed(monkeypatch):
    """The filters that have reached the planner."""
    filters, filter = [], growler.Scan.filter
    monkeypatch.setattr(
        growler.Scan, "filter", lambda scan, it: filters.append(it) or filter(scan, it)
    )
    return filters


def condition(rng, depth):
    """A random condition, for Polars and as SQL."""
    if depth and rng.random() < 0.7:
        (a, a_sql), (b, b_sql) = condition(rng, depth - 1), condition(rng, depth - 1)
        both = (a & b, f"({a_sql} AND {b_sql})")
        return rng.choice([both, both, (a | b, f"({a_sql} OR {b_sql})"), (~a, f"(NOT {a_sql})")])
    name = rng.choice(list(VALUES))
    column, sql = pl.col(name), '"' + name.replace('"', '""') + '"'
    low, high = rng.choices(VALUES[name], k=2)
    symbol = rng.choice(list(OPERATORS))
    compare, prefix = OPERATORS[symbol], rng.choice(VALUES["text"])
    plain = (compare(column, low), f"{sql} {symbol} :low")
    expression, text = rng.choice(
        [
            *[plain] * 8,
            (compare(pl.lit(low), column), f":low {symbol} {sql}"),
            (column.is_null(), f"{sql} IS NULL"),
            (column.is_not_null(), f"{sql} IS NOT NULL"),
            (column.is_in([low, high]), f"{sql} IN (:low, :high)"),
            (column.is_in([low, None], nulls_equal=True), f"{sql} IN (:low, NULL)"),
            (column.is_between(pl.lit(low), pl.lit(high)), f"{sql} BETWEEN :low AND :high"),
            (column.eq_missing(low), f"{sql} IS NOT DISTINCT FROM :low"),
            (pl.col("paid"), "paid"),
            (compare(pl.col("n"), 0.5), f"n {symbol} 0.5"),
            (compare(pl.col("id") % 7, 3), f"id % 7 {symbol} 3"),
            (compare(pl.col("place").struct.field("zip"), 1), f"place.zip {symbol} 1"),
            (compare(pl.col("at").dt.date(), START.date()), f"\"at\"::DATE {symbol} '2026-03-01'"),
            (pl.col("text").str.starts_with(prefix), "starts_with(text, :prefix)"),
        ]
    )
    values = {"low": low, "high": high, "prefix": prefix}
    values = {key: it if it == it else "nan" for key, it in values.items()}
    return expression, growler.bind(
        text, **{key: it for key, it in values.items() if f":{key}" in text}
    )


def test_polars_gives_the_same_rows_for_1000_filters(varied, pushed):
    lazy, whole = varied.to_polars(), varied.scan().to_polars()
    compared = 0
    for seed in range(1200):
        expression, _ = condition(random.Random(seed), 2)
        try:
            expected = whole.filter(expression)["id"]
        except pl.exceptions.InvalidOperationError:
            continue
        compared += 1
        assert lazy.filter(expression).select("id").collect()["id"].equals(expected), expression
    assert compared >= 1000
    assert len(pushed) > 1000


def test_duckdb_gives_the_same_rows_for_1000_filters(varied, pushed):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register("pushed", varied.to_dataset())
    database.from_arrow(varied.scan()).create("whole")
    conditions = (condition(random.Random(seed), 2)[1] for seed in count())
    # DuckDB hands any Arrow dataset `x <= 'nan'` as true, which keeps nulls too.
    for sql in islice((it for it in conditions if "'nan'" not in it), 1000):
        found, expected = (
            database.sql(f"SELECT id FROM {name} WHERE {sql} ORDER BY id").fetchall()
            for name in ("pushed", "whole")
        )
        assert found == expected, sql
    assert len(pushed) > 500


def test_a_filter_on_one_day_opens_that_days_files_alone():
    rows = [{"id": hours, "at": START + timedelta(hours=hours)} for hours in range(72)]
    table = growler.create("t", rows, partition_by="day(at)")
    for day in "01", "03":
        shutil.rmtree(Path(f"t/data/at_day=2026-03-{day}"))
    low, high = START + timedelta(days=1), START + timedelta(days=2)
    at, lazy, dataset = pl.col("at"), table.to_polars(), table.to_dataset()
    for expression in [
        (at >= low) & (at < high) & (pl.col("id") % 1 == 0),
        at.is_between(low, pl.datetime(2026, 3, 3, time_zone="UTC"), closed="left"),
        at.dt.date() == low.date(),
    ]:
        assert lazy.filter(expression).select(pl.len()).collect().item() == 24
    sql = growler.bind(
        'SELECT count(*) FROM dataset WHERE "at" >= :low AND "at" < :high', low=low, high=high
    )
    assert duckdb.sql(sql).fetchall() == [(24,)]
    assert dataset.count_rows((pc.field("at") >= low) & (pc.field("at") < high)) == 24
    with pytest.raises(Exception, match="at_day=2026-03-0"):
        lazy.collect()


def test_a_limit_reaches_the_scan_and_keeps_its_place():
    table = growler.create("t", {"id": range(40)}, partition_by="id")
    whole = table.scan().to_polars()
    for query in (
        lambda it: it.head(3).filter(pl.col("id") > 1),
        lambda it: it.filter(pl.col("id") > 1).head(2),
    ):
        assert query(table.to_polars()).collect().equals(query(whole))
    Path(table.scan().plan().tasks[-1].path.removeprefix("file://")).unlink()
    assert table.to_polars().head(2).collect().equals(whole.head(2))


def test_a_dataset_is_never_taken_for_empty(table):
    dataset = table.to_dataset()
    assert dataset.head(3).num_rows == 3
    assert dataset.filter(pc.field("id") > 1).count_rows() == 3
    assert dataset.to_table({"next": pc.field("id") + 1}, pc.field("id") == 1).to_pylist() == [
        {"next": 2}
    ]
    with pytest.raises(OSError, match="scanner"):
        ds.Scanner.from_dataset(dataset).to_table()


@pytest.mark.parametrize(
    "condition",
    [
        "d IN (0, 5, 9)",
        "d IN (5, 'nan')",
        "ns IN ('1970-01-01 00:00:00.000000001', '1970-01-01 00:00:00.000000005')",
        "ns IN ('1969-12-31 23:59:59.999999999', '1970-01-01 00:00:00')",
        "ns IN (SELECT ns FROM whole WHERE id != 2)",
        "ns > '1970-01-01 00:00:00.000000001'",
    ],
)
def test_duckdbs_lists_keep_zeros_nans_and_nanoseconds(condition):
    columns = {
        "id": range(3),
        "d": [-0.0, 0.0, -float("nan")],
        "ns": pa.array([-1, 1, 2], pa.timestamp("ns")),
    }
    table = growler.create("t", pa.table(columns), format_version=3)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register("pushed", table.to_dataset())
    database.from_arrow(table.scan()).create("whole")
    found, expected = (
        database.sql(f"SELECT id FROM {it} WHERE {condition}").fetchall()
        for it in ("pushed", "whole")
    )
    assert found == expected != []

"""Seeded rows and filters over one wide schema.

Each column maps a step from -40 to 39 to a value, in rising order. A batch draws each column from
a few neighbouring steps, so files have narrow ranges, and filters land on and near their edges.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from itertools import product
from random import Random
from typing import Any

import pyarrow as pa

from model.filters import Compound, Filter, Predicate
from model.types import leaves, schema_of
from model.values import Row, lookup

STEPS = range(-40, 40)
_HALF_HOUR = 1_800_000_000
_WORDS = sorted(
    "".join(parts)
    for parts in product(
        ["a", "b", "m", "é", "💰"], ["", "%", "b", "€"], ["", "_", "c", "x: past the 16 of a bound"]
    )
)


def _moment(step: int) -> int:
    """From hours to years either side of 1970, often on the stroke of an hour or a day."""
    return step**3 * _HALF_HOUR


def _number(step: int) -> float:
    special = {STEPS[0]: -math.inf, -1: -0.0, STEPS[-1]: math.inf}
    return special.get(step, step / 4)


# UUIDs stay where signed and unsigned order agree; NaN and null never share a column. The
# differences that either would cause have tests of their own.
_VALUES: dict[str, Callable[[int], Any]] = {
    "boolean": lambda step: step > 0,
    "int": lambda step: step,
    "long": lambda step: step * 5,
    "float": _number,
    "double": _number,
    "decimal(9,2)": lambda step: Decimal(step * 25).scaleb(-2),
    "date": lambda step: step * abs(step),
    "time": lambda step: (step + 40) * _HALF_HOUR // 2,
    "timestamp": _moment,
    "timestamptz": _moment,
    "timestamp_ns": lambda step: _moment(step) * 1000,
    "string": lambda step: _WORDS[step + 40],
    "uuid": lambda step: f"{step + 40:02x}000000-0000-4000-8000-000000000000",
    "fixed[2]": lambda step: ((step + 40) * 800).to_bytes(2),
    "binary": lambda step: bytes([(step + 40) // 8 * 28] + [step % 8] * (step % 8)),
}


def wide_schema(**more: str) -> pa.Schema:
    """Only the types that Spark has too, unless `more` adds others."""
    schema = schema_of(
        flag="boolean",
        i="int",
        l="long",
        f="float",
        d="double",
        price="decimal(9,2)",
        dt="date",
        ts="timestamp",
        tz="timestamptz",
        s="string",
        u="uuid",
        fx="fixed[2]",
        b="binary",
        st=pa.struct(schema_of(a="int", b="string")),
        **more,
    )
    return schema.insert(0, pa.field("id", pa.int64(), nullable=False))


def random_batch(rng: Random, schema: pa.Schema, ids: range) -> list[Row]:
    rows: list[Row] = [{"id": i} for i in ids]
    for path, kind in list(leaves(schema).items())[1:]:
        first = rng.choice(STEPS if rng.random() < 0.7 else range(-6, 2))
        steps = range(first, min(first + rng.choice([1, 3, 8]), STEPS.stop))
        absent = math.nan if kind == "float" else None
        share_absent = rng.choices([0, 0.3, 1], [88, 9, 3])[0]
        parent, _, name = path.rpartition(".")
        for row in rows:
            value = absent if rng.random() < share_absent else _VALUES[kind](rng.choice(steps))
            (row.setdefault(parent, {}) if parent else row)[name] = value
    return rows


class RandomFilters:
    """Half of the predicates are on `favoured` columns, where there are any."""

    def __init__(self, rng: Random, schema: pa.Schema, rows: list[Row], favoured: list[str]):
        self._rng, self._kinds, self._rows = rng, leaves(schema), rows
        self._favoured = favoured or list(self._kinds)

    def filter(self, depth: int = 3) -> Filter:
        op = self._rng.choices(["", "AND", "OR", "NOT"], [60, 17, 15, 8])[0]
        if not op or not depth:
            return self._predicate()
        return Compound(op, tuple(self.filter(depth - 1) for _ in range(1 if op == "NOT" else 2)))

    def _predicate(self) -> Predicate:
        rng = self._rng
        column = rng.choice(rng.choice([self._favoured, list(self._kinds)]))
        kind = self._kinds[column]
        ops = ["EQ", "EQ", "NOT_EQ", "IN", "NOT_IN", "IS_NULL", "NOT_NULL"]
        ops += ["LT", "LT_EQ", "GT", "GT_EQ"]
        ops += ["IS_NAN", "NOT_NAN"] if kind in ("float", "double") else []
        ops += ["STARTS_WITH", "STARTS_WITH", "NOT_STARTS_WITH"] if kind == "string" else []
        op = rng.choice(ops)

        values = [self._literal(column, kind)]
        if op.endswith(("NULL", "NAN")):
            values = []
        elif op.endswith("WITH"):
            values = [values[0][: rng.choice([1, 2, 3, 20])]]
        elif op.endswith("IN") and kind == "long" and rng.random() < 0.3:
            values = [values[0] + offset for offset in range(rng.choice([200, 201, 250]))]
        elif op.endswith("IN"):
            values += [self._literal(column, kind) for _ in range(rng.randrange(4))]
        return Predicate(op, column, kind, tuple(values))

    def _literal(self, column: str, kind: str) -> Any:
        rng = self._rng
        if kind == "int" and rng.random() < 0.04:
            return rng.choice([-(2**32) - 1, 2**32 + 1])
        value = lookup(rng.choice(self._rows), column)
        if value is None or value != value or rng.random() < 0.3:
            value = _VALUES[kind](rng.choice(STEPS))
        if type(value) is int and kind != "time" and rng.random() < 0.2:
            value += rng.choice([-1, 1])
        return value

"""One Python form for values, whichever implementation they come from.

Dates, times and timestamps are integers since the epoch, since `datetime` holds neither
nanoseconds nor far years. A UUID is its text, which orders as its bytes do. A struct is a dict,
and a map is a sorted list of (key, value) pairs.
"""

import uuid
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

Row = dict[str, Any]


def time_unit(kind: str) -> Any:
    """NumPy's name for the unit in which a date, time or timestamp type counts."""
    return "D" if kind == "date" else "ns" if kind.endswith("_ns") else "us"


def from_text(kind: str, text: Any) -> Any:
    """Reads the spec's JSON form of a single value."""
    if text is None:
        return None
    if kind == "time":
        return from_text("timestamp", f"1970-01-01T{text}")
    if kind.startswith(("date", "timestamp")):
        return int(np.datetime64(text.removesuffix("+00:00"), time_unit(kind)).astype(np.int64))
    if kind.startswith("decimal"):
        return Decimal(text)
    if kind.startswith(("fixed", "binary")):
        return bytes.fromhex(text)
    if kind == "float":
        return float(np.float32(text))
    return float(text) if kind == "double" else text


def to_sql(kind: str, value: Any) -> str:
    """A value as a literal in Growler's filters."""
    if kind == "time":
        return "'" + to_sql("timestamp", value).partition("T")[2]
    if kind.startswith(("date", "timestamp")):
        return f"'{np.datetime64(value, time_unit(kind))}'"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float) and np.isinf(value):
        return "'Infinity'" if value > 0 else "'-Infinity'"
    return str(value).upper()


def lookup(row: Row, path: str) -> Any:
    """The value at a dotted path; null if a struct on the way is."""
    value: Any = row
    for name in path.split("."):
        value = None if value is None else value[name]
    return value


def to_arrow(rows: list[Row], schema: pa.Schema) -> pa.Table:
    """UUIDs may be top-level columns only."""

    def column(field: pa.Field) -> pa.Array:
        values = [row.get(field.name) for row in rows]
        if field.type == pa.uuid():
            values = [value and uuid.UUID(value).bytes for value in values]
        return pa.array(values, field.type)

    return pa.table([column(field) for field in schema], schema)


def from_arrow(table: pa.Table) -> list[Row]:
    return [_plain(row) for batch in table.to_batches() for row in batch.to_struct_array()]


def _plain(scalar: pa.Scalar) -> Any:
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(scalar.type):
        return {name: _plain(value) for name, value in scalar.items()}
    if pa.types.is_map(scalar.type):
        return sorted((_plain(pair[0]), _plain(pair[1])) for pair in scalar.values)
    if isinstance(scalar, pa.ListScalar):
        return [_plain(item) for item in scalar.values]
    if pa.types.is_temporal(scalar.type):
        return scalar.value
    value = scalar.as_py()
    return str(value) if isinstance(value, uuid.UUID) else value


def assert_same(actual: Iterable[Any], expected: Iterable[Any]) -> None:
    """Compares in any order, and by `repr`: NaN equals NaN, and 0.0 differs from -0.0."""
    __tracebackhide__ = True
    got, wanted = Counter(map(repr, actual)), Counter(map(repr, expected))
    if got != wanted:
        missing, extra = sorted((wanted - got).elements()), sorted((got - wanted).elements())
        raise AssertionError(
            f"{len(missing)} missing, {len(extra)} unexpected\n"
            f"missing: {', '.join(missing[:5])}\nunexpected: {', '.join(extra[:5])}"
        )

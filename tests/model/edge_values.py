"""For each primitive type, the values at which implementations tend to part."""

import math
import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from model.types import schema_of
from model.values import Row, from_text

_MOMENTS = [
    "1970-01-01T00:00:00",
    "1969-12-31T23:59:59.999999",
    "1969-12-31T23:00:00",
    "1969-01-01T00:00:00",
    "1900-02-28T12:00:00",
    "2017-11-16T22:31:08.000001",
    "2023-12-31T23:59:59.999999",
    "2024-02-29T00:00:00",
]
_MICROS = [*_MOMENTS, "0001-01-01T00:00:00", "1582-10-10T00:00:00", "9999-12-31T23:59:59.999999"]
_NANOS = [
    *_MOMENTS,
    "1969-12-31T23:59:59.999999999",
    "1970-01-01T00:00:00.000000001",
    "1678-01-01T00:00:00",
    "2262-04-11T23:47:16.854775806",
]
_FLOATS = ["0.0", "-0.0", "0.1", "-1.5", "NaN", "Infinity", "-Infinity"]

# In the spec's JSON form.
_TEXTS: dict[str, list[Any]] = {
    "boolean": [False, True],
    "int": [0, 1, -1, -10, 34, 2**31 - 1, -(2**31)],
    "long": [0, 1, -1, -10, 34, 2**53 + 1, 2**63 - 1, -(2**63)],
    "float": [*_FLOATS, "3.4028235e38", "1e-45"],
    "double": [*_FLOATS, "1.7976931348623157e308", "5e-324"],
    # Parquet stores these three as int32, int64 and bytes.
    "decimal(9,2)": ["0.00", "-0.01", "1.28", "-1.28", "14.20", "9999999.99", "-9999999.99"],
    "decimal(18,0)": ["0", "-1", "128", "-129", "9" * 18, "-" + "9" * 18],
    "decimal(38,10)": [
        "0.0000000000",
        "-0.0000000001",
        "14.2000000000",
        f"{'9' * 28}.{'9' * 10}",
        f"-{'9' * 28}.{'9' * 10}",
    ],
    "date": [
        "1970-01-01",
        "1969-12-31",
        "1969-01-01",
        "1582-10-10",
        "2017-11-16",
        "2024-02-29",
        "0001-01-01",
        "9999-12-31",
    ],
    "time": ["00:00:00", "00:00:00.000001", "22:31:08", "23:59:59.999999"],
    "timestamp": _MICROS,
    "timestamptz": _MICROS,
    "timestamp_ns": _NANOS,
    "timestamptz_ns": _NANOS,
    "string": [
        "",
        "a",
        "iceberg",
        "null",
        "é💰x",
        "💰",
        "\uffff",
        "a/b c=%2F+'",
        "fifteen letters€x",
    ],
    "uuid": [
        "00000000-0000-0000-0000-000000000000",
        "7fffffff-ffff-ffff-ffff-ffffffffffff",
        "80000000-0000-0000-0000-000000000000",
        "f79c3e09-677c-4bbd-a479-3f349cb785e7",
        "ffffffff-ffff-ffff-ffff-ffffffffffff",
    ],
    "fixed[4]": ["00000000", "00010203", "7fffffff", "80000000", "ffffffff"],
    "binary": ["", "00", "00010203", "7f", "80", "c3a9f09f", "ff" * 20],
}
EDGE_VALUES = {
    kind: [from_text(kind, text) for text in [*texts, None]] for kind, texts in _TEXTS.items()
}

_POINT = pa.struct([("x", pa.float64()), ("label", pa.string())])
_NESTED: dict[str, tuple[Any, list[Any]]] = {
    "struct_col": (
        pa.struct([("n", pa.int32()), ("point", _POINT)]),
        [
            {"n": 1, "point": {"x": math.nan, "label": "é"}},
            {"n": None, "point": {"x": None, "label": None}},
            {"n": 3, "point": None},
        ],
    ),
    "list_col": (pa.list_(pa.int64()), [[1, None, 2], [], [None]]),
    "map_col": (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", None)], []]),
    "deep_col": (
        pa.map_(pa.int32(), pa.list_(_POINT)),
        [[(1, [{"x": -0.0, "label": ""}, None]), (2, []), (3, None)]],
    ),
}


def edge_rows(kinds: Iterable[str], nested: bool = False) -> tuple[pa.Schema, list[Row]]:
    """A table with an id and a column of each type, such as `decimal_9_2_col`."""
    columns = {re.sub(r"\W+", "_", f"{kind} col"): (kind, EDGE_VALUES[kind]) for kind in kinds}
    columns |= _NESTED if nested else {}
    schema = schema_of(id="int", **{name: kind for name, (kind, _) in columns.items()})
    lines = zip_longest(*(values for _, values in columns.values()))
    return schema, [
        dict(zip(schema.names, (i, *line), strict=True)) for i, line in enumerate(lines)
    ]

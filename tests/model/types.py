"""Iceberg types, held as Arrow types."""

import re
from itertools import count
from typing import Any

import pyarrow as pa

_PRIMITIVES = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
    "string": pa.string(),
    "uuid": pa.uuid(),
    "binary": pa.binary(),
}


def arrow_type(name: str) -> pa.DataType:
    """The Arrow type of a primitive, given by its name in the spec."""
    if match := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(match[1]), int(match[2]))
    if match := re.fullmatch(r"fixed\[(\d+)\]", name):
        return pa.binary(int(match[1]))
    return _PRIMITIVES[name]


def type_name(kind: pa.DataType) -> str:
    """The spec's name for a primitive."""
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_fixed_size_binary(kind):
        return f"fixed[{kind.byte_width}]"
    return next(name for name, known in _PRIMITIVES.items() if known == kind)


def schema_of(**columns: str | pa.DataType) -> pa.Schema:
    """A schema of optional columns."""
    return pa.schema(
        (name, arrow_type(kind) if isinstance(kind, str) else kind)
        for name, kind in columns.items()
    )


def leaves(fields: pa.Schema | pa.StructType, prefix: str = "") -> dict[str, str]:
    """The type name of each primitive that a filter or a partition field can name, by path."""
    found: dict[str, str] = {}
    for field in fields:
        if pa.types.is_struct(field.type):
            found |= leaves(field.type, f"{prefix}{field.name}.")
        elif not pa.types.is_nested(field.type):
            found[prefix + field.name] = type_name(field.type)
    return found


def schema_json(schema: pa.Schema) -> dict[str, Any]:
    """The schema as table metadata holds it."""
    ids = count(1)

    def convert(kind: pa.DataType) -> Any:
        if pa.types.is_struct(kind):
            fields = [
                {
                    "id": next(ids),
                    "name": f.name,
                    "required": not f.nullable,
                    "type": convert(f.type),
                }
                for f in kind
            ]
            return {"type": "struct", "fields": fields}
        if pa.types.is_map(kind):
            return {
                "type": "map",
                "key-id": next(ids),
                "key": convert(kind.key_type),
                "value-id": next(ids),
                "value": convert(kind.item_type),
                "value-required": False,
            }
        if pa.types.is_list(kind):
            return {
                "type": "list",
                "element-id": next(ids),
                "element": convert(kind.value_type),
                "element-required": False,
            }
        return type_name(kind)

    return convert(pa.struct(schema))

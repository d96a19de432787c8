"""A scan as a pyarrow dataset, which is how DuckDB pushes its filters and columns down."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from . import _native
from ._pushdown import MIRRORED, Column, Condition, Logic, Test, narrowed
from ._scan import Scan
from ._values import identifier

_COMPARISONS = {"equal": "=", "not_equal": "!=", "less": "<", "less_equal": "<="}
_COMPARISONS |= {"greater": ">", "greater_equal": ">="}


class ScanDataset(ds.FileSystemDataset):  # type: ignore[misc]
    """As in DuckDB, NaN is greater than any number."""

    def __init__(self, scan: Scan, filter: pc.Expression | None = None) -> None:
        # What reads the dataset's files without asking `scanner` must fail, and not find it empty.
        files, format = LocalFileSystem(), ds.IpcFileFormat()
        unreadable = format.make_fragment(
            "/a Growler dataset is read through its scanner method", files
        )
        super().__init__([unreadable], pa.schema(scan), format, files)
        self._scan = scan
        self._filter = filter

    def __reduce__(self) -> tuple[Any, ...]:
        return ScanDataset, (self._scan, self._filter)

    def filter(self, expression: pc.Expression) -> "ScanDataset":
        """Returns the dataset of the rows that match."""
        return ScanDataset(
            self._scan, expression if self._filter is None else self._filter & expression
        )

    def scanner(
        self, columns: Any = None, filter: pc.Expression | None = None, **options: Any
    ) -> ds.Scanner:
        """Returns a scanner, which can be read once."""
        scan = self._scan
        filter = self._filter if filter is None else self.filter(filter)._filter
        node = None if filter is None else _parsed(filter)
        if node is not None:
            scan = narrowed(scan, _condition(node, self.schema))
            filter = _as_duckdb_means_it(filter, node, self.schema)
        if isinstance(columns, list) and (filter is None or node is not None):
            needed = {*columns, *_tested_columns(node)}
            if needed <= set(self.schema.names):
                scan = scan._narrowed(
                    columns=[identifier(it) for it in self.schema.names if it in needed]
                )
        rows = pa.RecordBatchReader.from_stream(scan)
        return ds.Scanner.from_batches(rows, columns=columns, filter=filter, **options)


@dataclass
class _Call:
    function: str
    arguments: list["_Node"]
    options: Any = None


_Node: TypeAlias = _Call | pa.Scalar | tuple[str, ...]
"""A call, a value, or the path of a column."""


def _parsed(filter: pc.Expression) -> _Node | None:
    """pyarrow pickles an expression as a row of values, whose metadata lists the nodes in order."""
    try:
        _, (buffer,) = filter.__reduce__()
        values = pa.ipc.open_file(buffer).get_batch(0)
        tokens = iter(_native.metadata_pairs(buffer.to_pybytes()) or ())
        return _node(*next(tokens), tokens, values)
    except (pa.ArrowException, RecursionError, StopIteration, ValueError):
        return None


def _node(key: str, text: str, tokens: Iterator[tuple[str, str]], values: pa.RecordBatch) -> _Node:
    match key:
        case "literal":
            return values.column(int(text))[0]
        case "field_ref":
            return (text,)
        case "nested_field_ref":
            return tuple(next(tokens)[1] for _ in range(int(text)))
        case "call":
            call = _Call(text, [])
            while (token := next(tokens))[0] != "end":
                if token[0] == "options":
                    call.options = values.column(int(token[1]))[0]
                else:
                    call.arguments.append(_node(*token, tokens, values))
            return call
    raise ValueError(key)


def _tested_columns(node: _Node | None) -> list[str]:
    if isinstance(node, _Call):
        return [name for argument in node.arguments for name in _tested_columns(argument)]
    return [node[0]] if isinstance(node, tuple) else []


def _condition(node: _Node, schema: pa.Schema) -> Condition:
    match node:
        case tuple(path):
            return Test(_column(path, schema), "=", [True])
        case _Call("and" | "and_kleene", parts):
            return Logic("AND", [_condition(it, schema) for it in parts])
        case _Call("or" | "or_kleene", parts):
            return Logic("OR", [_condition(it, schema) for it in parts])
        case _Call("invert", [part]):
            return Logic("NOT", [_condition(part, schema)])
        case _Call("is_valid", [tuple(path)]):
            return Logic("NOT", [Test(_column(path, schema), "IS NULL")])
        case _Call("is_null", [tuple(path)], options) if not options["nan_is_null"].as_py():
            return Test(_column(path, schema), "IS NULL")
        case _Call("is_in", [tuple(path)], options) if not _has_nanos(_type_at(path, schema)):
            return Test(_column(path, schema), "IN", list(map(_value, options["value_set"].values)))
        case _Call(name, [tuple(path), pa.Scalar() as value]) if name in _COMPARISONS:
            return Test(_column(path, schema), _COMPARISONS[name], [_value(value)])
        case _Call(name, [pa.Scalar() as value, tuple(path)]) if name in _COMPARISONS:
            return Test(_column(path, schema), MIRRORED[_COMPARISONS[name]], [_value(value)])
    return None


def _value(scalar: pa.Scalar) -> object:
    try:
        return None if scalar.type == pa.time64("ns") else scalar.as_py()
    except (OverflowError, ValueError):
        return None


def _type_at(path: tuple[str, ...], schema: pa.Schema) -> pa.DataType:
    type = pa.struct(schema)
    for name in path:
        is_known = pa.types.is_struct(type) and type.get_field_index(name) >= 0
        type = type.field(name).type if is_known else pa.null()
    return type


def _has_nanos(type: pa.DataType) -> bool:
    return pa.types.is_timestamp(type) and type.unit == "ns"


def _column(path: tuple[str, ...], schema: pa.Schema) -> Column:
    type = _type_at(path, schema)
    kinds = {"boolean": "boolean", "integer": "integer", "decimal": "decimal", "float32": "float"}
    kinds |= {"float64": "double", "string": "string", "binary": "binary", "date": "date"}
    kinds |= {"time": "time", "timestamp": "timestamp"}
    fitting = (kind for test, kind in kinds.items() if getattr(pa.types, f"is_{test}")(type))
    return Column.at(path, next(fitting, "other"))


def _as_duckdb_means_it(filter: pc.Expression, node: _Node, schema: pa.Schema) -> pc.Expression:
    """Returns `filter` as DuckDB means it. DuckDB makes no other calls with options than these."""

    def rebuilt(node: _Node) -> pc.Expression:
        match node:
            case tuple(path):
                return pc.field(*path)
            case _Call("is_in", [tuple(path)], options):
                return _is_in(pc.field(*path), _type_at(path, schema), options["value_set"].values)
            case _Call("is_in", [subject], options):
                return rebuilt(subject).isin(options["value_set"].values)
            case _Call("is_null", [subject], options):
                return rebuilt(subject).is_null(options["nan_is_null"].as_py())
            case _Call(name, arguments, None):
                call = pc.Expression._call(name, list(map(rebuilt, arguments)))
            case _Call(name):
                raise NotImplementedError(name)
            case _:
                return pc.scalar(node)
        match name, arguments:
            case "greater" | "greater_equal", [tuple(path), pa.Scalar()]:
                if _column(path, schema).kind in ("float", "double"):
                    return call | pc.field(*path).is_nan()
        return call

    try:
        return rebuilt(node)
    except NotImplementedError:
        return filter


def _is_in(column: pc.Expression, type: pa.DataType, values: pa.Array) -> pc.Expression:
    # DuckDB cuts a list's times to microseconds, and applies the whole list again itself.
    if _has_nanos(type) and pa.types.is_timestamp(values.type) and not _has_nanos(values.type):
        ends = (pc.floor_temporal, pc.ceil_temporal)
        floor, ceiling = (end(column, unit="microsecond").isin(values.cast(type)) for end in ends)
        return floor | ceiling
    found = column.isin(values)
    # pyarrow compares bits, and so tells apart the zeros and the NaNs.
    for value in values.to_pylist() if pa.types.is_floating(type) else ():
        if value == 0 or value != value:
            found |= column == 0 if value == 0 else column.is_nan()
    return found

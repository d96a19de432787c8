"""A scan as a Polars `LazyFrame`."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from ._pushdown import MIRRORED, Column, Condition, Logic, Test, narrowed, starts_with
from ._scan import Scan
from ._values import identifier

_COMPARISONS = {"Eq": "=", "NotEq": "!=", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_ENDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_TIME_PARTS = {"Date": ("date", "date"), "Year": ("year", "integer"), "Month": ("month", "integer")}


def lazy_frame(scan: Scan) -> pl.LazyFrame:
    schema = scan._narrowed(limit=0).to_polars().schema

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        rows = scan._narrowed(limit=limit)
        # Polars means the limit to apply before the predicate.
        if predicate is not None and limit is None:
            rows = narrowed(rows, _translated(predicate, schema))
        if columns is not None:
            tested = [] if predicate is None else predicate.meta.root_names()
            rows = rows._narrowed(
                columns=[identifier(it) for it in dict.fromkeys(columns + tested)]
            )
        for batch in rows._each_batch():
            frame = pl.DataFrame(batch)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else frame.select(frame[name] for name in columns)

    return register_io_source(read, schema=schema)


def _translated(predicate: pl.Expr, schema: pl.Schema) -> Condition:
    # Polars does not promise to keep the form of its expressions, and cannot serialise every one.
    try:
        return _condition(predicate, json.loads(predicate.meta.serialize(format="json")), schema)
    except (pl.exceptions.PolarsError, ArithmeticError, LookupError, RecursionError, ValueError):
        return None


def _inputs(expression: pl.Expr, node: Any) -> list[tuple[pl.Expr, Any]]:
    match node:
        case {"BinaryExpr": {"left": left, "right": right}}:
            nodes = [left, right]
        case {"Function": {"input": nodes}}:
            pass
        case {"Cast": {"expr": inner}}:
            nodes = [inner]
        case _:
            return []
    return list(zip(reversed(expression.meta.pop()), nodes, strict=True))


def _condition(expression: pl.Expr, node: Any, schema: pl.Schema) -> Condition:
    inputs = _inputs(expression, node)
    match node:
        case {"BinaryExpr": {"op": "And" | "LogicalAnd"}} | {
            "Function": {"function": {"Boolean": "AllHorizontal"}}
        }:
            return Logic("AND", [_condition(*it, schema) for it in inputs])
        case {"BinaryExpr": {"op": "Or" | "LogicalOr"}} | {
            "Function": {"function": {"Boolean": "AnyHorizontal"}}
        }:
            return Logic("OR", [_condition(*it, schema) for it in inputs])
        case {"Function": {"function": {"Boolean": "Not"}}}:
            return Logic("NOT", [_condition(*inputs[0], schema)])
        case {"BinaryExpr": {"op": name}} if name in _COMPARISONS:
            operator, (left, right) = _COMPARISONS[name], inputs
            return _compare(left, operator, right, schema) or _compare(
                right, MIRRORED[operator], left, schema
            )
        case {"Function": {"function": {"Boolean": {"IsBetween": {"closed": closed}}}}}:
            ends = zip(_ENDS[closed], inputs[1:], strict=True)
            return Logic(
                "AND", [_compare(inputs[0], operator, end, schema) for operator, end in ends]
            )
        case {"Column": _}:
            column = _column(expression, node, schema)
            return Test(column, "=", [True]) if column else None
    if not inputs or (subject := _column(*inputs[0], schema)) is None:
        return None
    match node.get("Function", {}).get("function"), [_constant(*it) for it in inputs[1:]]:
        case {"Boolean": "IsNull"}, []:
            return Test(subject, "IS NULL")
        case {"Boolean": "IsNotNull"}, []:
            return Logic("NOT", [Test(subject, "IS NULL")])
        case {"Boolean": {"IsIn": _}}, [list(values)]:
            return Test(subject, "IN", values)
        case {"StringExpr": "StartsWith"}, [str(prefix)]:
            return starts_with(subject, prefix)
    return None


def _compare(
    subject: tuple[pl.Expr, Any], operator: str, other: tuple[pl.Expr, Any], schema: pl.Schema
) -> Condition:
    column = _column(*subject, schema)
    return Test(column, operator, [_constant(*other)]) if column else None


def _column(expression: pl.Expr, node: Any, schema: pl.Schema) -> Column | None:
    match node:
        case {"Function": {"function": {"TemporalExpr": str(part)}}} if part in _TIME_PARTS:
            function, kind = _TIME_PARTS[part]
            inner = _column(*_inputs(expression, node)[0], schema)
            return Column(f"{function}({inner.sql})", kind) if inner else None
    if (path := _path(node)) is None:
        return None
    dtype = pl.LazyFrame(schema=schema).select(expression).collect_schema().dtypes()[0]
    kinds = {pl.Boolean: "boolean", pl.Int32: "integer", pl.Int64: "integer", pl.Decimal: "decimal"}
    kinds |= {pl.Float32: "float", pl.Float64: "double", pl.String: "string", pl.Binary: "binary"}
    kinds |= {pl.Date: "date", pl.Datetime: "timestamp"}
    return Column.at(path, kinds.get(dtype.base_type(), "other"))


def _path(node: Any) -> list[str] | None:
    match node:
        case {"Column": str(name)}:
            return [name]
        case {
            "Function": {"input": [inner], "function": {"StructExpr": {"FieldByName": str(name)}}}
        }:
            return None if (parents := _path(inner)) is None else [*parents, name]
    return None


def _constant(expression: pl.Expr, node: Any) -> object:
    """Returns the value of an expression without columns, or `None`."""
    if not _is_constant(node):
        return None
    values = pl.select(expression).to_series()
    # Python's times have no nanoseconds.
    flat = values.explode() if values.dtype.is_nested() and values.dtype != pl.Struct else values
    if len(values) != 1 or (flat.dtype == pl.Datetime and (flat.dt.nanosecond() % 1000 != 0).any()):
        return None
    return values.to_list()[0]


def _is_constant(node: Any) -> bool:
    match node:
        case {"Cast": {"expr": inner}}:
            return _is_constant(inner)
        case {"BinaryExpr": {"left": left, "right": right}}:
            return _is_constant(left) and _is_constant(right)
        case {"Function": {"input": inputs, "function": {"TemporalExpr": _}}}:
            return all(map(_is_constant, inputs))
    return "Literal" in node

"""Turning another engine's condition into a filter that keeps at least the rows that it keeps.

The engine applies its own condition afterwards, so whatever is in doubt is left out of the filter.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from ._scan import Scan
from ._values import identifier, literal

MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_NEGATED |= {"IN": "NOT IN", "IS NULL": "IS NOT NULL", "LIKE": "NOT LIKE"}

_COMPARABLE: dict[str, tuple[type, ...]] = {
    "boolean": (bool,),
    "integer": (int,),
    "decimal": (int, Decimal),
    "float": (int, float),
    "double": (int, float),
    "string": (str,),
    "binary": (bytes,),
    "date": (date,),
    "time": (time,),
    "timestamp": (datetime,),
}


@dataclass(frozen=True)
class Column:
    sql: str
    kind: str
    """A key of `_COMPARABLE`, or anything else for a column that is compared with nothing."""

    @staticmethod
    def at(path: Sequence[str], kind: str) -> "Column":
        return Column(identifier(*path), kind)


@dataclass(frozen=True)
class Test:
    column: Column
    operator: str
    """A key of `_NEGATED`."""
    values: Sequence[Any] = ()


@dataclass(frozen=True)
class Logic:
    operator: Literal["AND", "OR", "NOT"]
    parts: Sequence["Condition"]


Condition: TypeAlias = Test | Logic | None
"""`None` is a condition that does not translate."""


def starts_with(column: Column, prefix: str) -> Test:
    escaped = prefix.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
    return Test(column, "LIKE", [escaped + "%"])


def narrowed(scan: Scan, condition: Condition) -> Scan:
    """Returns `scan` with as much of `condition` as the planner takes."""
    if isinstance(condition, Logic) and condition.operator == "AND":
        for part in condition.parts:
            scan = narrowed(scan, part)
        return scan
    text = _filter(condition, is_negated=False)
    return scan.filter(text) if text is not None and scan._handle.takes(text) else scan


def _filter(condition: Condition, is_negated: bool) -> str | None:
    match condition:
        case Logic("NOT", [part]):
            return _filter(part, not is_negated)
        case Logic(operator, parts):
            texts = [_filter(part, is_negated) for part in parts]
            known = [f"({text})" for text in texts if text is not None]
            if (operator == "AND") != is_negated:
                return " AND ".join(known) or None
            return " OR ".join(known) if len(known) == len(parts) else None
        case Test(column, operator, values) if all(_fits(column, it) for it in values):
            return _test(column, _NEGATED[operator] if is_negated else operator, values)
    return None


def _fits(column: Column, value: object) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        return False
    types = _COMPARABLE.get(column.kind, ())
    return type(value) in types or (datetime in types and isinstance(value, datetime))


def _test(column: Column, operator: str, values: Sequence[Any]) -> str | None:
    if operator.endswith("NULL"):
        return f"{column.sql} {operator}"
    if column.kind == "float":
        # The planner rounds the value to 32 bits, and the engine may not.
        if operator in ("!=", "NOT IN"):
            return None
        operator = {"<": "<=", ">": ">="}.get(operator, operator)
    text = f"{column.sql} {operator} {literal(values if operator.endswith('IN') else values[0])}"
    # Engines differ on how NaN compares, and on whether a null is in no list.
    if column.kind in ("float", "double"):
        text += f" OR isnan({column.sql})"
    return f"{text} OR {column.sql} IS NULL" if operator == "NOT IN" else text

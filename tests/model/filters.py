"""Filters as trees, with their SQL text and their meaning row by row.

Operations carry the names that Iceberg Java gives them.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from model.values import Row, lookup, to_sql

_COMPARISONS = {
    "LT": ("<", operator.lt),
    "LT_EQ": ("<=", operator.le),
    "GT": (">", operator.gt),
    "GT_EQ": (">=", operator.ge),
    "EQ": ("=", operator.eq),
    "NOT_EQ": ("!=", operator.ne),
}
_OPPOSITES = {
    "LT": "GT_EQ",
    "GT": "LT_EQ",
    "EQ": "NOT_EQ",
    "IN": "NOT_IN",
    "IS_NULL": "NOT_NULL",
    "IS_NAN": "NOT_NAN",
    "STARTS_WITH": "NOT_STARTS_WITH",
    "AND": "OR",
}
_OPPOSITES |= {right: left for left, right in _OPPOSITES.items()}


@dataclass(frozen=True)
class Predicate:
    op: str
    column: str
    kind: str
    values: tuple[Any, ...] = ()
    # Tests only a prefix of a string column. Java can say this; Growler's SQL cannot.
    truncated_to: int | None = None

    def __str__(self) -> str:
        column = self.column
        if self.truncated_to:
            column = f"truncate({self.truncated_to}, {column})"
        negation = "NOT " if self.op.startswith("NOT_") else ""
        literals = ", ".join(to_sql(self.kind, value) for value in self.values)
        match self.op:
            case "IS_NULL" | "NOT_NULL":
                return f"{column} IS {negation}NULL"
            case "IS_NAN" | "NOT_NAN":
                return f"{negation}isnan({column})"
            case "IN" | "NOT_IN":
                return f"{column} {negation}IN ({literals})"
            case "STARTS_WITH" | "NOT_STARTS_WITH":
                pattern = re.sub(r"[%_\\]", r"\\\g<0>", self.values[0]) + "%"
                return f"{column} {negation}LIKE {to_sql('string', pattern)}"
        return f"{column} {_COMPARISONS[self.op][0]} {literals}"

    def matches(self, row: Row) -> bool:
        """Python's floats already compare as Growler promises: NaN is unordered, 0.0 is -0.0."""
        value = lookup(row, self.column)
        if value is None or self.op == "IS_NULL":
            return value is None and self.op == "IS_NULL"
        if self.truncated_to:
            value = value[: self.truncated_to]
        match self.op:
            case "NOT_NULL":
                return True
            case "IS_NAN" | "NOT_NAN":
                return (value != value) == (self.op == "IS_NAN")
            case "IN" | "NOT_IN":
                return (value in self.values) == (self.op == "IN")
            case "STARTS_WITH" | "NOT_STARTS_WITH":
                return value.startswith(self.values[0]) == (self.op == "STARTS_WITH")
        return _COMPARISONS[self.op][1](value, self.values[0])

    def but(self, op: str, *values: Any) -> "Predicate":
        """Another test of the same column."""
        return replace(self, op=op, values=values)


@dataclass(frozen=True)
class Compound:
    op: str
    parts: tuple["Filter", ...]

    def __str__(self) -> str:
        if self.op == "NOT":
            return f"NOT ({self.parts[0]})"
        return f" {self.op} ".join(f"({part})" for part in self.parts)

    def matches(self, row: Row) -> bool:
        if self.op == "NOT":
            return _negate(self.parts[0]).matches(row)
        return (all if self.op == "AND" else any)(part.matches(row) for part in self.parts)


Filter = Predicate | Compound


def all_of(*parts: Filter) -> Filter:
    return Compound("AND", parts)


def any_of(*parts: Filter) -> Filter:
    return Compound("OR", parts)


def rewrite(where: Filter, change: Callable[[Predicate], Filter]) -> Filter:
    """Pushes NOT down to the predicates, then replaces each of them."""
    if isinstance(where, Predicate):
        return change(where)
    if where.op == "NOT":
        return rewrite(_negate(where.parts[0]), change)
    return Compound(where.op, tuple(rewrite(part, change) for part in where.parts))


def _negate(where: Filter) -> Filter:
    if isinstance(where, Predicate):
        return replace(where, op=_OPPOSITES[where.op])
    if where.op == "NOT":
        return where.parts[0]
    return Compound(_OPPOSITES[where.op], tuple(map(_negate, where.parts)))

"""The rules by which a plan of a random filter may differ from Java's.

A rule excuses nothing by itself. It restates a predicate, with the same meaning, in a form in which
Java too sees what Growler sees; Growler's plan must then equal Java's plan of the restated filter,
in every file and counter. spec/java-differences.md lists the rules, and
test_java_differences.py shows why each is needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from model.filters import Compound, Filter, Predicate, all_of, any_of, rewrite
from model.partitions import PartitionField

# The fields of every spec that a table has had.
Spec = Sequence[PartitionField]
_JAVA_IN_LIMIT = 200


def prefixes_count_code_points(spec: Spec, p: Predicate) -> Filter:
    if p.op == "STARTS_WITH":
        prefix = p.values[0]
        utf16_length = len(prefix.encode("utf-16-le")) // 2
        if any(len(prefix) < width <= utf16_length for width in _truncate_widths(p, spec)):
            return Compound("NOT", (_outside_prefix(p),))
    return p


def not_like_passes_through_truncate(spec: Spec, p: Predicate) -> Filter:
    if p.op != "NOT_STARTS_WITH":
        return p
    widths = [width for width in _truncate_widths(p, spec) if len(p.values[0]) <= width]
    return all_of(p, *(_outside_prefix(replace(p, truncated_to=width)) for width in widths))


def nulls_do_not_stop_pruning(spec: Spec, p: Predicate) -> Filter:
    # Here no file holds both a null and a value, and two ranges would prune more than `!=` does.
    if p.kind == "date" and PartitionField("day", p.column) in spec:
        return p
    if p.op == "NOT_STARTS_WITH":
        return all_of(p, _outside_prefix(p))
    if p.op in ("NOT_EQ", "NOT_IN"):
        return all_of(p, *(_below_or_above(p, value) for value in p.values))
    return p


def nulls_never_match(spec: Spec, p: Predicate) -> Filter:
    return p if p.op == "IS_NULL" else all_of(p, p.but("NOT_NULL"))


def nan_is_unordered(spec: Spec, p: Predicate) -> Filter:
    return all_of(p, p.but("NOT_NAN")) if _is_float(p) and p.op in ("GT", "GT_EQ") else p


def zeros_are_equal(spec: Spec, p: Predicate) -> Filter:
    if not _is_float(p) or 0 not in p.values:
        return p
    if p.op in ("LT", "GT_EQ"):
        return p.but(p.op, -0.0)
    if p.op in ("LT_EQ", "GT"):
        return p.but(p.op, 0.0)
    return p.but("IN" if p.op in ("EQ", "IN") else "NOT_IN", *p.values, -0.0, 0.0)


def long_lists_use_bounds(spec: Spec, p: Predicate) -> Filter:
    if p.op != "IN":
        return p
    starts = range(0, len(p.values), _JAVA_IN_LIMIT)
    return any_of(*(p.but("IN", *p.values[start : start + _JAVA_IN_LIMIT]) for start in starts))


Rule = Callable[[Spec, Predicate], Filter]
# In this order, since the later rules also apply to what the earlier ones add.
RULES: list[Rule] = [
    prefixes_count_code_points,
    not_like_passes_through_truncate,
    nulls_do_not_stop_pruning,
    nulls_never_match,
    nan_is_unordered,
    zeros_are_equal,
    long_lists_use_bounds,
]


def restate(where: Filter, spec: Spec, rules: Sequence[Rule] = RULES) -> Filter:
    for rule in rules:
        where = rewrite(where, partial(rule, spec))
    return where


def _truncate_widths(p: Predicate, spec: Spec) -> list[int]:
    return [f.width for f in spec if f.width and (f.transform, f.source) == ("truncate", p.column)]


def _is_float(p: Predicate) -> bool:
    return p.kind in ("float", "double")


def _below_or_above(p: Predicate, value: object) -> Filter:
    nan = [p.but("IS_NAN")] if _is_float(p) else []
    return any_of(p.but("LT", value), p.but("GT", value), *nan)


def _outside_prefix(p: Predicate) -> Filter:
    prefix = p.values[0]
    return any_of(p.but("LT", prefix), p.but("GT_EQ", prefix[:-1] + chr(ord(prefix[-1]) + 1)))

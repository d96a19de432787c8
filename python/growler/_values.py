"""Python's values as cells of a row, as literals of a filter, and as column types."""

import enum
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias
from uuid import UUID

from .errors import _of_kind

Fields: TypeAlias = Mapping[tuple[str, ...], bool]
"""The lower-case path of each column and nested field, and whether it is a struct."""

_QUOTED_OR_PLACEHOLDER = re.compile(
    r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::|:([^\W\d]\w*)""", re.DOTALL
)


def bind(filter: str, /, **values: object) -> str:
    """Puts values in a filter or an assignment, so that no text of theirs is read as SQL.

    Each `:name` takes the value of that name, and a list or a set becomes the list of an `IN`:

        table.scan(bind("country = :country AND id IN :ids", country=text, ids=[1, 2]))
    """
    unused = set(values)

    def replace(match: re.Match[str]) -> str:
        if (name := match[1]) is None:
            return match[0]
        if name not in values:
            raise _of_kind("InvalidInput", f"no value is given for `:{name}`")
        unused.discard(name)
        value = plain(values[name])
        if any(map(is_nan, value if isinstance(value, list) else [value])):
            cause = "pandas uses NaN for a missing value; give None, or 'nan' for the number"
            raise _of_kind("InvalidInput", f"`:{name}` holds a NaN, which is ambiguous: {cause}")
        # The spaces keep a minus sign from joining one before it, which would start a comment.
        return f" {literal(value)} "

    bound = _QUOTED_OR_PLACEHOLDER.sub(replace, filter)
    if unused:
        raise _of_kind("InvalidInput", f"the filter has no `:{min(unused)}` outside quotes")
    return bound


def literal(value: object) -> str:
    match value := plain(value):
        case None | bool():
            return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
        case int() | float() | Decimal() if isinstance(value, int) or math.isfinite(value):
            return str(value)
        case bytes():
            return f"X'{value.hex()}'"
        case list():
            return f"({', '.join(map(literal, value))})"
        case dict():
            raise _of_kind("InvalidInput", "a dictionary cannot be written in a filter")
    return "'" + str(to_cell(value)).replace("'", "''") + "'"


def is_nan(value: object) -> bool:
    return isinstance(number := plain(value), float) and math.isnan(number)


def identifier(*path: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in path)


def is_of(value: object, library: str, name: str) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def plain(value: Any) -> Any:
    """Returns a value of NumPy, pandas or a subclass as the standard type that holds it."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if value is None or (pandas and (value is pandas.NaT or value is pandas.NA)):
        return None
    if numpy and isinstance(value, numpy.datetime64):
        coarser = value.astype("datetime64[us]")
        is_finer = coarser != value and not numpy.isnat(value)
        return str(value) if is_finer else (value if "[D]" in value.dtype.str else coarser).item()
    if numpy and isinstance(value, numpy.bool_):
        return bool(value)
    match value:
        case enum.Enum():
            return plain(value.value)
        case bool() | Decimal() | date() | time() | UUID():
            return value
        case str():
            return str.__str__(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case Mapping():
            return dict(value)
        case Integral() if not (numpy and isinstance(value, numpy.timedelta64)):
            return int(value)
        case Real() if not isinstance(value, Integral):
            return float(value)
        case _ if hasattr(value, "as_py"):
            return plain(value.as_py())
        case tuple() if hasattr(value, "_asdict"):
            return value._asdict()
        case _ if hasattr(value, "__dataclass_fields__"):
            return {name: getattr(value, name) for name in value.__dataclass_fields__}
        case Iterable() if hasattr(value, "columns"):
            raise _of_kind("InvalidInput", "a frame is not a value; take one of its columns")
        case Iterable() if is_of(value, "polars", "Series"):
            return _list_of_polars(value)
        case Iterable():
            return list(value)
    raise _of_kind(
        "InvalidInput", f"no Iceberg type holds a {type(value).__name__}", value=repr(value)
    )


def _list_of_polars(series: Any) -> list[Any]:
    """Times with nanoseconds become text, since Python's own types would drop those."""
    has_nanos = re.match(r"Time$|Datetime.*'ns'", str(series.dtype))
    if has_nanos and (series.dt.nanosecond() % 1000 != 0).any():
        series = series.dt.to_string("iso:strict")
    return list(series)


def copied(value: object) -> Any:
    """Returns `value` in standard types at every depth, with no part that can still change."""
    match value := plain(value):
        case dict():
            return {key: copied(it) for key, it in value.items()}
        case list():
            return list(map(copied, value))
    return value


def to_cell(value: object) -> object:
    """Returns a value that the native module takes. Times, decimals and UUIDs pass as text."""
    match value := plain(value):
        case date() | time():
            return value.isoformat()
        case Decimal() | UUID():
            return str(value)
    return value


def columns_of(
    rows: Sequence[Mapping[Any, Any]], known: Fields, parents: tuple[str, ...] = ()
) -> dict[str, str]:
    """Maps the name of each key of `rows` that is not `known` to a definition, as `"id" long`."""
    new = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        path, values = (*parents, str(key)), [row.get(key) for row in rows]
        lowered = tuple(name.lower() for name in path)
        if lowered not in known:
            new[identifier(*path)] = f"{identifier(*path)} {_type_of('.'.join(path), values)}"
        elif known[lowered]:
            new |= columns_of([it for it in values if isinstance(it, dict)], known, path)
        elif (*lowered, "element") in known:
            items = [{"element": item} for it in values if isinstance(it, list) for item in it]
            new |= columns_of(items, known, path)
    return new


def check_times(column: str, samples: Iterable[object]) -> None:
    """Refuses objects of which pyarrow would drop a part, as it gives them all one type."""
    values = [it for it in map(plain, samples) if it is not None and not is_nan(it)]
    kinds = sorted(set(map(_kind_of, values)))
    if kinds == ["list"]:
        return check_times(column, (item for value in values for item in value))
    if kinds == ["struct"]:
        for key in {key for value in values for key in value}:
            check_times(column, (value.get(key) for value in values))
        return
    if len(kinds) > 1 and any(isinstance(it, date | time) for it in values):
        cause = f"its values are {' and '.join(kinds)}; convert them to one type"
    elif any(getattr(it, "nanosecond", 0) for it in values):
        cause = "its objects have nanoseconds; convert them with `pandas.to_datetime`"
    elif any(isinstance(it, time) and it.tzinfo for it in values):
        cause = "its times of day have a zone, which no Iceberg type holds"
    else:
        return
    raise _of_kind("InvalidInput", f"column `{column}`: {cause}", column=column)


def _type_of(column: str, samples: Iterable[object]) -> str:
    values = [value for value in map(plain, samples) if value is not None]
    # pandas marks missing text and times with NaN.
    values = [it for it in values if not is_nan(it)] or values
    kinds = {_kind_of(value) for value in values}
    match sorted(kinds):
        case ["double", "long"]:
            return "double"
        case ["decimal"] | ["decimal", "long"]:
            exponents = (Decimal(it).as_tuple().exponent for it in values)
            return f"decimal(38,{max([0, *(-it for it in exponents if isinstance(it, int))])})"
        case ["list"]:
            return f"list<{_type_of(column, (item for value in values for item in value))}>"
        case ["struct"] if any(values):
            return f"struct<{', '.join(columns_of(values, {}).values())}>"
        case [kind] if kind != "struct":
            return kind
    cause = f"its values are {' and '.join(sorted(kinds))}" if len(kinds) > 1 else "it has no value"
    message = f"column `{column}`: {cause}, so its type is unknown; declare the column"
    raise _of_kind("InvalidInput", message, column=column)


def _kind_of(value: object) -> str:
    if isinstance(value, datetime):
        return "timestamp" if value.utcoffset() is None else "timestamptz"
    kinds = {bool: "boolean", int: "long", float: "double", Decimal: "decimal", str: "string"}
    kinds |= {
        bytes: "binary",
        date: "date",
        time: "time",
        UUID: "uuid",
        list: "list",
        dict: "struct",
    }
    return next(kind for of, kind in kinds.items() if isinstance(value, of))

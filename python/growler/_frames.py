"""Other libraries' frames as Arrow streams, without what their own exports would lose."""

import re
from typing import Any

from . import _native
from ._values import check_times, is_of
from .errors import _of_kind

_COLUMNS = [("pandas", "Series"), ("polars", "Series"), ("pyarrow", "ChunkedArray")]


def is_frame(rows: object) -> bool:
    return hasattr(type(rows), "__arrow_c_stream__") or is_of(rows, "polars", "LazyFrame")


def reader_of(frame: Any, may_be_reused: bool) -> _native.Reader:
    if any(is_of(frame, *kind) for kind in _COLUMNS):
        raise TypeError(f"a {type(frame).__name__} is one column; put it in a frame or a table")
    if is_of(frame, "duckdb", "DuckDBPyRelation"):
        return _from_duckdb(frame)
    if is_of(frame, "pandas", "DataFrame"):
        frame = _from_pandas(frame)
    elif is_of(frame, "polars", "DataFrame") or is_of(frame, "polars", "LazyFrame"):
        frame = _from_polars(frame)
    elif not is_frame(frame):
        raise TypeError(f"the first item was a frame, and a later one is a {type(frame).__name__}")
    return _native.Reader(frame, may_be_reused)


def _from_duckdb(relation: Any) -> _native.Reader:
    """Marks the end of the rows, since a stream that DuckDB cuts short ends as a whole one does."""
    one_row = relation.limit(0).aggregate("count(*)")
    end = one_row.project("NULL, " * len(relation.columns) + "true")
    cause = (
        "another query on the same DuckDB connection has cut the rows short; give each thread its "
        "own `cursor()`"
    )
    return _native.Reader.until_mark(relation.project("*, false").union(end), cause)


def _from_polars(frame: Any) -> Any:
    types = frame.collect_schema()
    for name, type in types.items():
        # Polars would export the addresses of Python's objects.
        if found := re.search(r"^Object$|U?Int128(?!\w*')", str(type)):
            cause = f"no Iceberg type holds Polars' {found[0]}; cast it, or give dictionaries"
            raise _of_kind("InvalidInput", f"column `{name}`: {cause}", column=name)
    is_lazy = is_of(frame, "polars", "LazyFrame")
    # Polars exports a column of the type Null in a form that only pyarrow takes.
    if "Null" in str(types.dtypes()):
        return (frame.collect() if is_lazy else frame).to_arrow()
    return frame.collect_batches() if is_lazy else frame


def _from_pandas(frame: Any) -> Any:
    """Makes the named levels of the index columns, and leaves out row numbers."""
    import pandas
    import pyarrow

    columns = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and len(values) and not pandas.api.types.is_integer_dtype(values):
            cause = (
                "the frame's index has values and no name; name it with `rename_axis`, or drop it"
            )
            raise _of_kind("InvalidInput", f"{cause} with `reset_index(drop=True)`")
        # `set_index(drop=False)` leaves the column too.
        if name is not None and not (name in frame and values.equals(pandas.Index(frame[name]))):
            columns.append((name, values))
    arrays, names = [], []
    for name, values in [*columns, *frame.items()]:
        try:
            if isinstance(name, tuple):
                raise TypeError("its name has several levels")
            if isinstance(values.dtype, pandas.PeriodDtype):
                raise TypeError("no Iceberg type holds periods; `to_timestamp()` gives times")
            array = pyarrow.array(values, from_pandas=True)
            if values.dtype == object and re.search("date|time", str(array.type)):
                check_times(str(name), values)
            # As for dictionaries, leave room for larger values than these.
            if values.dtype == object and pyarrow.types.is_decimal128(array.type):
                array = array.cast(pyarrow.decimal128(38, array.type.scale))
            arrays.append(array)
        except (pyarrow.ArrowException, TypeError, OverflowError) as error:
            raise _of_kind("InvalidInput", f"column `{name}`: {error}", column=str(name)) from None
        names.append(str(name))
    return pyarrow.table(arrays, names=names)

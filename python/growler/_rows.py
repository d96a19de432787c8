"""Rows on their way in: frames, streams, dictionaries and files."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Protocol, TypeAlias, Unpack

from . import _native
from ._connection import Connection
from ._options import Location, Reading, checked
from ._values import columns_of, copied, plain
from .errors import GrowlerError, _of_kind

_SAMPLED_DICTS = 10_000
_COLUMNS = [("pandas", "Series"), ("polars", "Series"), ("pyarrow", "ChunkedArray")]


class Files:
    """Files, folders or patterns of Parquet, CSV, JSON Lines or Arrow, as paths or URLs.

    The options are those of the command's `append`, such as `separator`, `types`, `new_only` and
    `rejects`. Without any, a path alone will do in place of this.
    """

    def __init__(self, *sources: Location, **options: Unpack[Reading]) -> None:
        self._sources = [os.fspath(source) for source in sources]
        self._options = checked(options, Reading)

    def _open(self, connection: Connection, settings: Mapping[str, Any]) -> _native.Files:
        return _native.Files(connection.native, self._sources, {**settings, **self._options})


@dataclass(frozen=True)
class WrittenFiles:
    """Data files that are in no snapshot yet. `append` and the overwrites take a list of them."""

    row_count: int
    _description: str = field(repr=False)


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None, /) -> object: ...


class LazyFrame(Protocol):
    def collect_schema(self) -> Any: ...


Input: TypeAlias = (
    ArrowStream | LazyFrame | Files | WrittenFiles | Location | Mapping[str, Any] | Iterable[Any]
)
"""A frame or any Arrow stream; files; a dictionary of columns; or an iterable of dictionaries,
dataclasses, frames, paths or written files."""


@dataclass
class Readers:
    first: _native.Reader
    rest: Iterator[_native.Reader]

    def __iter__(self) -> Iterator[_native.Reader]:
        return chain([self.first], self.rest)


@contextmanager
def restoring_interrupt() -> Iterator[None]:
    """Raises Ctrl-C again if it struck in Python code that feeds an Arrow stream.

    The stream's C interface passes an exception on only as the text of an error.
    """
    try:
        yield
    except GrowlerError as error:
        if re.search(r"Python exception: (?s:.*\n)?KeyboardInterrupt\b", str(error)):
            raise KeyboardInterrupt from None
        raise


@dataclass
class Dicts:
    rows: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.rows

    def new_columns(self, known: Iterable[str] = ()) -> dict[str, str]:
        """Defines the columns of the first rows, other than the `known` ones."""
        # A generator may change what it has yielded.
        samples = [copied(_as_row(row)) for row in islice(self.rows, _SAMPLED_DICTS)]
        self.rows = chain(samples, self.rows)
        return columns_of(samples, known)


Sorted: TypeAlias = Readers | Dicts | Files | list[WrittenFiles]


def sort_out(rows: Input | Sorted) -> Sorted:
    """Finds which kind of input `rows` is. That takes the first item of an iterable."""
    if isinstance(rows, Readers | Dicts | Files):
        return rows
    if isinstance(rows, Mapping):
        return Dicts(_rows_of_columns(rows))
    is_single = isinstance(rows, str | os.PathLike | WrittenFiles) or _is_frame(rows)
    if not (is_single or isinstance(rows, Iterable)):
        raise TypeError(f"rows cannot be taken from a {type(rows).__name__}")
    items: Iterator[Any] = iter([rows] if is_single else rows)  # type: ignore[arg-type]
    for first in items:
        if isinstance(first, str | os.PathLike):
            return Files(first, *items)
        if isinstance(first, WrittenFiles):
            return [first, *items]
        if _is_frame(first):
            return Readers(_reader(first, not is_single), (_reader(it, True) for it in items))
        return Dicts(chain([_as_row(first)], items))
    return Dicts(items)


def _as_row(row: object) -> dict[Any, Any]:
    if not isinstance(values := plain(row), dict):
        raise TypeError(f"a row is a dictionary or a dataclass, and not a {type(row).__name__}")
    return values


def _rows_of_columns(columns: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    def as_list(values: Any) -> Any:
        if _is_of(values, "pandas", "Series"):
            values = values.astype(object).where(values.notna(), None)
        return plain(values)

    lists = {name: as_list(values) for name, values in columns.items()}
    if (
        not all(isinstance(it, list) for it in lists.values())
        or len(set(map(len, lists.values()))) > 1
    ):
        cause = "a dictionary of columns needs lists of one length; put a single row in a list"
        raise _of_kind("InvalidInput", cause)
    return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))


def _is_frame(rows: object) -> bool:
    return hasattr(type(rows), "__arrow_c_stream__") or _is_of(rows, "polars", "LazyFrame")


def _is_of(value: object, library: str, name: str) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def _reader(frame: Any, may_be_reused: bool) -> _native.Reader:
    if any(_is_of(frame, *kind) for kind in _COLUMNS):
        raise TypeError(f"a {type(frame).__name__} is one column; put it in a frame or a table")
    if _is_of(frame, "pandas", "DataFrame"):
        frame = _from_pandas(frame)
    elif _is_of(frame, "polars", "DataFrame") and "Null" in str(frame.dtypes):
        # Polars exports a column of the type Null in a form that only pyarrow takes.
        frame = frame.to_arrow()
    elif _is_of(frame, "polars", "LazyFrame") and "Null" in str(frame.collect_schema().dtypes()):
        frame = frame.collect().to_arrow()
    elif _is_of(frame, "polars", "LazyFrame"):
        frame = frame.collect_batches()
    elif not _is_frame(frame):
        raise TypeError(f"the first item was a frame, and a later one is a {type(frame).__name__}")
    return _native.Reader(frame, may_be_reused)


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
            arrays.append(pyarrow.array(values, from_pandas=True))
        except (pyarrow.ArrowException, TypeError, OverflowError) as error:
            raise _of_kind("InvalidInput", f"column `{name}`: {error}", column=str(name)) from None
        names.append(str(name))
    return pyarrow.table(arrays, names=names)

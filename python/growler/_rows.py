"""Rows on their way in: frames, streams, dictionaries and files."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Protocol, TypeAlias, Unpack

from . import _native
from ._connection import Connection
from ._frames import is_frame, reader_of
from ._options import Location, Reading, checked
from ._values import Fields, columns_of, copied, is_of, plain
from .errors import GrowlerError, _of_kind

_SAMPLED_DICTS = 10_000
_NEEDED = {
    "min_age": "new_only",
    "changed": "new_only",
    "mark_loaded": "new_only",
    "max_rejects": "rejects",
}


class Files:
    """Files, folders or patterns of Parquet, CSV, JSON Lines or Arrow, as paths or URLs.

    The options are those of the command's `append`, such as `separator`, `types`, `new_only` and
    `rejects`. Without any, a path alone will do in place of this.
    """

    def __init__(self, *sources: Location, **options: Unpack[Reading]) -> None:
        self._sources = [os.fspath(source) for source in sources]
        self._options = checked(options, Reading)
        for name, needed in _NEEDED.items():
            if options.get(name) not in (None, False) and not options.get(needed):
                raise _of_kind("InvalidInput", f"`{name}` goes with `{needed}`")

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

    def new_columns(self, known: Fields) -> dict[str, str]:
        """Defines the columns and fields of the first rows, other than the `known` ones."""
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
    is_single = isinstance(rows, str | os.PathLike | WrittenFiles) or is_frame(rows)
    if isinstance(rows, io.IOBase):
        raise TypeError("give a file's path, and not the open file")
    if not (is_single or isinstance(rows, Iterable)):
        raise TypeError(f"rows cannot be taken from a {type(rows).__name__}")
    items: Iterator[Any] = iter([rows] if is_single else rows)  # type: ignore[arg-type]
    for first in items:
        if isinstance(first, str | os.PathLike):
            return Files(first, *items)
        if isinstance(first, Files):
            raise TypeError("give one `Files`, which takes several paths")
        if isinstance(first, WrittenFiles):
            written = [first, *items]
            if not all(isinstance(it, WrittenFiles) for it in written):
                raise TypeError("the first item was written files, and a later one is not")
            return written
        if is_frame(first):
            return Readers(reader_of(first, not is_single), (reader_of(it, True) for it in items))
        return Dicts(chain([_as_row(first)], items))
    return Dicts(items)


def _as_row(row: object) -> dict[Any, Any]:
    if not isinstance(values := plain(row), dict):
        raise TypeError(f"a row is a dictionary or a dataclass, and not a {type(row).__name__}")
    return values


def _rows_of_columns(columns: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    def as_list(values: Any) -> Any:
        if is_of(values, "pandas", "Series"):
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

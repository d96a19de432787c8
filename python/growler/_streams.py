"""Rows on their way out, to any library that reads Arrow."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._connection import Connection
from ._options import Location
from ._reports import html_table

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Schema:
    """A table's columns. Its text is a `schema` for `create`, and `pyarrow.schema` takes it too."""

    def __init__(self, scan: _native.Scan) -> None:
        self._columns = scan.columns()
        self._scan = scan

    @property
    def types(self) -> dict[str, str]:
        """Each column's Iceberg type, by its name."""
        return {name: type for name, type, _ in self._columns}

    @property
    def names(self) -> list[str]:
        """The columns' names, in order."""
        return list(self.types)

    def __arrow_c_schema__(self) -> object:
        return self._scan.schema().__arrow_c_schema__()

    def __repr__(self) -> str:
        return self._scan.schema_text()

    def _repr_html_(self) -> str:
        return html_table(
            (name, type, "not null" * is_required) for name, type, is_required in self._columns
        )


class Rows:
    """Rows that are read anew each time that they are asked for.

    Any reader of Arrow streams takes them as they are, such as DuckDB or another table's `append`.
    """

    def __init__(self, connection: Connection, read: Callable[[], _native.Batches]) -> None:
        self._connection = connection
        self._start = read

    def _read(self) -> _native.Batches:
        return self._start()

    def __arrow_c_schema__(self) -> object:
        return self._read().schema().__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._read().__arrow_c_stream__(requested_schema)

    def _each_batch(self) -> Iterator[_native.Batches]:
        return iter(self._read().next_batch, None)

    def to_batches(self) -> Iterator["pyarrow.RecordBatch"]:
        """Streams the rows as pyarrow's record batches."""
        import pyarrow

        for batch in self._each_batch():
            yield from pyarrow.RecordBatchReader.from_stream(batch)

    def to_arrow(self) -> "pyarrow.Table":
        """Reads all the rows into a pyarrow table."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self._read().collect()).read_all()

    def to_polars(self) -> "polars.DataFrame":
        """Reads all the rows into a Polars frame."""
        import polars

        return polars.DataFrame(self._read().collect())

    def to_pandas(self) -> "pandas.DataFrame":
        """Reads all the rows into a pandas frame, by way of pyarrow.

        Integers and booleans get the types that can hold a null, so that none becomes a float.
        """
        import pandas
        import pyarrow

        nullable = {
            "int32": pandas.Int32Dtype(),
            "int64": pandas.Int64Dtype(),
            "bool": pandas.BooleanDtype(),
        }

        def dtype(type: pyarrow.DataType) -> Any:
            is_special = pyarrow.types.is_nested(type) or isinstance(
                type, pyarrow.BaseExtensionType
            )
            return pandas.ArrowDtype(type) if is_special else nullable.get(str(type))

        return self.to_arrow().to_pandas(types_mapper=dtype)

    def to_pylist(self) -> list[dict[str, Any]]:
        """Reads all the rows into dictionaries, by way of pyarrow."""
        return self.to_arrow().to_pylist()

    def save(
        self, location: Location, *, output_format: str | None = None, for_spreadsheet: bool = False
    ) -> int:
        """Writes the rows to a Parquet, CSV, JSON Lines or Arrow file, and returns their number.

        With `for_spreadsheet`, text such as `=1+1` stays text when a spreadsheet opens the CSV.
        """
        settings = {"output_format": output_format, "for_spreadsheet": for_spreadsheet}
        return _native.save(
            self._read(), self._connection.native, {"location": os.fspath(location), **settings}
        )


class Changes(Rows):
    """The rows that were inserted and deleted between two snapshots."""

    until: int | None
    """The last snapshot that they cover, from which a follower goes on."""

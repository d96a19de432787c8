"""Tables that are known by their folder or URL, and have no catalog."""

import os
import tempfile
from collections.abc import Sequence
from typing import Unpack

from . import _create, _native
from ._connection import Connection
from ._options import (
    Access,
    AdoptionInFolder,
    Age,
    CreatingInFolder,
    Location,
    Size,
    UpkeepInFolder,
    checked,
    only,
)
from ._reports import Maintained, Report
from ._rows import Input, Readers, sort_out
from ._table import Table


def open(location: Location, **access: Unpack[Access]) -> Table:
    """Opens the table in a folder or at a URL, or one version of it by its metadata file.

    `options` are those of the store, such as `{"s3.endpoint": …}`.
    """
    connection = Connection(checked(access, Access))
    return Table(connection, os.fspath(location), connection.native.open(os.fspath(location)))


def create(
    path: Location,
    rows: Input | None = None,
    *,
    schema: object = None,
    exist_ok: bool = False,
    **options: Unpack[CreatingInFolder],
) -> Table:
    """Creates a table in a folder or at a URL, with its first `rows` in the same commit.

    The columns are those of the rows, or of `schema`: text such as `"id long, at timestamptz"`, or
    an Arrow schema. With `exist_ok`, a table that is there is opened, and gets the rows.
    """
    given = checked(options, CreatingInFolder)
    return _create.create(
        Connection(only(given, Access)), os.fspath(path), rows, schema, exist_ok, given
    )


def adopt(folder: Location, table: Location, **options: Unpack[AdoptionInFolder]) -> Report:
    """Makes a table of a folder of Parquet files where they lie, or brings one up to date."""
    given = checked(options, AdoptionInFolder)
    connection = Connection(only(given, Access)).native
    return Report._parse(_native.adopt(connection, os.fspath(folder), os.fspath(table), given))


def maintain(*folders: Location, **options: Unpack[UpkeepInFolder]) -> Maintained:
    """Maintains the tables at any depth of these folders. One that fails is in `failures`."""
    given = checked(options, UpkeepInFolder)
    connection = Connection(only(given, Access)).native
    return Maintained._of(
        *_native.maintain(connection, None, [os.fspath(it) for it in folders], given)
    )


def relocate(location: Location, *, dry_run: bool = False, **access: Unpack[Access]) -> Report:
    """Makes a table that was moved by other means writable where it now is."""
    connection = Connection(checked(access, Access)).native
    return Report._parse(_native.relocate(connection, os.fspath(location), {"dry_run": dry_run}))


def advise(
    rows: Input, filters: Sequence[str], *, size: Size | None = None, span: Age | None = None
) -> Report:
    """Like `Table.advise`, for a frame or a stream that is in no table yet."""
    if not isinstance(source := sort_out(rows), Readers):
        raise TypeError("`advise` takes frames and streams; the command's `advise` takes files")
    with tempfile.TemporaryDirectory() as nowhere:
        table = Connection({}).native.create(nowhere, source.first.schema(), {"is_staged": True})
        settings = {"size": size, "span": span, "readers": iter(source)}
        return Report._parse(_native.advise(table, filters, settings))

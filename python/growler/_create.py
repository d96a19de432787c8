"""Creating a table, in a folder or in a catalog."""

from typing import Any

from . import _native
from ._connection import Connection
from ._options import Committing, Definition, only
from ._rows import Dicts, Files, Input, Readers, Sorted, sort_out
from ._table import Table
from .errors import AlreadyExistsError, NotFoundError, _of_kind


def create(
    connection: Connection,
    address: str,
    input: Input | None,
    schema: object,
    exist_ok: bool,
    options: dict[str, Any],
) -> Table:
    # An Arrow schema can stand where the rows do.
    if (
        schema is None
        and hasattr(input, "__arrow_c_schema__")
        and not hasattr(input, "__arrow_c_stream__")
    ):
        input, schema = None, input
    rows = None if input is None else sort_out(input)
    if rows is None and (given := [name for name, it in only(options, Committing).items() if it]):
        raise _of_kind("InvalidInput", f"`{given[0]}` goes with rows, and there are none")
    try:
        handle = connection.native.open(address) if exist_ok else None
    except NotFoundError:
        handle = None
    if handle is None:
        columns = columns_for(connection, rows, schema)
        settings = only(options, Definition) | {"is_staged": rows is not None}
        try:
            handle = connection.native.create(address, columns, settings)
        except AlreadyExistsError:
            if not exist_ok:
                raise
            handle = connection.native.open(address)
    table = Table(connection, address, handle)
    if rows is not None:
        table._write(rows, only(options, Committing), step="append")
    return table


def columns_for(
    connection: Connection, rows: Sorted | None, schema: object
) -> str | _native.ArrowSchema:
    match rows:
        case _ if schema is not None:
            return schema if isinstance(schema, str) else _native.ArrowSchema(schema)
        case Readers():
            return rows.first.schema()
        case Files():
            return rows._open(connection, {}).schema()
        case Dicts() if columns := rows.new_columns({}):
            return ", ".join(columns.values())
    raise _of_kind(
        "InvalidInput", 'a new table needs rows, or a `schema` such as "id long, at timestamptz"'
    )

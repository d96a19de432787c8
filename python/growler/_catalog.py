"""Tables that are known by a name in a catalog."""

import json
import os
import re
from typing import Any, Unpack

from . import _create, _native
from ._connection import Connection
from ._options import Access, Adoption, Creating, Location, Upkeep, checked
from ._reports import Maintained, Report
from ._rows import Input
from ._table import Table
from .errors import _of_kind


class Catalog:
    """A catalog, from `connect`. A table's name is `namespace.name`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._handle()

    def _handle(self) -> _native.Catalog:
        return self._connection.native.catalog()

    def open(self, name: str) -> Table:
        """Opens a table."""
        return Table(self._connection, name, self._connection.native.open(name))

    def create(
        self,
        name: str,
        rows: Input | None = None,
        *,
        schema: object = None,
        exist_ok: bool = False,
        **options: Unpack[Creating],
    ) -> Table:
        """Like `growler.create`. It also creates the namespace, if that is missing."""
        return _create.create(
            self._connection, name, rows, schema, exist_ok, checked(options, Creating)
        )

    def adopt(self, source: Location, name: str, **options: Unpack[Adoption]) -> Report:
        """Like `growler.adopt`. The source can also be the name of a Hive-style table."""
        settings = checked(options, Adoption)
        return Report._parse(
            _native.adopt(self._connection.native, os.fspath(source), name, settings)
        )

    def register(
        self, name: str, location: Location | None = None, *, take_over: bool = False
    ) -> Table:
        """Gives a name to the table in a folder or a metadata file.

        With `take_over` it becomes the table's only name, and needs no location if it exists.
        """
        place = None if location is None else os.fspath(location)
        if take_over:
            return Table(self._connection, name, self._handle().take_over(name, place))
        if place is None:
            raise _of_kind("InvalidInput", "give the table's folder or metadata file")
        return Table(self._connection, name, self._handle().register(name, place))

    def rename(self, name: str, new_name: str) -> None:
        """Renames a table. Its files stay where they are."""
        self._handle().rename(name, new_name)

    def drop(self, name: str) -> None:
        """Removes a table's name, and none of its files."""
        self._handle().drop(name)

    def purge(self, name: str, *, dry_run: bool = False) -> Report:
        """Removes a table's name, and deletes the files that are its alone."""
        return Report._parse(self._handle().purge(name, dry_run))

    def list_tables(self, namespace: str) -> list[str]:
        """Returns the full names of the tables directly in a namespace."""
        return self._handle().list_tables(namespace)

    def list_views(self, namespace: str) -> list[str]:
        """Returns the full names of the views directly in a namespace."""
        return self._handle().list_views(namespace)

    def view(self, name: str) -> Report:
        """Describes a view: its `schema`, and its `queries` in each dialect."""
        if (view := self._handle().view(name)) is None:
            raise _of_kind("NotFound", f"there is no view {name}")
        return Report._parse(view)

    def list_namespaces(self, parent: str | None = None) -> list[str]:
        """Returns the namespaces at the top, or directly in `parent`."""
        return self._handle().list_namespaces(parent)

    def create_namespace(self, name: str) -> None:
        """Creates a namespace."""
        self._handle().create_namespace(name)

    def drop_namespace(self, name: str) -> None:
        """Removes an empty namespace."""
        self._handle().drop_namespace(name)

    def maintain(self, *names: str, **options: Unpack[Upkeep]) -> Maintained:
        """Maintains these tables and namespaces, or all. A table that fails is in `failures`."""
        settings = checked(options, Upkeep)
        return Maintained._of(
            *_native.maintain(self._connection.native, None, list(names), settings)
        )


def connect(
    catalog: str | None = None, *, warehouse: Location | None = None, **access: Unpack[Access]
) -> Catalog:
    """Connects to a catalog: by a URI, by its name in the config file, or to the default one.

    A URI is `sqlite:FILE`, `postgres://…`, `glue:`, `thrift://…`, a REST catalog's `https://…`, or
    an S3 Tables ARN. `options` have the names that pyiceberg gives them.
    """
    if (name := catalog or _native.Connection.default_catalog()) is None:
        raise _of_kind("InvalidInput", "name a catalog, or set GROWLER_CATALOG")
    folder = None if warehouse is None else os.fspath(warehouse)
    return Catalog(Connection(_from_anywhere(name, folder) | checked(access, Access)))


def _from_anywhere(catalog: str, warehouse: str | None) -> dict[str, Any]:
    """Makes paths absolute, since a fork or a pickle connects again, perhaps in another folder."""
    sqlite = re.fullmatch(r"(sqlite[^:]*:)(?:///)?([^/:?][^?]*)(.*)", catalog)
    if sqlite and os.path.isdir(os.path.dirname(sqlite[2]) or "."):
        catalog = sqlite[1] + os.path.abspath(sqlite[2]) + sqlite[3]
    # A REST catalog's warehouse is often only a name.
    is_folder = catalog.startswith(("sqlite", "postgres", "thrift:", "glue:")) and ":" in catalog
    if warehouse and is_folder and ":" not in warehouse:
        warehouse = os.path.abspath(warehouse)
    return {"catalog": catalog, "warehouse": warehouse}


def check(
    place: Location | None = None, *, catalog: str | None = None, **access: Unpack[Access]
) -> list[Report]:
    """Tries a catalog, and the store of a table or a folder. A step that fails has an `error`."""
    settings = {"catalog": catalog, "place": None if place is None else os.fspath(place)}
    return list(map(Report, json.loads(_native.check(settings | checked(access, Access)))))

"""The handle of one table."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from html import escape
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from . import _native
from ._connection import Connection, PerProcess
from ._options import (
    Age,
    Alteration,
    Committing,
    Compaction,
    Feed,
    FeedCommitting,
    Location,
    Names,
    NewRef,
    Retention,
    Running,
    Size,
    Upkeep,
    Version,
    Writing,
    as_filter,
    checked,
    only,
)
from ._reports import Checkup, Commit, Maintained, Report, html_table
from ._rows import Dicts, Files, Input, Readers, WrittenFiles, restoring_interrupt, sort_out
from ._scan import Scan
from ._streams import Changes, Rows, Schema
from ._transaction import Transaction, checkpoint_texts
from .errors import _of_kind

if TYPE_CHECKING:
    import polars
    import pyarrow.dataset


class Connected(Protocol):
    _connection: Connection


class Table:
    """An Iceberg table. It reads the version that it last loaded or committed, until `refresh`.

    Threads can share one. After a fork or a pickling it loads the latest version. A pickle holds
    the options that it was opened with.

    A change of rows takes `branch`, `checkpoint`, `snapshot_properties`, `dry_run`, `memory`,
    `add_columns` and `truncate_nanos`.
    """

    def __init__(self, connection: Connection, address: str, table: _native.Table) -> None:
        self._connection = connection
        is_whole = connection.has_catalog or "://" in address or address.startswith(("/", "file:"))
        self._address = address if is_whole else os.path.abspath(address)
        self._opened = PerProcess(table)
        self._uuid = table.uuid()

    @property
    def _handle(self) -> _native.Table:
        return self._opened.get(self._open_again)

    def _open_again(self) -> _native.Table:
        table = self._connection.native.open(self._address)
        if self._uuid not in (None, table.uuid()):
            cause = "the table was replaced by another since it was opened"
            raise _of_kind("Conflict", f"{self._address}: {cause}", self._address)
        return table

    def refresh(self) -> None:
        """Loads the latest version."""
        self._handle.refresh()

    def describe(self) -> Report:
        """Returns the table's layout and totals, such as `partition_by` and `total_records`."""
        return Report._parse(self._handle.describe())

    @property
    def schema(self) -> Schema:
        """The current columns."""
        return Schema(self._handle.scan())

    @property
    def snapshot_id(self) -> int | None:
        """The head of main, or `None` before the first commit of rows."""
        return self._handle.scan().snapshot_id()

    @property
    def properties(self) -> dict[str, str]:
        """A copy of the table's properties. `alter` changes them."""
        return json.loads(self._handle.properties())

    def checkpoints(self, branch: str = "main") -> dict[str, str]:
        """Returns the value of each checkpoint, other than Growler's own."""
        values = json.loads(self._handle.checkpoints(branch))
        return {name: value for name, value in values.items() if not name.startswith("growler.")}

    def inspect(self, name: str, **version: Unpack[Version]) -> Rows:
        """Returns a metadata table, such as `snapshots`, `files` or `partitions`."""
        scan = self.scan(**version)
        return Rows(self._connection, lambda: self._handle.inspect(name, scan._handle))

    def __repr__(self) -> str:
        return f"Table({self._address!r})"

    def _repr_html_(self) -> str:
        facts = [(key.replace("_", " "), it) for key, it in self.describe().items() if it]
        return f"<b>{escape(self._address)}</b>{html_table(facts)}{self.schema._repr_html_()}"

    # Reading

    def scan(
        self,
        where: str | None = None,
        *,
        columns: Names | None = None,
        limit: int | None = None,
        since: int | None = None,
        appends_only: bool = False,
        **version: Unpack[Version],
    ) -> Scan:
        """Chooses rows by a SQL condition on the table's own columns, and reads nothing yet.

        One of `snapshot`, `ref` and `as_of` travels in time. `since` takes only the rows that were
        appended after that snapshot, and with `appends_only` passes over other changes.
        """
        if len(version) > 1 and sum(it is not None for it in version.values()) > 1:
            raise _of_kind("InvalidInput", "give only one of `snapshot`, `ref` and `as_of`")
        if appends_only and since is None:
            raise _of_kind("InvalidInput", "`appends_only` goes with `since`")
        rows = {
            "where": None if where is None else as_filter(where),
            "columns": columns,
            "limit": limit,
        }
        rows |= {"since": since, "appends_only": appends_only}
        return Scan(self._connection, self._handle.scan(), (checked(version, Version), rows))

    def count(self, where: str | None = None, **version: Unpack[Version]) -> int:
        """Counts the rows that match."""
        return self.scan(where, **version).count()

    def changes(
        self,
        since: int | None = None,
        *,
        on: Names | None = None,
        net: bool = False,
        before: bool = True,
    ) -> Changes:
        """See `Scan.changes`, which also takes a filter, columns and a last version."""
        return self.scan().changes(since, on=on, net=net, before=before)

    def to_polars(self, **version: Unpack[Version]) -> "polars.LazyFrame":
        """Returns a lazy frame whose filters, columns and limit reach the planner."""
        from ._polars import lazy_frame

        return lazy_frame(self.scan(**version))

    def to_dataset(self, **version: Unpack[Version]) -> "pyarrow.dataset.Dataset":
        """Returns a pyarrow dataset for DuckDB, whose filters and columns reach the planner."""
        from ._dataset import ScanDataset

        return ScanDataset(self.scan(**version))

    # Changing rows

    def append(self, rows: Input, **options: Unpack[Committing]) -> Commit:
        """Adds rows: a frame or any Arrow stream, dictionaries, or files. Columns match by name."""
        return self._write(rows, checked(options, Committing), step="append")

    def overwrite(self, rows: Input, where: str, **options: Unpack[Committing]) -> Commit:
        """Replaces the rows that match `where`, which the new ones must match too.

        `"true"` replaces them all.
        """
        return self._write(
            rows, checked(options, Committing), step="overwrite", where=as_filter(where)
        )

    def overwrite_partitions(
        self, rows: Input, by: str | None = None, **options: Unpack[Committing]
    ) -> Commit:
        """Replaces the partitions that get rows: the table's, or those of a spec `by`."""
        return self._write(rows, checked(options, Committing), step="overwrite_partitions", by=by)

    def upsert(
        self, rows: Input, on: Names | None = None, **options: Unpack[FeedCommitting]
    ) -> Commit:
        """Adds rows, each in place of any with the same key, by default the identifier fields.

        `missing` says what a replaced row gets in a column that the input lacks. `latest_by`,
        `delete_when`, `tombstone` and `ignore_columns` apply a database's change feed.
        """
        given = checked(options, FeedCommitting)
        return self._write(rows, given, step="upsert", on=on, **only(given, Feed))

    def delete_keys(
        self, keys: Input, on: Names | None = None, **options: Unpack[Committing]
    ) -> Commit:
        """Deletes the rows that have these keys. `on` defaults to the identifier fields."""
        return self._write(
            keys, checked(options, Committing), step="delete_keys", on=on, missing="null"
        )

    def delete(self, where: str, **options: Unpack[Committing]) -> Commit:
        """Deletes the rows that match."""
        return self._commit(
            checked(options, Committing), lambda it: it.delete(where, **only(options, Writing))
        )

    def update(
        self, where: str, set: Mapping[str, object] | Names, **options: Unpack[Committing]
    ) -> Commit:
        """Sets columns in the rows that match: `{"paid": True}`, or SQL such as `"n = n + 1"`."""
        return self._commit(
            checked(options, Committing), lambda it: it.update(where, set, **only(options, Writing))
        )

    def write_files(
        self, rows: Input, *, memory: Size | None = None, truncate_nanos: bool = False
    ) -> WrittenFiles:
        """Writes data files and commits nothing, so that many workers can share one commit."""
        if not isinstance(source := sort_out(rows), Readers | Dicts):
            raise TypeError("`write_files` takes frames, streams and dictionaries")
        settings = {"memory": memory, "truncate_nanos": truncate_nanos}
        are_dicts = isinstance(source, Dicts)
        with restoring_interrupt():
            written = _native.write_files(self._handle, iter(source), are_dicts, settings)
        return WrittenFiles(*written)

    def transaction(
        self, *, branch: str = "main", snapshot_properties: Mapping[str, object] | None = None
    ) -> Transaction:
        """Starts several changes that share one commit."""
        settings = {"branch": branch, "snapshot_properties": snapshot_properties}
        return Transaction(self._connection, self._handle, settings)

    def alter(self, **changes: Unpack[Alteration]) -> None:
        """Changes columns, partitioning, order, properties or the format version, in one commit.

        For example: `alter(add="note string", rename={"ts": "at"}, partition_by="day(at)")`.
        """
        self._commit({}, lambda it: it.alter(**changes))

    def _write(self, input: Input, options: dict[str, Any], **step: Any) -> Commit:
        rows = sort_out(input)
        if not isinstance(rows, Files) or (options.get("snapshot_properties") is not None):
            return self._commit(
                options, lambda it: it._take(rows, **step, **only(options, Writing))
            )
        settings = options | step
        if options.get("checkpoint") is not None:
            settings["checkpoint"] = checkpoint_texts(*options["checkpoint"])
        return Commit._parse(rows._open(self._connection, settings).load(self._handle, settings))

    def _commit(self, options: dict[str, Any], step: Callable[[Transaction], None]) -> Commit:
        with Transaction(self._connection, self._handle, options) as transaction:
            if options.get("checkpoint") is not None:
                transaction.checkpoint(*options["checkpoint"])
            step(transaction)
            return transaction.commit(dry_run=options.get("dry_run", False))

    # Branches, tags and history

    def create_branch(self, name: str, **options: Unpack[NewRef]) -> None:
        """Creates a branch, by default at the head of main."""
        self._handle.create_ref(name, False, self._new_ref(checked(options, NewRef)))

    def create_tag(self, name: str, **options: Unpack[NewRef]) -> None:
        """Creates a tag, by default at the head of main."""
        self._handle.create_ref(name, True, self._new_ref(checked(options, NewRef)))

    def set_retention(self, name: str, **rules: Unpack[Retention]) -> None:
        """Gives a branch or a tag its own rules for expiry."""
        self._handle.set_retention(name, checked(rules, Retention))

    def drop_ref(self, name: str) -> None:
        """Removes a branch or a tag. Its snapshots stay until they expire."""
        self._handle.drop_ref(name)

    def fast_forward(self, branch: str, to: str) -> None:
        """Moves `branch` up to the ref `to`, which must have all of its snapshots."""
        self._handle.fast_forward(branch, to)

    def publish(self, branch: str, *, onto: str = "main", **options: Unpack[Running]) -> Report:
        """Gives main the commits of `branch`, all or none, even if main has moved on."""
        return Report._parse(self._handle.publish(branch, onto, checked(options, Running)))

    def rollback(
        self, *, branch: str = "main", force: bool = False, **version: Unpack[Version]
    ) -> int:
        """Puts the rows back as they were, and returns the number of commits that this undoes."""
        if (snapshot := self._new_ref(checked(version, Version))["snapshot"]) is None:
            raise _of_kind("InvalidInput", "give one of `snapshot`, `ref` and `as_of`")
        return self._handle.rollback(branch, snapshot, force)

    def revert(self, snapshot: int, *, branch: str = "main", **options: Unpack[Running]) -> Commit:
        """Undoes one commit, and keeps those after it."""
        return Commit._parse(self._handle.revert(snapshot, branch, checked(options, Running)))

    def _new_ref(self, options: dict[str, Any]) -> dict[str, Any]:
        version = only(options, Version)
        if all(it is None for it in version.values()):
            return options | {"snapshot": None}
        self.refresh()
        return options | {"snapshot": self.scan(**version).snapshot_id}

    # Maintenance

    def maintain(self, **options: Unpack[Upkeep]) -> Maintained:
        """Does whichever of compaction, indexing, expiry and cleaning pays."""
        settings = checked(options, Upkeep)
        outcome = Maintained._of(
            *_native.maintain(self._connection.native, self._handle, [], settings)
        )
        for error in outcome.failures.values():
            raise error
        return outcome

    def compact(self, where: str | None = None, **options: Unpack[Compaction]) -> Report:
        """Rewrites small, unordered and partly deleted files. No row changes."""
        return Report._parse(
            _native.compact(self._handle, {"where": where, **checked(options, Compaction)})
        )

    def expire(
        self,
        older_than: Age | date | None = None,
        keep: int | None = None,
        **options: Unpack[Running],
    ) -> Report:
        """Removes snapshots of an age or from before a time, and the files that only they need."""
        settings = {**_cutoff(older_than), "keep": keep, **checked(options, Running)}
        return Report._parse(_native.expire(self._handle, settings))

    def clean(self, older_than: Age | date | None = None, **options: Unpack[Running]) -> Report:
        """Deletes orphan files, by default of three days or more. No write may take that long."""
        return Report._parse(
            _native.clean(self._handle, _cutoff(older_than) | checked(options, Running))
        )

    def index(self, *, drop: bool = False, memory: Size | None = None) -> Report:
        """Builds or drops the plan index. A large table gets one without this."""
        return Report._parse(_native.index(self._handle, {"drop": drop, "memory": memory}))

    def erase(self, where: str, **options: Unpack[Running]) -> Report:
        """Removes rows for good, from every snapshot and file. Snapshots that had them are lost.

        This cannot be undone. `dry_run=True` lists those snapshots.
        """
        return Report._parse(
            _native.erase(self._handle, as_filter(where), checked(options, Running))
        )

    def copy(
        self,
        target: Location,
        *,
        catalog: Connected | None = None,
        options: Mapping[str, object] | None = None,
        location: str | None = None,
        current: bool = False,
        **running: Unpack[Running],
    ) -> Report:
        """Copies the table with its history, or brings a copy up to date.

        The target is reached like this table, unless it has a `catalog` or `options` of its own.
        """
        to = self._connection if options is None else Connection({"options": options})
        to = to if catalog is None else catalog._connection
        settings = {"location": location, "current": current, **checked(running, Running)}
        return Report._parse(_native.copy(self._handle, to.native, os.fspath(target), settings))

    def doctor(self) -> Checkup:
        """Finds what makes the table slow or large, from its metadata alone."""
        report, text, page = _native.doctor(self._handle)
        checkup = Checkup._parse(report, text)
        checkup._page = page
        return checkup

    def advise(
        self, filters: Sequence[str], *, size: Size | None = None, span: Age | None = None
    ) -> Report:
        """Tries layouts on a sample, for typical filters. The first of the `layouts` is the best.

        `size` and `span` say how large the table will grow, and over how long a time.
        """
        return Report._parse(_native.advise(self._handle, filters, {"size": size, "span": span}))


def _cutoff(older_than: Age | date | None) -> dict[str, Any]:
    return {"before" if isinstance(older_than, date) else "older_than": older_than}

"""Scans, their plans and their tasks."""

from functools import cached_property
from typing import Any

from . import _native
from ._connection import Connection, PerProcess
from ._options import Names, Size, as_filter
from ._reports import Report
from ._streams import Changes, Rows, Schema
from .errors import _of_kind


class Scan(Rows):
    """Some rows and columns of one version of a table. Later commits do not change them.

    A scan pickles, with the options that reach its store.
    """

    def __init__(
        self, connection: Connection, whole: _native.Scan, settings: tuple[dict[str, Any], ...]
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._whole = PerProcess(whole)
        self._description: str | None = None

    def _described(self) -> str:
        if self._description is None:
            assert self._whole.latest is not None
            self._description = self._whole.latest.detach()
        return self._description

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_description": self._described()}

    def _whole_table(self) -> _native.Scan:
        return self._whole.get(lambda: self._connection.native.attach(self._described()).scan())

    @property
    def _handle(self) -> _native.Scan:
        scan = self._whole_table()
        for settings in filter(None, self._settings):
            scan = scan.narrowed(settings)
        return scan

    def _narrowed(self, **settings: Any) -> "Scan":
        return Scan(self._connection, self._whole_table(), (*self._settings, settings))

    def _read(self) -> _native.Batches:
        return self._handle.read(None)

    def filter(self, where: str) -> "Scan":
        """Returns a scan of the rows that also match this SQL condition."""
        if self._has_limit:
            raise _of_kind("InvalidInput", "a limit applies last, so give the filter to `scan`")
        return self._narrowed(where=as_filter(where))

    @property
    def _has_limit(self) -> bool:
        return any(it.get("limit") is not None for it in self._settings)

    @property
    def schema(self) -> Schema:
        """All the columns that the table has in the scanned version."""
        return Schema(self._whole_table().narrowed(self._settings[0]))

    @property
    def snapshot_id(self) -> int | None:
        """The scanned snapshot, or `None` if the table has none."""
        return self._handle.snapshot_id()

    def count(self) -> int:
        """Counts the rows. It opens only the files for which the metadata does not tell."""
        return self._handle.count()

    def plan(self, *, split_size: Size | None = None) -> "Plan":
        """Finds the files to read. A file larger than `split_size` is divided among tasks."""
        scan = self if split_size is None else self._narrowed(split_size=split_size)
        return Plan(scan, scan._handle.plan())

    def explain(self) -> Report:
        """Says what each condition rules out, and if nothing, why and what would help."""
        return Report._parse(*_native.explain(self._handle))

    def changes(
        self,
        since: int | None = None,
        *,
        on: Names | None = None,
        net: bool = False,
        before: bool = True,
        memory: Size | None = None,
    ) -> Changes:
        """The scan's rows that were inserted or deleted after the snapshot `since`.

        With the key columns `on`, a delete and an insert of one key are an update, whose old row
        `before=False` leaves out. With `net`, changes that cancel are left out.
        """
        settings = {"on": on, "net": net, "no_before": not before, "memory": memory}
        changes = Changes(self._connection, lambda: self._handle.changes(since, settings))
        changes.until = self.snapshot_id
        return changes

    def __repr__(self) -> str:
        given = (f"{key}={it!r}" for each in self._settings for key, it in each.items() if it)
        return f"Scan({', '.join(given)})"


class Plan:
    """The files that a scan reads, and what it skips."""

    def __init__(self, scan: Scan, plan: _native.Plan) -> None:
        self._scan = scan
        self._plan = plan

    @cached_property
    def metrics(self) -> Report:
        """The scan metrics, such as `result_data_files` and `skipped_data_manifests`."""
        return Report._parse(*self._plan.metrics())

    @cached_property
    def tasks(self) -> list["Task"]:
        """One task for each file, or part of a large file."""
        if self._scan._has_limit:
            raise _of_kind("InvalidInput", "a limit cannot be divided among tasks")
        return [Task(self._scan, *task) for task in self._plan.tasks()]

    def __repr__(self) -> str:
        return repr(self.metrics)

    def _repr_html_(self) -> str:
        return self.metrics._repr_html_()


class Task(Rows):
    """The rows of a scan that lie in one file. Pickle it to read them in another process."""

    path: str
    """The data file."""
    record_count: int
    """The number of rows in the whole file, before the filter and the deletes."""

    def __init__(self, scan: Scan, path: str, record_count: int, description: str) -> None:
        self._connection = scan._connection
        self._scan = scan
        self._description = description
        self.path = path
        self.record_count = record_count

    def _read(self) -> _native.Batches:
        return self._scan._handle.read([self._description])

    def __repr__(self) -> str:
        return f"Task({self.path!r})"

"""Several changes in one commit."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any, Self, Unpack

from . import _native
from ._connection import Connection
from ._options import Alteration, FeedWriting, Names, Writing, as_filter, checked
from ._reports import Commit
from ._rows import Dicts, Files, Input, Readers, restoring_interrupt, sort_out
from ._values import identifier, is_nan, literal, to_cell
from .errors import GrowlerError, _of_kind


class Transaction:
    """Changes that land together or not at all. Each step sees those before it.

    As a context manager it commits at the end of the block, and aborts if an exception leaves
    it. A step that fails is left out, so if you catch its error in the block, the other steps still
    commit. The steps are described on `Table`.
    """

    result: Commit | None = None
    """What the commit did, once it has landed."""

    def __init__(
        self, connection: Connection, table: _native.Table, settings: dict[str, Any]
    ) -> None:
        self._connection = connection
        self._table = table
        self._handle = _native.Transaction(table, settings)
        self._has_ended = False

    def append(self, rows: Input, **options: Unpack[Writing]) -> None:
        """See `Table.append`."""
        self._take(rows, step="append", **checked(options, Writing))

    def overwrite(self, rows: Input, where: str, **options: Unpack[Writing]) -> None:
        """See `Table.overwrite`."""
        self._take(rows, step="overwrite", where=as_filter(where), **checked(options, Writing))

    def overwrite_partitions(
        self, rows: Input, by: str | None = None, **options: Unpack[Writing]
    ) -> None:
        """See `Table.overwrite_partitions`."""
        self._take(rows, step="overwrite_partitions", by=by, **checked(options, Writing))

    def upsert(self, rows: Input, on: Names | None = None, **options: Unpack[FeedWriting]) -> None:
        """See `Table.upsert`."""
        self._take(rows, step="upsert", on=on, **checked(options, FeedWriting))

    def delete_keys(self, keys: Input, on: Names | None = None, **options: Unpack[Writing]) -> None:
        """See `Table.delete_keys`."""
        self._take(keys, step="delete_keys", on=on, missing="null", **checked(options, Writing))

    def delete(self, where: str, **options: Unpack[Writing]) -> None:
        """See `Table.delete`."""
        self._handle.delete(as_filter(where), checked(options, Writing))

    def update(
        self, where: str, set: Mapping[str, object] | Names, **options: Unpack[Writing]
    ) -> None:
        """See `Table.update`."""
        if isinstance(set, Mapping):
            set = [f"{identifier(name)} = {self._literal(name, it)}" for name, it in set.items()]
        assignments = [set] if isinstance(set, str) else list(set)
        self._handle.update(as_filter(where), assignments, checked(options, Writing))

    def alter(self, **changes: Unpack[Alteration]) -> None:
        """See `Table.alter`."""
        settings = checked(changes, Alteration)
        settings["defaults"] = [
            (name, _text(it)) for name, it in changes.get("defaults", {}).items()
        ]
        settings["move_after"] = list(changes.get("move_after", {}).items())
        self._handle.alter(settings)

    def checkpoint(self, name: str, value: object, expected: object = None) -> None:
        """Moves a checkpoint with the commit, which fails unless it is still `expected`."""
        self._handle.checkpoint(*checkpoint_texts(name, value, expected))

    def remove_checkpoint(self, name: str) -> None:
        """Removes a checkpoint, whatever its value."""
        self._handle.checkpoint(name, None, None)

    def confirm_checkpoints(self) -> None:
        """Restores the last saved checkpoints, after another engine has left them unknown."""
        self._handle.confirm_checkpoints({})

    def commit(self, *, dry_run: bool = False) -> Commit:
        """Commits the steps, or with `dry_run` says what that would do and discards them."""
        self._has_ended = True
        self.result = Commit._parse(self._handle.commit(dry_run))
        return self.result

    def abort(self) -> None:
        """Discards the steps, and removes their files."""
        self._has_ended = True
        self._handle.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        if kind is not None:
            self.abort()
        elif not self._has_ended:
            self.commit()

    def _literal(self, column: str, value: object) -> str:
        """As in an append, NaN is null unless the column holds floating-point numbers."""
        if not is_nan(value):
            return literal(value)
        types = {name.lower(): type for name, type, _ in self._table.scan().columns()}
        if column.lower() not in types:
            cause = (
                "the committed table has no such column, so NaN is ambiguous; give None or 'nan'"
            )
            raise _of_kind("InvalidInput", f"column `{column}`: {cause}", column=column)
        return literal(value if types[column.lower()] in ("float", "double") else None)

    def _take(self, input: Input, **settings: Any) -> None:
        match rows := sort_out(input):
            case Readers():
                with restoring_interrupt():
                    self._handle.take_readers(iter(rows), settings)
            case Dicts():
                with self._adding_columns_of(rows, settings):
                    self._handle.take_dicts(iter(rows), settings)
            case Files() if rows._options.get("new_only") or rows._options.get("rejects"):
                raise _of_kind(
                    "InvalidInput",
                    "`new_only` and `rejects` go with no transaction or `snapshot_properties`",
                )
            case Files():
                self._handle.take_files(rows._open(self._connection, settings), settings)
            case _:
                self._handle.take_written([it._description for it in rows], settings)

    @contextmanager
    def _adding_columns_of(self, rows: Dicts, settings: dict[str, Any]) -> Iterator[None]:
        """The library gets times and decimals as text, so only Python knows their type."""
        new = {}
        if settings.get("add_columns"):
            known: dict[tuple[str, ...], bool] = {
                (name.lower(),): False for name in _envelope_of(settings)
            }
            known |= {tuple(map(str.lower, path)): it for path, it in self._handle.fields()}
            new = rows.new_columns(known)
            self._handle.alter({"add": list(new.values())})
        try:
            yield
        except Exception:
            if new:
                with suppress(GrowlerError):
                    self._handle.alter({"drop": list(new)})
            raise


def _envelope_of(settings: dict[str, Any]) -> list[str]:
    """The names in a change feed that may not be columns. The library decides which are."""
    ignored = settings.get("ignore_columns") or []
    words = re.findall(r"""'[^']*'|"([^"]*)"|(\w+)""", settings.get("delete_when") or "")
    return [*([ignored] if isinstance(ignored, str) else ignored), *map("".join, words)]


def checkpoint_texts(
    name: str, value: object, expected: object = None
) -> tuple[str, str | None, str]:
    if value is None:
        raise _of_kind("InvalidInput", f"checkpoint `{name}` cannot move to None")
    return name, None if expected is None else str(expected), str(value)


def _text(value: object) -> str | None:
    match cell := to_cell(value):
        case None:
            return None
        case bytes():
            return cell.hex()
    return str(cell).lower() if isinstance(cell, bool) else str(cell)

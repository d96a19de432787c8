"""Growler's exceptions. There is one for each kind of error that the command's JSON names."""


class GrowlerError(Exception):
    """The base of them all. An attribute is `None` where it does not apply."""

    file: str | None = None
    """The file or table that the error is about."""
    row: int | None = None
    """The number of the bad row, from 1."""
    column: str | None = None
    """The column that the error is about."""
    value: str | None = None
    """The value that was refused, as text."""


class InvalidInputError(GrowlerError, ValueError):
    """An argument, a filter or a row is wrong."""


class LimitExceededError(InvalidInputError):
    """The input is past one of the size limits, which `limits` can raise."""


class NotFoundError(GrowlerError, LookupError):
    """There is no such table, snapshot, ref or file."""


class AlreadyExistsError(GrowlerError):
    """The table, ref or namespace exists."""


class ConflictError(GrowlerError):
    """Another writer came first, and nothing changed. The same call may now succeed."""


class PreconditionFailedError(GrowlerError):
    """The table is not in the state that the call needs. The same call would fail again."""


class AlreadyDoneError(GrowlerError):
    """An earlier commit has done this work, as when a checkpoint has the new value."""


class CommitUnknownError(GrowlerError):
    """The commit may have landed. Look at the table before going on."""


class ReadOnlyError(GrowlerError):
    """The table cannot be changed in the way that it was opened."""


class UnsupportedError(GrowlerError):
    """The table, the store or the catalog needs something that Growler lacks."""


class CorruptError(GrowlerError):
    """One of the table's files is damaged."""


class IoError(GrowlerError, OSError):
    """A store or a catalog failed, or could not be reached."""


class AccessDeniedError(IoError, PermissionError):
    """A store or a catalog refused the caller."""


class InternalError(GrowlerError):
    """Growler has a bug."""


def _of_kind(
    kind: str,
    message: str,
    file: str | None = None,
    row: int | None = None,
    column: str | None = None,
    value: str | None = None,
) -> GrowlerError:
    error: GrowlerError = globals().get(f"{kind}Error", GrowlerError)(message)
    error.file, error.row, error.column, error.value = file, row, column, value
    return error

"""Apache Iceberg tables with hidden partitioning, with no JVM.

Start with `create`, `open` or `connect`. Each gives a `Table`, or a `Catalog` of them.
"""

import atexit

from . import _native
from ._catalog import Catalog, check, connect
from ._folders import adopt, advise, create, maintain, open, relocate
from ._hooks import set_progress
from ._options import Checkpoint
from ._reports import Checkup, Commit, Maintained, Report
from ._rows import Files, WrittenFiles
from ._scan import Plan, Scan, Task
from ._streams import Changes, Rows, Schema
from ._table import Table
from ._transaction import Transaction
from ._values import bind
from .errors import (
    AccessDeniedError,
    AlreadyDoneError,
    AlreadyExistsError,
    CommitUnknownError,
    ConflictError,
    CorruptError,
    GrowlerError,
    InternalError,
    InvalidInputError,
    IoError,
    LimitExceededError,
    NotFoundError,
    PreconditionFailedError,
    ReadOnlyError,
    UnsupportedError,
)

__version__: str = _native.VERSION

__all__ = [
    "AccessDeniedError",
    "AlreadyDoneError",
    "AlreadyExistsError",
    "Catalog",
    "Changes",
    "Checkpoint",
    "Checkup",
    "Commit",
    "CommitUnknownError",
    "ConflictError",
    "CorruptError",
    "Files",
    "GrowlerError",
    "InternalError",
    "InvalidInputError",
    "IoError",
    "LimitExceededError",
    "Maintained",
    "NotFoundError",
    "Plan",
    "PreconditionFailedError",
    "ReadOnlyError",
    "Report",
    "Rows",
    "Scan",
    "Schema",
    "Table",
    "Task",
    "Transaction",
    "UnsupportedError",
    "WrittenFiles",
    "adopt",
    "advise",
    "bind",
    "check",
    "connect",
    "create",
    "maintain",
    "open",
    "relocate",
    "set_progress",
]

atexit.register(_native.finish_background_work)

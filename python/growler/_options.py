"""The keyword arguments that many calls share."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

Location: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Size: TypeAlias = int | str
"""A number of bytes, or text such as `256MiB`."""
Age: TypeAlias = timedelta | str
"""A length of time, or text such as `5d`."""
Time: TypeAlias = datetime | date | str | int
"""A time, in UTC unless it has a zone, or milliseconds since 1970."""


class Checkpoint(NamedTuple):
    """A named value that moves to `value` with a commit, if it is still `expected`."""

    name: str
    value: object
    expected: object = None


class Access(TypedDict, total=False):
    options: Mapping[str, object]
    """Options of the store or the catalog, such as `s3.endpoint`."""
    limits: Mapping[str, int]
    threads: int
    use_index: bool
    moved: bool
    """Reads a copied or moved table's files from where it now is."""


class Version(TypedDict, total=False):
    snapshot: int | None
    ref: str | None
    as_of: Time | None


class Definition(TypedDict, total=False):
    partition_by: str
    sort_by: str
    identifier_fields: Names
    format_version: int
    properties: Mapping[str, object]
    location: Location
    """The folder of a table in a catalog."""


class Writing(TypedDict, total=False):
    memory: Size
    add_columns: bool
    truncate_nanos: bool


class Committing(Writing, total=False):
    branch: str
    checkpoint: Checkpoint
    snapshot_properties: Mapping[str, object]
    dry_run: bool


class Creating(Definition, Committing, total=False):
    pass


class CreatingInFolder(Creating, Access, total=False):
    pass


class Feed(TypedDict, total=False):
    missing: Literal["keep", "null"]
    latest_by: str
    delete_when: str
    tombstone: str
    ignore_columns: Names


class FeedWriting(Feed, Writing, total=False):
    pass


class FeedCommitting(Feed, Committing, total=False):
    pass


class Alteration(TypedDict, total=False):
    add: Names
    """Definitions such as `note string`."""
    drop: Names
    rename: Mapping[str, str]
    widen: Mapping[str, str]
    optional: Names
    defaults: Mapping[str, object]
    """Each column's value where a write lacks it, or `None` for no default."""
    move_after: Mapping[str, str | None]
    """The column that each is to follow, or `None` to put it first."""
    identifier_fields: Names
    partition_by: str
    sort_by: str
    cluster_by: Names
    curve: str
    properties: Mapping[str, object]
    unset: Names
    format_version: int


class Retention(TypedDict, total=False):
    max_ref_age: Age
    max_snapshot_age: Age
    min_snapshots: int


class NewRef(Version, Retention, total=False):
    pass


class Running(TypedDict, total=False):
    memory: Size
    dry_run: bool


class Compaction(Running, total=False):
    cluster_by: Names
    curve: str
    target_size: Size
    max_bytes: Size
    group_size: Size
    min_deleted: float
    all: bool
    branch: str


class Upkeep(Running, total=False):
    max_time: Age
    max_bytes: Size


class UpkeepInFolder(Upkeep, Access, total=False):
    pass


class Adoption(Running, total=False):
    types: str
    partition_by: str
    compute_bounds: bool
    truncate_nanos: bool
    accept_changes: bool
    format_version: int
    location: Location
    properties: Mapping[str, object]


class AdoptionInFolder(Adoption, Access, total=False):
    pass


class Reading(TypedDict, total=False):
    input_format: Literal["parquet", "csv", "jsonl", "arrow", "orc", "avro"]
    encoding: str
    separator: str
    skip_lines: int
    header: bool
    no_header: bool
    skip_footer: int
    decimal: Literal["point", "comma", ".", ","]
    date_order: Literal["dmy", "mdy"]
    epoch: Literal["s", "ms", "us", "ns"]
    timezone: str
    null: Names
    keep_null_words: bool
    trim: bool
    keep_empty_rows: bool
    no_quotes: bool
    ignore_folder_names: bool
    types: str
    new_only: bool
    min_age: Age
    changed: Literal["skip", "load"]
    mark_loaded: bool
    rejects: Location
    max_rejects: int


def checked(given: Mapping[str, object], kind: type) -> dict[str, Any]:
    """Returns the arguments for the native module, and refuses one that `kind` lacks."""
    if not given:
        return {}
    known = kind.__annotations__
    for name in given.keys() - known.keys():
        guess = "".join(f"; did you mean '{it}'?" for it in get_close_matches(name, known, n=1))
        raise TypeError(f"unexpected keyword argument '{name}'{guess}")
    if not isinstance(given.get("checkpoint"), tuple | list | None):
        raise TypeError("a checkpoint is (name, value) or (name, value, expected)")
    return {
        name: os.fspath(it) if isinstance(it, os.PathLike) else it for name, it in given.items()
    }


def only(given: Mapping[str, object], kind: type) -> Any:
    """Returns the arguments that `kind` has."""
    return {name: value for name, value in given.items() if name in kind.__annotations__}


def as_filter(where: object) -> str:
    if not isinstance(where, str):
        raise TypeError(f'a filter is SQL text such as "id > 3", and not a {type(where).__name__}')
    return where

"""What a snapshot's summary must say, worked out from its manifests with a plain Avro reader."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

import fastavro

from peers.plan import local_path

DataFile = dict[str, Any]
_TOTALS = (
    "data-files",
    "records",
    "files-size",
    "delete-files",
    "position-deletes",
    "equality-deletes",
)
_KINDS = ("position-delete-files", "equality-delete-files", "dvs")
_ADDED, _EXISTING, _DELETED = 1, 0, 2


def live_files(snapshot: dict[str, Any] | None) -> dict[tuple[str, int | None], DataFile]:
    """The data and delete files, by path and, for a deletion vector, offset."""
    files = [
        entry["data_file"]
        for manifest in (_records(snapshot["manifest-list"]) if snapshot else [])
        for entry in _records(manifest["manifest_path"])
        if entry["status"] != _DELETED
    ]
    by_place = {(file["file_path"], file.get("content_offset")): file for file in files}
    assert len(by_place) == len(files), "a file is listed twice"
    return by_place


def tally(files: Iterable[DataFile]) -> Counter[str]:
    """The files' counts, under the names that a summary has after `total-` or `added-`."""
    counts: Counter[str] = Counter()
    for file in files:
        counts["files-size"] += file.get("content_size_in_bytes") or file["file_size_in_bytes"]
        if not file.get("content"):
            counts.update({"data-files": 1, "records": file["record_count"]})
            continue
        kind = "position" if file["content"] == 1 else "equality"
        counts.update({"delete-files": 1, f"{kind}-deletes": file["record_count"]})
        counts["dvs" if file["file_format"].lower() == "puffin" else f"{kind}-delete-files"] += 1
    return counts


def assert_true_summary(snapshot: dict[str, Any], parent: dict[str, Any] | None) -> None:
    """Checks the summary's totals and changes, and the counts in the manifest list."""
    before, after = live_files(parent), live_files(snapshot)
    total = tally(after.values())
    added = tally(after[place] for place in after.keys() - before.keys())
    removed = tally(before[place] for place in before.keys() - after.keys())
    expected: dict[str, str | None] = {f"total-{name}": str(total[name]) for name in _TOTALS}
    for name in _TOTALS + _KINDS:
        verb = "deleted" if name in ("data-files", "records") else "removed"
        expected[f"added-{name}"] = str(added[name]) if added[name] else None
        expected[f"{verb}-{name}"] = str(removed[name]) if removed[name] else None
    stated = snapshot["summary"]
    wrong = {key: (stated.get(key), it) for key, it in expected.items() if stated.get(key) != it}
    assert not wrong, f"stated and true: {wrong}"

    for manifest in _records(snapshot["manifest-list"]):
        entries = _records(manifest["manifest_path"])
        for name, status in (("added", _ADDED), ("existing", _EXISTING), ("deleted", _DELETED)):
            rows = [it["data_file"]["record_count"] for it in entries if it["status"] == status]
            listed = manifest[f"{name}_files_count"], manifest[f"{name}_rows_count"]
            assert listed == (len(rows), sum(rows)), manifest


@cache
def _records(location: str) -> list[Any]:
    with open(local_path(location), "rb") as file:
        return list(fastavro.reader(file))

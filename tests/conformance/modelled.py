"""A table that is changed in step with a list of rows, and the peers' view of each version."""

import json
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from model.partitions import parse_spec
from model.types import leaves, schema_of
from model.values import Row, assert_same, lookup
from peers.growler import Growler
from peers.metadata import current_metadata
from peers.spark import Spark
from peers.summaries import assert_true_summary, live_files, tally

ROW_ID, UPDATED = "_row_id", "_last_updated_sequence_number"
HOUR = 3_600_000_000
SCHEMA = schema_of(id="long", ts="timestamptz", word="string", n="int")
# A format version, and copy-on-write or merge-on-read.
KINDS = ["v1-cow", "v2-cow", "v2-mor", "v3-cow", "v3-mor"]

Test = Callable[[Row], object]


def rows_of(ids: Collection[int], n: int = 0, hours_later: int = 0) -> list[Row]:
    """Rows of SCHEMA, eight to a day. Those with ids below 8 are from 1969."""
    return [
        {
            "id": i,
            "ts": ((i - 8) * 3 + hours_later) * HOUR,
            "word": f"{'aé💰'[i % 3]}{i}" if i % 5 else None,
            "n": n,
        }
        for i in ids
    ]


@dataclass(frozen=True)
class Version:
    step: str
    metadata: dict[str, Any]
    rows: list[Row]
    # In v3, each row's id and last update as Growler reads them, by the row's `id`.
    lineage: dict[int, Row]


class Modelled:
    """After each step, Growler's scan must equal the model. Rows have a unique `id`."""

    def __init__(self, growler: Growler, new_table: Callable[[], Path], kind: str) -> None:
        self.growler = growler
        self.path = new_table()
        self.format_version = int(kind[1])
        self.merges_on_read = kind.endswith("mor")
        self.rows: list[Row] = []
        self.versions: list[Version] = []
        self._new_table = new_table
        self._used_row_ids: set[int] = set()

    def create(
        self,
        spec: str = "",
        schema: pa.Schema = SCHEMA,
        writer: Any = None,
        properties: dict[str, str] | None = None,
    ) -> None:
        settings = {"format-version": str(self.format_version), **(properties or {})}
        if self.merges_on_read:
            settings |= {
                f"write.{it}.mode": "merge-on-read" for it in ("delete", "update", "merge")
            }
        self.schema, self.spec = schema, spec
        (writer or self.growler).create(self.path, schema, spec, settings)

    def append(self, rows: list[Row], **options: object) -> None:
        self._change("append", rows, lambda _: False, **options)

    def delete(self, where: str, test: Test, **options: object) -> None:
        self._change("delete", None, test, where=where, **options)

    def overwrite(self, where: str, test: Test, rows: list[Row]) -> None:
        self._change("overwrite", rows, test, where=where)

    def overwrite_partitions(self, rows: list[Row], names_grain: bool = False) -> None:
        kinds, fields = leaves(self.schema), parse_spec(self.spec)

        def partition(row: Row) -> tuple[Any, ...]:
            return tuple(f.apply(kinds[f.source], lookup(row, f.source)) for f in fields)

        written = set(map(partition, rows))
        option = {"dynamic_by": self.spec} if names_grain else {"dynamic": True}
        self._change("overwrite", rows, lambda row: partition(row) in written, **option)

    def upsert(self, rows: list[Row], on: str = "id", **options: object) -> None:
        def key(row: Row) -> tuple[Any, ...]:
            return tuple(lookup(row, name) for name in on.split(","))

        keys = set(map(key, rows))
        self._change("upsert", rows, lambda row: key(row) in keys, on=on, **options)

    def alter(self, *arguments: str, then: Callable[[Row], Row] = dict) -> None:
        """`then` gives what each row reads as afterwards."""
        files = set(self.path.glob("data/**/*"))
        self.growler.run("alter", self.path, *arguments)
        assert set(self.path.glob("data/**/*")) == files
        self.expect(f"alter {arguments}", [then(row) for row in self.rows])

    def compact(self, **options: object) -> Any:
        """It must change something, tell the truth about it, and leave a second run nothing."""
        report = self.growler.json("compact", self.path, **options)
        self.expect(f"compact {options}", self.rows)
        snapshots = _snapshots(self.versions[-1].metadata)
        assert report["snapshot-ids"]
        for snapshot in map(snapshots.__getitem__, report["snapshot-ids"]):
            assert snapshot["summary"]["operation"] == "replace"
            assert_true_summary(snapshot, snapshots[snapshot["parent-snapshot-id"]])
        after, files = report["after"], self.files()
        assert after["bytes"] == files["files-size"]
        assert all(after[name] == files[name] for name in ("data-files", "delete-files"))
        assert not self.growler.json("compact", self.path, **options)["snapshot-ids"]
        return report

    def partition_by(self, spec: str) -> None:
        self.spec = spec
        self.alter(f"--partition-by={spec}")

    def expect(
        self,
        step: str,
        rows: list[Row],
        added: Collection[int] = (),
        updated: Collection[int] = (),
    ) -> None:
        """Takes note of a commit by any writer, which added and updated the rows with these ids."""
        self.rows, metadata = rows, current_metadata(self.path)
        assert_same(self.growler.rows(self.path), rows)
        lineage = self._lineage() if metadata["format-version"] == 3 and rows else {}
        before = self.versions[-1].lineage if self.versions else {}
        for key, now in lineage.items():
            old = before.get(key, {ROW_ID: None})
            if key in added:
                assert now[ROW_ID] not in {None, *self._used_row_ids}, (step, key, now)
            elif old[ROW_ID] is not None:
                assert now[ROW_ID] == old[ROW_ID], (step, key, old, now)
            if key in added or key in updated:
                assert now[UPDATED] == self.head()["sequence-number"], (step, key, now)
            elif old[ROW_ID] is not None:
                assert now[UPDATED] == old[UPDATED], (step, key, old, now)
        row_ids = [it[ROW_ID] for it in lineage.values() if it[ROW_ID] is not None]
        assert len(set(row_ids)) == len(row_ids), f"{step}: two rows share a row id"
        assert all(row_id < metadata["next-row-id"] for row_id in row_ids), step
        self._used_row_ids.update(row_ids)
        self.versions.append(Version(step, metadata, rows, lineage))

    def expect_again(self, version: Version) -> None:
        """Takes note that main has been put back where it was in `version`."""
        self.versions.append(version)
        self.expect(f"back to {version.step}", version.rows)
        del self.versions[-2]

    def head(self) -> dict[str, Any]:
        metadata = current_metadata(self.path)
        return _snapshots(metadata)[metadata["current-snapshot-id"]]

    def files(self) -> Counter[str]:
        """The counts of the live files, such as `data-files`, `dvs` and `position-deletes`."""
        return tally(live_files(self.head()).values())

    def assert_read_by(self, reader: Any) -> None:
        """The reader finds the model's rows in every version. Spark finds the lineage, too."""
        assert self.versions
        for version in self.versions:
            try:
                self._assert_version_read_by(reader, version)
            except Exception as error:
                error.add_note(f"after {version.step}, in {self.path}")
                raise

    def _assert_version_read_by(self, reader: Any, version: Version) -> None:
        table = self.path
        if version is not self.versions[-1]:
            # A table that stopped at this version, and has its files where they are.
            table = self._new_table()
            (table / "metadata").mkdir(parents=True)
            (table / "metadata" / "v1.metadata.json").write_text(json.dumps(version.metadata))
            (table / "metadata" / "version-hint.text").write_text("1")
        if isinstance(reader, Spark) and version.lineage:
            rows = reader.rows(table, f"SELECT *, {ROW_ID}, {UPDATED} FROM $t")
            assert_same(rows, (row | version.lineage[row["id"]] for row in version.rows))
        else:
            assert_same(reader.rows(table), version.rows)

    def _change(self, command: str, rows: list[Row] | None, goes: Test, **options: object) -> None:
        files = [] if rows is None else [self.growler.input_file(rows, self.schema)]
        report = self.growler.json(command, self.path, *files, **options)
        new, gone = rows or [], {row["id"] for row in self.rows if goes(row)}
        assert (report["added-records"], report["deleted-records"]) == (len(new), len(gone)), report
        ids = {row["id"] for row in new}
        updated = ids & gone if command == "upsert" else set()
        kept = [row for row in self.rows if row["id"] not in gone]
        self.expect(f"{command} {options}", kept + new, ids - updated, updated)

        head = self.head()
        parent = _snapshots(self.versions[-1].metadata).get(head.get("parent-snapshot-id", -1))
        assert report["snapshot-id"] == head["snapshot-id"]
        assert_true_summary(head, parent)
        # Only v3 has vectors, it has no new position delete files, and none writes equality ones.
        allowed = {2: "position-delete-files", 3: "dvs"} if self.merges_on_read else {}
        for kind in ("position-delete-files", "equality-delete-files", "dvs"):
            if kind != allowed.get(self.versions[-1].metadata["format-version"]):
                assert f"added-{kind}" not in head["summary"], head

    def _lineage(self) -> dict[int, Row]:
        rows = self.growler.rows(self.path, select=f"id,{ROW_ID},{UPDATED}")
        return {row.pop("id"): row for row in rows}


def _snapshots(metadata: dict[str, Any]) -> dict[int, dict[str, Any]]:
    return {snapshot["snapshot-id"]: snapshot for snapshot in metadata["snapshots"]}


class Stories:
    """Plays each story, a function that changes a table, once for all of its readers."""

    def __init__(self, growler: Growler, new_table: Callable[[], Path]) -> None:
        self._growler = growler
        self._new_table = new_table
        self._played: dict[tuple[object, ...], Modelled] = {}

    def play(self, story: Callable[..., None], kind: str, *arguments: object) -> Modelled:
        key = (story, kind, *arguments)
        if key not in self._played:
            table = Modelled(self._growler, self._new_table, kind)
            story(table, *arguments)
            self._played[key] = table
        return self._played[key]

"""A table to be written, and the checks that do not depend on who wrote it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from model.partitions import parse_spec
from model.types import leaves
from model.values import Row, assert_same, from_text, lookup
from peers.growler import Growler
from peers.java import Java
from peers.plan import local_path
from peers.python import PyIceberg


@dataclass(eq=False)
class Sample:
    """Rows have a unique `id`."""

    schema: pa.Schema
    rows: list[Row]
    spec: str = ""
    properties: dict[str, str] = field(default_factory=dict)

    def write(self, writer: Any, table: Path) -> Path:
        writer.create(table, self.schema, self.spec, self.properties)
        writer.append(table, self.rows, self.schema)
        return table

    def partitions(self) -> list[tuple[int, Row]]:
        """Each row's id, with the partition that the spec puts it in."""
        kinds, fields = leaves(self.schema), parse_spec(self.spec)
        return [
            (row["id"], {f.name: f.apply(kinds[f.source], lookup(row, f.source)) for f in fields})
            for row in self.rows
        ]

    def assert_java_sees_partitions(self, java: Java, table: Path) -> None:
        files = java.plan(table).files
        rows = java.rows(table, with_file=True)
        seen = [(row["id"], files[local_path(row["_file"])]["partition"]) for row in rows]
        assert_same(seen, self.partitions())

    def assert_pyiceberg_sees_partitions(self, pyiceberg: PyIceberg, table: Path) -> None:
        distinct = {repr(partition): partition for _, partition in self.partitions()}
        assert_same(pyiceberg.partitions(table), (list(p.values()) for p in distinct.values()))

    def assert_growler_sees_partitions(self, growler: Growler, table: Path) -> None:
        kinds = leaves(self.schema)
        types = {f.name: f.result_type(kinds[f.source]) for f in parse_spec(self.spec)}
        partitions = {
            local_path(file["file_path"]): {
                name: from_text(kind, file["partition"][name]) for name, kind in types.items()
            }
            for file in growler.json("inspect", table, "files")["files"]
        }
        rows = growler.rows(table, select="id,_file")
        seen = [(row["id"], partitions[local_path(row["_file"])]) for row in rows]
        assert_same(seen, self.partitions())


class Tables:
    """Has each writer write each sample once, for tests that only read."""

    def __init__(self, new_table: Callable[[], Path]) -> None:
        self._new_table = new_table
        self._written: dict[tuple[Sample, object], Path] = {}

    def of(self, sample: Sample, writer: object) -> Path:
        if (sample, writer) not in self._written:
            self._written[sample, writer] = sample.write(writer, self._new_table())
        return self._written[sample, writer]

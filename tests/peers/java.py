"""Iceberg Java, called through tests/java in the JVM that Spark started."""

import json
from collections.abc import Sequence
from dataclasses import is_dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from model.filters import Filter
from model.partitions import parse_spec
from model.types import schema_json
from model.values import Row
from peers.metadata import entry_point
from peers.plan import Plan


class Java:
    def __init__(self, jvm: Any, scratch: Path) -> None:
        self._mailbox = scratch / "java-call.json"
        self.iceberg = jvm.org.apache.iceberg
        self._peer = jvm.growler.Peer
        self._call_peer = self._peer.call

    def load(self, table: Path) -> Any:
        """The `org.apache.iceberg.Table`, for what has no method here."""
        return self._peer.load(entry_point(table))

    def create(
        self,
        table: Path,
        schema: pa.Schema,
        spec: str = "",
        properties: dict[str, str] | None = None,
    ) -> None:
        self._call(
            "create",
            table,
            schema=schema_json(schema),
            spec=parse_spec(spec),
            properties=properties or {},
        )

    def append(self, table: Path, rows: list[Row], schema: pa.Schema | None = None) -> None:
        """Java goes by the table's own schema; `schema` is for the sake of the other writers."""
        self._call("append", table, rows=rows)

    def delete_equal(
        self,
        table: Path,
        keys: Sequence[str],
        rows: list[Row],
        *,
        also_stored: Sequence[str] = (),
        spec_id: int | None = None,
    ) -> None:
        """Commits equality deletes, each in the partition that its row falls in."""
        stored = [*keys, *also_stored]
        self._call("delete-equal", table, keys=keys, stored=stored, rows=rows, spec_id=spec_id)

    def rows(self, table: Path, where: Filter | None = None, with_file: bool = False) -> list[Row]:
        return self._call("rows", table, where=where, with_file=with_file)

    def plan(
        self,
        table: Path,
        where: Filter | None = None,
        *,
        snapshot: int | None = None,
        since: int | None = None,
    ) -> Plan:
        return Plan.from_json(
            self._call("plan", table, where=where, snapshot=snapshot, since=since)
        )

    def statistics(self, table: Path) -> list[dict[str, Row]]:
        """For each data file, each column's counts and bounds."""
        return self._call("statistics", table)

    def _call(self, command: str, table: Path, **request: Any) -> Any:
        self._mailbox.write_text(json.dumps(request, default=_encode))
        self._call_peer(command, entry_point(table), str(self._mailbox))
        return json.loads(self._mailbox.read_bytes(), object_hook=_decode)


def _encode(value: Any) -> Any:
    if is_dataclass(value):
        return vars(value)
    return {"$hex": value.hex()} if isinstance(value, bytes) else {"$decimal": f"{value:f}"}


def _decode(fields: dict[str, Any]) -> Any:
    if "$pairs" in fields:
        return sorted(map(tuple, fields["$pairs"]))
    if "$hex" in fields:
        return bytes.fromhex(fields["$hex"])
    return Decimal(fields["$decimal"]) if "$decimal" in fields else fields

"""pyiceberg: it reads any folder table, and writes through a SQLite catalog."""

import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.transforms import parse_transform

from model.filters import Predicate
from model.partitions import parse_spec
from model.types import schema_json
from model.values import Row, from_arrow, to_arrow
from peers.metadata import entry_point


class PyIceberg:
    def __init__(self, scratch: Path) -> None:
        self._catalog = SqlCatalog(
            "tests", uri=f"sqlite:///{scratch}/catalog.db", warehouse=scratch.as_uri()
        )
        self._catalog.create_namespace("db")

    def create(
        self,
        table: Path,
        schema: pa.Schema,
        spec: str = "",
        properties: dict[str, str] | None = None,
    ) -> None:
        columns = Schema.model_validate(schema_json(schema))
        fields = [
            PartitionField(
                columns.find_field(field.source).field_id,
                field_id,
                parse_transform(field.transform + (f"[{field.width}]" if field.width else "")),
                field.name,
            )
            for field_id, field in enumerate(parse_spec(spec), 1000)
        ]
        self._catalog.create_table(
            ("db", table.name),
            columns,
            table.as_uri(),
            PartitionSpec(*fields),
            properties=dict(properties or {}),
        )

    def append(self, table: Path, rows: list[Row], schema: pa.Schema) -> None:
        self._catalog.load_table(("db", table.name)).append(to_arrow(rows, schema))

    def scan(self, table: Path, where: Any = None) -> pa.Table:
        return StaticTable.from_metadata(entry_point(table)).scan(where or "true").to_arrow()

    def rows(self, table: Path, where: Predicate | None = None) -> list[Row]:
        return from_arrow(self.scan(table, where and _expression(where)))

    def partitions(self, table: Path) -> list[list[Any]]:
        """The partition values of each data file."""
        tasks = StaticTable.from_metadata(entry_point(table)).scan().plan_files()
        records: list[Any] = [task.file.partition for task in tasks]
        return [[str(v) if isinstance(v, uuid.UUID) else v for v in record] for record in records]


def _expression(where: Predicate) -> Any:
    arguments: dict[str, Any] = {"term": where.column}
    if where.op == "IS_NULL":
        return IsNull(**arguments)
    assert where.op == "EQ", "only = and IS NULL are translated"
    return EqualTo(**arguments, value=where.values[0])

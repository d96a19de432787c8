"""pyiceberg's SQLite catalog, through which it and Polars commit."""

from pathlib import Path
from uuid import uuid4

import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import _pyarrow_to_schema_without_ids
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import assign_fresh_schema_ids
from pyiceberg.table import Table
from pyiceberg.transforms import DayTransform, HourTransform, Transform

from bench.results import Json

NAME = "bench.trips"


def new_catalog(table: str) -> Catalog:
    """An empty catalog, beside the table's folder."""
    name = uuid4().hex
    catalog = SqlCatalog(name, uri=f"sqlite:///{Path(table).with_name(name)}.db")
    catalog.create_namespace("bench")
    return catalog


def create_table(catalog: Catalog, request: Json) -> Table:
    columns = _pyarrow_to_schema_without_ids(pq.read_schema(request["source"]))
    schema = assign_fresh_schema_ids(columns)
    transform: Transform[int, int] = DayTransform() if request["unit"] == "day" else HourTransform()
    source_id = schema.find_field("pickup_ts").field_id
    spec = PartitionSpec(PartitionField(source_id, 1000, transform, f"pickup_ts_{request['unit']}"))
    properties = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}
    return catalog.create_table(NAME, schema, request["target"], spec, properties=properties)

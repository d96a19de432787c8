"""A local Spark on loopback, whose catalog is a folder of folder tables."""

import os
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from model.values import Row, from_arrow, to_arrow
from peers.java import Java


class Spark:
    """A table at `warehouse/a/b` is `a.b` in SQL."""

    def __init__(self, warehouse: Path, scratch: Path) -> None:
        os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        jars = [os.environ["GROWLER_CLASSPATH"], os.environ.get("GROWLER_SERVICE_JARS")]
        settings: dict[str, Any] = {
            "spark.master": "local[2]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.driver.memory": "2g",
            "spark.driver.extraClassPath": ":".join(filter(None, jars)),
            # Jobs are many and tiny, so optimising code costs more than it saves.
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
            " -XX:ReservedCodeCacheSize=256m -Duser.timezone=UTC -Dfile.encoding=UTF-8",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.default.parallelism": "1",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(scratch / "spark-warehouse"),
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions"
            ".IcebergSparkSessionExtensions",
            "spark.sql.defaultCatalog": "folders",
            "spark.sql.catalog.folders": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.folders.type": "hadoop",
            "spark.sql.catalog.folders.warehouse": str(warehouse),
            # Other writers commit behind Spark's back.
            "spark.sql.catalog.folders.cache-enabled": "false",
        }
        self.session = SparkSession.builder.config(map=settings).getOrCreate()
        self.java = Java(self.session._jvm, scratch)
        self._warehouse = warehouse
        self._input = scratch / "spark-input.parquet"

    def with_catalog(self, name: str, settings: dict[str, str]) -> SparkSession:
        """A session of its own, which has one more catalog."""
        session = self.session.newSession()
        session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        for key, value in settings.items():
            session.conf.set(f"spark.sql.catalog.{name}.{key}", value)
        return session

    def name(self, table: Path) -> str:
        return ".".join(table.relative_to(self._warehouse).parts)

    def run(self, table: Path, script: str) -> None:
        """Runs statements separated by semicolons, in which `$t` stands for the table."""
        for statement in script.replace("$t", self.name(table)).split(";"):
            self.session.sql(statement)

    def query(self, table: Path, sql: str = "SELECT * FROM $t") -> pa.Table:
        return self.session.sql(sql.replace("$t", self.name(table))).toArrow()

    def rows(self, table: Path, sql: str = "SELECT * FROM $t") -> list[Row]:
        return from_arrow(self.query(table, sql))

    def create(
        self,
        table: Path,
        schema: pa.Schema,
        spec: str = "",
        properties: dict[str, str] | None = None,
    ) -> None:
        # Spark's SQL has no words for uuid, fixed or void.
        self.java.create(table, schema, spec, properties)

    def append(self, table: Path, rows: list[Row], schema: pa.Schema) -> None:
        # Spark holds a UUID as a string.
        fields = [f.with_type(pa.string()) if f.type == pa.uuid() else f for f in schema]
        pq.write_table(to_arrow(rows, pa.schema(fields)), self._input)
        name = self.name(table)
        source = self.session.read.schema(self.session.table(name).schema)
        source.parquet(str(self._input)).writeTo(name).append()

"""A local Spark on loopback and on all cores."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from bench.results import Json
from bench.workers.merges import merge_feed
from bench.workers.serve import serve, timed

MERGE = """
MERGE INTO folders.`{table}` AS trips USING changes ON trips.id = changes.id
WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
"""


def upsert(request: Json) -> Json:
    table = Path(request["table"])
    spark = _session(table.parent)
    with timed() as reply:
        spark.read.parquet(request["source"]).createOrReplaceTempView("changes")
        spark.sql(MERGE.format(table=table.name))
    return reply | _process(spark)


def feed(request: Json) -> Json:
    table = Path(request["table"])
    spark = _session(table.parent)
    with timed() as reply:
        changes = spark.read.parquet(request["source"])
        changes.createOrReplaceTempView("changes")
        spark.sql(merge_feed(f"folders.`{table.name}`", "changes", changes.columns[:-1]))
    return reply | _process(spark)


def rewrite(request: Json) -> Json:
    table, options, strategy = Path(request["table"]), "'rewrite-all', 'true'", ""
    if order := request.get("sort_order"):
        options += f", 'target-file-size-bytes', '{request['target']}'"
        # Spark overestimates an open file's size, and would cut each of its shares into several.
        options += f", 'max-file-size-bytes', '{100 * request['target']}'"
        strategy = f", strategy => 'sort', sort_order => '{order}'"
    spark = _session(table.parent)
    call = f"rewrite_data_files(table => '{table.name}', options => map({options}){strategy})"
    with timed() as reply:
        [outcome] = spark.sql(f"CALL folders.system.{call}").collect()
    return reply | _process(spark) | {"rewritten-bytes": outcome["rewritten_bytes_count"]}


def _process(spark: SparkSession) -> Json:
    jvm: Any = spark._jvm
    return {"pid": jvm.java.lang.ProcessHandle.current().pid()}


@cache
def _session(warehouse: Path) -> SparkSession:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    # The worker is killed, so Spark's temporary files must lie where they are removed for it.
    scratch = warehouse / "spark"
    scratch.mkdir(exist_ok=True)
    settings: dict[str, Any] = {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.memory": "4g",
        "spark.driver.extraClassPath": os.environ["GROWLER_CLASSPATH"],
        "spark.driver.extraJavaOptions": f"-XX:+UseParallelGC -Djava.io.tmpdir={scratch}",
        "spark.sql.shuffle.partitions": str(2 * len(os.sched_getaffinity(0))),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.folders": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.folders.type": "hadoop",
        "spark.sql.catalog.folders.warehouse": str(warehouse),
        # The table is made anew for each run.
        "spark.sql.catalog.folders.cache-enabled": "false",
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


if __name__ == "__main__":
    serve(upsert, feed, rewrite)

"""The tables that random filters are planned on, written by Growler, Java and Spark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from model.partitions import PartitionField, parse_spec
from model.random_data import random_batch, wide_schema
from model.values import Row
from peers.growler import Growler
from peers.spark import Spark

ROWS_PER_BATCH = 12
V1, V3 = {"format-version": "1"}, {"format-version": "3"}
MERGE_ON_READ = {"write.delete.mode": "merge-on-read", "write.update.mode": "merge-on-read"}


@dataclass
class Builder:
    table: Path
    rng: Random
    growler: Growler
    spark: Spark
    schema: Any = None
    # The fields of every spec that the table has had.
    partition_fields: list[PartitionField] = field(default_factory=list)
    appended: list[Row] = field(default_factory=list)

    def create(
        self, writer: Any, spec: str, properties: dict[str, str] | None = None, **columns: str
    ) -> None:
        self.schema = wide_schema(**columns)
        self.partition_fields = parse_spec(spec)
        writer.create(self.table, self.schema, spec, properties)

    def append(self, writer: Any, batches: int) -> None:
        for _ in range(batches):
            first = len(self.appended)
            rows = random_batch(self.rng, self.schema, range(first, first + ROWS_PER_BATCH))
            writer.append(self.table, rows, self.schema)
            self.appended += rows

    def sql(self, script: str) -> None:
        self.spark.run(self.table, script)

    def add_partition_field(self, text: str) -> None:
        self.partition_fields += parse_spec(text)
        self.sql(f"ALTER TABLE $t ADD PARTITION FIELD {text}")

    def delete_equal(self, keys: list[str], spec_id: int | None = None) -> None:
        """Deletes by the keys of one earlier row."""
        rows = [self.rng.choice(self.appended)]
        self.spark.java.delete_equal(self.table, keys, rows, spec_id=spec_id)


def appends_only(
    writer: str, spec: str, properties: dict[str, str] | None = None, **columns: str
) -> Callable[[Builder], None]:
    def build(t: Builder) -> None:
        peer = t.growler if writer == "growler" else t.spark.java
        t.create(peer, spec, properties, **columns)
        t.append(peer, 8)

    return build


def java_equality_deletes(t: Builder) -> None:
    t.create(t.spark.java, "")
    t.append(t.spark.java, 3)
    t.delete_equal(["i"])
    t.add_partition_field("truncate(10, i)")
    for keys in (["id"], ["s", "dt"], ["price"], ["id", "l"]):
        t.append(t.spark.java, 1)
        t.delete_equal(keys)
        t.delete_equal(keys, spec_id=0)


def spark_deletes(spec: str, properties: dict[str, str]) -> Callable[[Builder], None]:
    def build(t: Builder) -> None:
        t.create(t.spark, spec, MERGE_ON_READ | properties)
        t.append(t.spark, 4)
        t.sql("DELETE FROM $t WHERE id % 5 = 0")
        t.append(t.spark, 2)
        t.sql("UPDATE $t SET l = 0 WHERE id % 7 = 0; DELETE FROM $t WHERE id >= 12 AND id < 24")

    return build


def evolved_by_turns(t: Builder) -> None:
    t.create(t.growler, "month(ts)", MERGE_ON_READ | {"commit.manifest.min-count-to-merge": "3"})
    t.append(t.growler, 2)
    t.add_partition_field("bucket(2, s)")
    t.append(t.spark, 1)
    t.append(t.growler, 2)
    t.sql("DELETE FROM $t WHERE id % 9 = 0; ALTER TABLE $t DROP PARTITION FIELD ts_month")
    t.add_partition_field("i")
    t.append(t.growler, 2)
    t.append(t.spark, 1)
    t.delete_equal(["id"])


def promoted_by_spark(t: Builder) -> None:
    t.create(t.growler, "truncate(5, i), f")
    t.append(t.growler, 4)
    t.sql("ALTER TABLE $t ALTER COLUMN i TYPE bigint; ALTER TABLE $t ADD COLUMN added int")
    t.schema = wide_schema(added="int")
    t.schema = t.schema.set(2, t.schema.field("i").with_type(t.schema.field("l").type))
    t.append(t.spark, 2)
    t.append(t.growler, 2)


# Without bounds, partition values alone decide.
NO_BOUNDS = {"write.metadata.metrics.default": "counts"}
RECIPES: dict[str, Callable[[Builder], None]] = {
    "growler_unpartitioned": appends_only("growler", "", t="time"),
    "growler_month_bucket": appends_only("growler", "month(ts), bucket(4, i)"),
    "growler_day_truncate": appends_only("growler", "day(tz), truncate(2, s)"),
    "growler_identities": appends_only("growler", "d, flag"),
    "growler_v1": appends_only("growler", "truncate(10, l), year(dt), void(i)", V1),
    "growler_struct_source": appends_only("growler", "st.a, bucket(3, u)"),
    "growler_v3_nanos": appends_only("growler", "hour(ns)", V3, ns="timestamp_ns"),
    "growler_no_bounds": appends_only("growler", "truncate(50, price), truncate(1, b)", NO_BOUNDS),
    "java_identities": appends_only("java", "s, f"),
    "java_no_bounds": appends_only("java", "day(dt), truncate(2, st.b), year(tz)", NO_BOUNDS),
    "java_time_and_bytes": appends_only("java", "t, bucket(2, fx)", V1, t="time"),
    "java_equality_deletes": java_equality_deletes,
    "spark_file_deletes": spark_deletes("bucket(3, price)", {"write.delete.granularity": "file"}),
    "spark_partition_deletes": spark_deletes("year(ts)", {"write.delete.granularity": "partition"}),
    "spark_deletion_vectors": spark_deletes("truncate(1, s), flag", V3),
    "evolved_by_turns": evolved_by_turns,
    "promoted_by_spark": promoted_by_spark,
}

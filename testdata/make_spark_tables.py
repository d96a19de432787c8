"""Rewrites testdata/spark. Run as: tests/run --exec python testdata/make_spark_tables.py"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from model.edge_values import EDGE_VALUES, edge_rows
from model.values import assert_same, from_arrow, to_arrow
from peers.spark import Spark

# Metadata holds absolute paths, so the tables are written at a place that means nothing.
WAREHOUSE = Path("/tmp/growler-testdata")
OUTPUT = Path(__file__).parent / "spark"
# A metadata file repeats all that came before it, so only the last two are kept.
SMALL = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "1",
}
MERGE_ON_READ = {"write.delete.mode": "merge-on-read", "write.update.mode": "merge-on-read"}
SIMPLE = "id bigint, part string, n int"


def create(
    spark: Spark,
    table: Path,
    columns: str,
    spec: str = "",
    properties: dict[str, str] | None = None,
) -> None:
    pairs = ", ".join(f"'{k}' = '{v}'" for k, v in (SMALL | (properties or {})).items())
    partitioning = f"PARTITIONED BY ({spec})" if spec else ""
    spark.run(
        table, f"CREATE TABLE $t ({columns}) USING iceberg {partitioning} TBLPROPERTIES ({pairs})"
    )


def insert(start: int, stop: int, target: str = "$t") -> str:
    """Rows for SIMPLE: even ids are in part a and odd ones in b; n is null for every fifth."""
    values = "id, if(id % 2 = 0, 'a', 'b'), if(id % 5 = 0, null, int(id * 10))"
    return f"INSERT INTO {target} SELECT {values} FROM range({start}, {stop})"


def expect(table: Path, rows: pa.Table, name: str = "expected") -> None:
    pq.write_table(rows, table / f"{name}.parquet", store_schema=False)


def v1_partitioned(spark: Spark, table: Path) -> None:
    columns = "id bigint, part string, ts timestamp"
    create(spark, table, columns, "part, day(ts)", {"format-version": "1"})
    spark.run(table, """
        INSERT INTO $t VALUES (1, 'a', timestamp '1969-12-31 23:59:59.999999'),
            (2, 'a', timestamp '2024-03-01 00:00:00'),
            (3, 'a/b c', timestamp '2024-03-01 12:00:00');
        INSERT INTO $t VALUES (4, null, null), (5, 'a', timestamp '2024-03-02 00:00:00');
        DELETE FROM $t WHERE id = 2
    """)  # fmt: skip
    expect(table, spark.query(table))


def all_types(spark: Spark, table: Path) -> None:
    kinds = [kind for kind in EDGE_VALUES if kind != "time" and not kind.endswith("_ns")]
    schema, rows = edge_rows(kinds, nested=True)
    spark.create(table, schema, properties=SMALL)
    spark.append(table, rows, schema)
    # Spark reads uuid as a string and fixed as binary; the schema gives them their types back.
    expect(table, to_arrow(spark.rows(table), schema))


def time_and_nanos(spark: Spark, table: Path) -> None:
    """Spark has none of these types, so Iceberg Java writes and reads this table."""
    schema, rows = edge_rows(["time", "timestamp_ns", "timestamptz_ns"])
    spark.java.create(table, schema, "year(timestamp_ns_col)", SMALL | {"format-version": "3"})
    spark.java.append(table, rows)
    expect(table, to_arrow(spark.java.rows(table), schema))


def position_deletes(spark: Spark, table: Path, granularity: str) -> None:
    create(spark, table, SIMPLE, "part", MERGE_ON_READ | {"write.delete.granularity": granularity})
    spark.run(table, f"""
        {insert(0, 20)}; {insert(20, 40)};
        DELETE FROM $t WHERE id IN (0, 3, 4, 22, 39);
        UPDATE $t SET n = -1 WHERE id IN (6, 24)
    """)  # fmt: skip
    expect(table, spark.query(table))


def position_deletes_file(spark: Spark, table: Path) -> None:
    position_deletes(spark, table, "file")


def position_deletes_partition(spark: Spark, table: Path) -> None:
    position_deletes(spark, table, "partition")


def equality_deletes(spark: Spark, table: Path) -> None:
    create(spark, table, SIMPLE)
    spark.run(table, f"{insert(0, 10)}; ALTER TABLE $t ADD PARTITION FIELD part; {insert(10, 30)}")
    # Only 12 goes: 2 is under the older spec, and 13 is in another partition.
    spark.java.delete_equal(table, ["id"], [{"id": key, "part": "a"} for key in (2, 12, 13)])
    # Only the nulls of part b go: 15 and 25.
    spark.java.delete_equal(table, ["n"], [{"n": None, "part": "b"}])
    # The unpartitioned spec reaches every partition: 3, 16, 17 and, by two keys, 20 go.
    spark.java.delete_equal(table, ["id"], [{"id": key} for key in (3, 16, 17)], spec_id=0)
    spark.java.delete_equal(table, ["id", "n"], [{"id": 20}, {"id": 21}], spec_id=0)
    # These come after the deletes, and stay.
    spark.run(table, insert(15, 17))
    expect(table, spark.query(table))


def equality_deletes_dropped_key(spark: Spark, table: Path) -> None:
    create(spark, table, SIMPLE)
    spark.run(table, insert(0, 10))
    spark.java.delete_equal(table, ["n"], [{"n": 30}, {"n": None}])
    spark.run(table, "ALTER TABLE $t DROP COLUMN n")
    expect(table, spark.query(table))


def deletion_vectors(spark: Spark, table: Path) -> None:
    create(spark, table, SIMPLE, "part", MERGE_ON_READ | {"format-version": "3"})
    spark.run(table, f"""
        {insert(0, 20)}; {insert(20, 40)};
        UPDATE $t SET n = -1 WHERE id IN (6, 7);
        CALL system.rewrite_data_files(
            table => '$t', where => 'part = "a"', options => map('rewrite-all', 'true'));
        DELETE FROM $t WHERE id IN (2, 3, 23);
        {insert(40, 44)}
    """)  # fmt: skip
    expect(table, spark.query(table, "SELECT *, _row_id, _last_updated_sequence_number FROM $t"))


def schema_evolution(spark: Spark, table: Path) -> None:
    point = "struct<a: int, c: int, gone: int>"
    columns = f"""id int, old_name string, f float, d decimal(5, 2), reused string,
        s {point}, l array<{point}>, m map<string, {point}>"""
    create(spark, table, columns)
    nested_changes = "; ".join(
        f"""ALTER TABLE $t ADD COLUMN {path}.b string AFTER a;
            ALTER TABLE $t DROP COLUMN {path}.gone;
            ALTER TABLE $t RENAME COLUMN {path}.c TO z;
            ALTER TABLE $t ALTER COLUMN {path}.a TYPE bigint"""
        for path in ("s", "l.element", "m.value")
    )
    spark.run(table, f"""
        INSERT INTO $t VALUES
            (-1, 'one', 0.1, 1.25, 'dropped',
                (1, 3, 9), array((1, 3, 9), null), map('k', (1, 3, 9))),
            (2, null, null, null, null, null, null, null);
        ALTER TABLE $t ALTER COLUMN id TYPE bigint;
        ALTER TABLE $t ALTER COLUMN f TYPE double;
        ALTER TABLE $t ALTER COLUMN d TYPE decimal(20, 2);
        ALTER TABLE $t RENAME COLUMN old_name TO new_name;
        ALTER TABLE $t ALTER COLUMN new_name FIRST;
        ALTER TABLE $t DROP COLUMN reused;
        ALTER TABLE $t ADD COLUMNS (reused string, new_list array<int>, new_map map<string, int>);
        {nested_changes};
        ALTER TABLE $t ALTER COLUMN s.z FIRST;
        INSERT INTO $t VALUES ('three', 5000000000, 0.1, 123456789012345678.25, (6, 4, 'b'),
            array((4, 'b', 6)), map('k', (4, 'b', 6)), 'new', array(1, 2), map('x', 1))
    """)  # fmt: skip
    expect(table, spark.query(table))


def column_defaults(spark: Spark, table: Path) -> None:
    create(spark, table, "id bigint, s struct<a: int>", properties={"format-version": "3"})
    spark.run(table, "INSERT INTO $t VALUES (1, named_struct('a', 1)), (2, null)")
    iceberg = spark.java.iceberg
    update = spark.java.load(table).updateSchema()
    for parent, name, kind, default in [
        (None, "n", "int", 42),
        (None, "word", "string", "é"),
        (None, "day", "date", "1969-12-31"),
        (None, "price", "decimal(9,2)", 1.25),
        ("s", "b", "int", 7),
    ]:
        column_type = iceberg.types.Types.fromPrimitiveString(kind)
        update.addColumn(parent, name, column_type, None, iceberg.expressions.Literal.of(default))
    update.commit()
    spark.run(table, """
        INSERT INTO $t VALUES (3, (3, 8), 43, 'x', date '2024-01-01', 2.50),
            (4, (4, null), null, null, null, null)
    """)  # fmt: skip
    # A new write default must not reach the old rows.
    update = spark.java.load(table).updateSchema()
    update.updateColumnDefault("n", iceberg.expressions.Literal.of(99)).commit()
    expect(table, spark.query(table))


def partition_evolution(spark: Spark, table: Path) -> None:
    create(spark, table, "id int, part string, ts timestamp")

    def rows(start: int) -> str:
        values = (
            "id, if(id % 2 = 0, 'apple', 'berry'), timestamp_seconds(1709251200 + id % 4 * 50000)"
        )
        return f"INSERT INTO $t SELECT {values} FROM range({start}, {start + 4})"

    spark.run(table, f"""
        {rows(0)};
        ALTER TABLE $t ADD PARTITION FIELD day(ts); {rows(4)};
        ALTER TABLE $t REPLACE PARTITION FIELD ts_day WITH hour(ts); {rows(8)};
        ALTER TABLE $t DROP PARTITION FIELD ts_hour;
        ALTER TABLE $t ADD PARTITION FIELD bucket(2, id);
        ALTER TABLE $t ADD PARTITION FIELD truncate(1, part); {rows(12)}
    """)  # fmt: skip
    expect(table, spark.query(table))


def hive_migrated(spark: Spark, table: Path) -> None:
    # The legacy format gives `two_level` no element group, and names that of `bagged` "bag".
    legacy = {"outputTimestampType": "INT96", "writeLegacyFormat": "true"}
    for key, value in legacy.items():
        spark.session.conf.set(f"spark.sql.parquet.{key}", value)
    spark.session.sql("""
        SELECT id, ts, array(id, 2) AS two_level, array(id, null) AS bagged, p FROM VALUES
            (1, timestamp '1969-12-31 23:59:59.999999', 7), (2, timestamp '3000-01-01 00:00:00', 7),
            (3, timestamp '2024-03-01 12:00:00.123456', 8), (4, null, null) AS source(id, ts, p)
    """).write.partitionBy("p").parquet(str(table / "data"))  # fmt: skip
    for key in legacy:
        spark.session.conf.unset(f"spark.sql.parquet.{key}")
    columns = "id int, ts timestamp, two_level array<int>, bagged array<int>, p int"
    create(spark, table, columns, "p")
    spark.run(table, f"CALL system.add_files('$t', '`parquet`.`{table}/data`')")
    # Iceberg's reader fails on the 2-level list, so Spark's own Parquet reader gives the rows.
    plain = spark.session.read.parquet(str(table / "data"))
    others = spark.rows(table, "SELECT id, ts, bagged, p FROM $t")
    assert_same(others, from_arrow(plain.drop("two_level").toArrow()))
    expect(table, plain.toArrow())


def gzip_metadata(spark: Spark, table: Path) -> None:
    create(spark, table, SIMPLE, properties={"write.metadata.compression-codec": "gzip"})
    spark.run(table, insert(0, 5))
    expect(table, spark.query(table))


def history(spark: Spark, table: Path) -> None:
    create(spark, table, SIMPLE)
    spark.run(table, f"{insert(0, 3)}; ALTER TABLE $t CREATE TAG first; {insert(3, 6)}")
    second = spark.java.load(table).currentSnapshot().snapshotId()
    spark.run(table, f"""
        ALTER TABLE $t CREATE BRANCH audit; {insert(100, 103, "$t.branch_audit")};
        ALTER TABLE $t ADD COLUMN extra string;
        INSERT INTO $t VALUES (6, 'a', 60, 'undone'); ALTER TABLE $t CREATE TAG undone;
        CALL system.rollback_to_snapshot('$t', {second});
        INSERT INTO $t VALUES (7, 'b', 70, 'kept')
    """)  # fmt: skip
    expect(table, spark.query(table))
    for ref in ("first", "audit", "undone"):
        rows = spark.query(table, f"SELECT * FROM $t VERSION AS OF '{ref}'")
        expect(table, rows, f"expected-{ref}")


def mixed_formats(spark: Spark, table: Path) -> None:
    create(spark, table, "id bigint, part string", "part")
    for start, name in enumerate(("parquet", "orc", "avro")):
        spark.run(table, f"""
            ALTER TABLE $t SET TBLPROPERTIES ('write.format.default' = '{name}');
            INSERT INTO $t SELECT id, '{name}' FROM range({start * 3}, {start * 3 + 3})
        """)  # fmt: skip
    expect(table, spark.query(table))


def orc_files(spark: Spark, table: Path) -> None:
    other_format(spark, table, "orc", "none")


def avro_files(spark: Spark, table: Path) -> None:
    other_format(spark, table, "avro", "uncompressed")


def other_format(spark: Spark, table: Path, name: str, codec: str) -> None:
    """The files are not compressed, so that damage to them reaches the decoders."""
    columns = (
        "id int, word string, price decimal(9,2), at timestamp_ntz, tags array<string>,"
        " counts map<int, double>, home struct<city string, zip int>"
    )
    settings = {"write.format.default": name, f"write.{name}.compression-codec": codec}
    create(spark, table, columns, properties=MERGE_ON_READ | settings)
    spark.run(table, """
        INSERT INTO $t SELECT id, nullif('w' || id % 5, 'w0'), id / 4,
            timestampadd(DAY, id * 100, TIMESTAMP_NTZ '1965-03-14 09:30:00.25'),
            array_repeat(repeat('t', id), int(id % 3)), map(int(id), id / 2),
            if(id % 4 = 0, null, named_struct('city', 'c' || id, 'zip', id)) FROM range(40);
        DELETE FROM $t WHERE id % 7 = 0;
        ALTER TABLE $t ALTER COLUMN id TYPE bigint;
        ALTER TABLE $t RENAME COLUMN home.city TO town;
        ALTER TABLE $t ADD COLUMN later int
    """)  # fmt: skip
    spark.java.delete_equal(table, ["id"], [{"id": 9}])
    expect(table, spark.query(table))


def variant_column(spark: Spark, table: Path) -> None:
    create(spark, table, "id bigint, v variant, word string", properties={"format-version": "3"})
    spark.run(table, """
        INSERT INTO $t VALUES (1, parse_json('{"a": 1}'), 'one'), (2, null, 'two'),
            (3, parse_json('[true]'), null)
    """)  # fmt: skip
    expect(table, spark.query(table, "SELECT id, word FROM $t"))


def statistics_files(spark: Spark, table: Path) -> None:
    create(spark, table, SIMPLE, "part", {"comment": "has statistics"})
    spark.run(table, f"""
        {insert(0, 10)};
        ALTER TABLE $t CREATE TAG analysed RETAIN 36500 DAYS;
        CALL system.compute_table_stats('$t');
        CALL system.compute_partition_stats('$t')
    """)  # fmt: skip
    expect(table, spark.query(table))


TABLES: list[Callable[[Spark, Path], None]] = [
    v1_partitioned,
    all_types,
    time_and_nanos,
    position_deletes_file,
    position_deletes_partition,
    equality_deletes,
    equality_deletes_dropped_key,
    deletion_vectors,
    schema_evolution,
    column_defaults,
    partition_evolution,
    hive_migrated,
    gzip_metadata,
    history,
    mixed_formats,
    orc_files,
    avro_files,
    variant_column,
    statistics_files,
]


def main() -> None:
    shutil.rmtree(WAREHOUSE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        spark = Spark(WAREHOUSE, Path(scratch))
        for make in TABLES:
            print(make.__name__)
            make(spark, WAREHOUSE / "spark" / make.__name__)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    shutil.copytree(WAREHOUSE / "spark", OUTPUT, ignore=shutil.ignore_patterns("*.crc", "_SUCCESS"))
    # A table left here would hide a failure to open its copy as moved.
    shutil.rmtree(WAREHOUSE)


if __name__ == "__main__":
    main()

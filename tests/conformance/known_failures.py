"""What the peers themselves get wrong or lack. Growler's faults never belong here."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class KnownFailure:
    reason: str
    # Regular expressions: for whole test names, and for a part of the error.
    tests: str
    symptom: str
    # Another writer, whose table the peer fails to read in the same way.
    control_writer: str | None = "java"

    def covers(self, test: str) -> bool:
        return re.fullmatch(self.tests, test) is not None


LOSES_ROWS = r"[1-9]\d* missing, 0 unexpected"

KNOWN_FAILURES = [
    # Iceberg Java, and so Spark
    KnownFailure(
        "Java reads a fixed partition value as Avro bytes, with a length that the spec lacks",
        r"test_(peer_reads|peer_finds|java_sees_partitions)\[(java-)?identity-fixed.*",
        r"EOFException|org\.apache\.avro",
        control_writer="pyiceberg",
    ),
    KnownFailure(
        "Java compares UUID bounds as signed numbers",
        r"test_peer_finds\[java-(void|bucket)-uuid\]",
        LOSES_ROWS,
    ),
    KnownFailure(
        "Java compares a manifest's UUID range as signed numbers",
        r"test_peer_finds\[java-identity-uuid\]",
        LOSES_ROWS,
        # Java orders its own ranges as it compares them, and no other peer can write this table.
        control_writer=None,
    ),
    KnownFailure(
        "Java files 1969-12-31T00:00:00.999999 a day or an hour too early",
        r"test_java_floors_before_1970.*",
        r"unexpected: .*'v_(day': -2|hour': -25)",
    ),
    # Spark
    KnownFailure(
        "Spark reads a fixed partition value as Java does",
        r"test_peer_reads\[spark-identity-fixed.*",
        r"EOFException|org\.apache\.avro",
        # pyiceberg's tables are not in Spark's catalog.
        control_writer=None,
    ),
    KnownFailure(
        "Spark has no time type",
        r"test_peer_(reads|writes)\[spark-\w+-time\]",
        "Spark does not support time fields",
    ),
    KnownFailure(
        "Spark has no nanosecond timestamps",
        r"test_peer_(reads|writes)\[spark-\w+-\w+_ns\]",
        "Cannot convert unsupported type to Spark",
    ),
    KnownFailure(
        "Spark cannot read a date as the timestamp that v3 lets it become",
        r"test_date_widens_to_timestamp\[spark\]",
        "TimeStampMicroVector cannot be cast to .*DateDayVector",
        control_writer=None,
    ),
    # pyiceberg
    KnownFailure(
        "pyiceberg cannot read a date as the timestamp that v3 lets it become",
        r"test_date_widens_to_timestamp\[pyiceberg\]",
        "object has no attribute 'tz'",
        control_writer=None,
    ),
    KnownFailure(
        "pyiceberg does not read equality deletes",
        r"test_growler_goes_on_from_equality_deletes\[pyiceberg-.*",
        "does not yet support equality deletes",
    ),
    KnownFailure(
        "pyiceberg does not write v3",
        r"test_peer_writes\[pyiceberg-\w+-\w+_ns\]|test_peer_writes_table\[pyiceberg-v3\]",
        "Writing V3 is not yet supported",
    ),
    KnownFailure(
        "pyiceberg cannot read a partition value in nanoseconds",
        r"test_(peer_reads\[pyiceberg-|pyiceberg_sees_partitions\[)(identity|void)-\w+_ns\]",
        "Unknown logical/physical type combination",
    ),
    KnownFailure(
        "pyiceberg cannot filter on nanosecond timestamps",
        r"test_peer_finds\[pyiceberg-\w+-\w+_ns\]",
        r"Cannot convert \w+ into timestamp",
    ),
    KnownFailure(
        "pyiceberg rounds a double partition value to a float",
        r"test_(peer_finds\[pyiceberg-|pyiceberg_sees_partitions\[)identity-double\]",
        r"missing: .*0\.1\b",
    ),
    KnownFailure(
        "pyiceberg takes an infinite literal to be out of a float's range",
        r"test_peer_finds\[pyiceberg-\w+-float\]",
        r"missing: .*'v': inf",
    ),
    KnownFailure(
        "pyiceberg finds no row by a UUID partition value",
        r"test_peer_finds\[pyiceberg-identity-uuid\]",
        LOSES_ROWS,
    ),
    KnownFailure(
        "pyiceberg cannot write a NaN partition",
        r"test_peer_writes\[pyiceberg-identity-(float|double)\]",
        "division by zero",
    ),
    KnownFailure(
        "pyiceberg cannot group rows by a UUID",
        r"test_peer_writes\[pyiceberg-(identity|void)-uuid\]",
        "Keys of type extension<arrow.uuid>",
    ),
    KnownFailure(
        "pyiceberg cannot write buckets of a time",
        r"test_peer_writes\[pyiceberg-bucket-time\]",
        "'int' object has no attribute 'hour'",
    ),
    # DuckDB
    KnownFailure(
        "DuckDB cannot read a v1 manifest list once the table is upgraded",
        r"test_upgrades\[duckdb-.*|test_duckdb_reads_what_spark_upgrades\[upgrade\]",
        "required field 'sequence_number' is NULL",
    ),
    KnownFailure(
        "DuckDB cannot read a v1 manifest's existing entries once the table is upgraded",
        r"test_duckdb_reads_(the_last_of_the_upgrades\[v1-mor|what_spark_upgrades\[append)\]",
        "sequence_number' is only allowed to be NULL for ADDED entries",
    ),
    KnownFailure(
        "DuckDB has no timestamptz_ns",
        r"test_peer_(reads|finds)\[duckdb-\w+-timestamptz_ns\]",
        "Unrecognized primitive type: timestamptz_ns",
    ),
    KnownFailure(
        "DuckDB refuses a zstd manifest, or aborts",
        r"test_peer_reads_codec\[duckdb-zstd\]",
        "unknown codec|terminated abruptly",
    ),
    KnownFailure(
        "DuckDB's COPY leaves last-sequence-number, which v2 requires, out of the metadata",
        "test_growler_reads_what_duckdb_writes",
        "missing long: last-sequence-number",
    ),
    KnownFailure(
        "DuckDB loses rows when it filters on a bucketed UUID",
        r"test_peer_finds\[duckdb-bucket-uuid\]",
        LOSES_ROWS,
    ),
    KnownFailure(
        "DuckDB fails or loses rows when it filters on a truncated decimal",
        r"test_peer_finds\[duckdb-truncate-decimal\((9,2|38,10)\)\]",
        f"Information loss on integer cast|{LOSES_ROWS}",
    ),
    KnownFailure(
        "DuckDB looks for the end of 1969 in the first day and month of 1970",
        r"test_peer_finds\[duckdb-(month|day)-timestamp(tz|_ns)?\]",
        r"missing: \{'id': 1, 'v': -1(000)?\}",
    ),
]


@contextmanager
def peer_step_of(test: str, control: Callable[[str], object] | None = None) -> Iterator[None]:
    """Surrounds the one step of a test in which a peer may fail.

    A listed step must fail, and in the way listed. If it reads a table of Growler's, `control`
    repeats it on the same table from another writer, and must fail too: that clears Growler.
    """
    known = next((failure for failure in KNOWN_FAILURES if failure.covers(test)), None)
    if known is None:
        yield
        return
    try:
        yield
    except Exception as error:
        if not re.search(known.symptom, str(error)):
            raise
    else:
        pytest.fail(f"passes now, so take it off the known failures: {known.reason}")
    if control and known.control_writer:
        with pytest.raises(Exception, match=known.symptom):
            control(known.control_writer)
    pytest.xfail(known.reason)

"""DuckDB, with extensions loaded from their Python packages and never from the network."""

import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path

import duckdb
import pyarrow as pa

from model.filters import Filter
from model.values import Row, from_arrow


class DuckDb:
    """Runs in a process of its own, which some manifests make it abort."""

    def __init__(self) -> None:
        self._worker = ProcessPoolExecutor(1, get_context("spawn"))

    def scan(self, table: Path, where: Filter | str | None = None) -> pa.Table:
        condition = re.sub(r"X('[0-9a-f]*')", r"from_hex(\1)", str(where or "TRUE"))
        return self.run(f"SELECT * FROM iceberg_scan('{table}') WHERE {condition}")

    def rows(self, table: Path, where: Filter | None = None) -> list[Row]:
        return from_arrow(self.scan(table, where))

    def checksum(self, source: Path) -> list[Row]:
        """Of a table or a Parquet file: its count, and a sum over its rows in any order."""
        relation = f"{'iceberg_scan' if source.is_dir() else 'read_parquet'}('{source}')"
        sums = f"SELECT count(*) AS count, sum(hash(*COLUMNS(*)))::VARCHAR AS sum FROM {relation}"
        return self.run(sums).to_pylist()

    def write(self, table: Path, parquet: Path) -> Path:
        """Makes an unpartitioned table, all it can without a catalog; returns its metadata file."""
        table.parent.mkdir(parents=True, exist_ok=True)
        self.run(f"COPY (FROM read_parquet('{parquet}')) TO '{table}' (FORMAT iceberg)")
        return next(table.glob("metadata/*.metadata.json"))

    def run(self, sql: str) -> pa.Table:
        try:
            return self._worker.submit(_execute, sql).result()
        except RuntimeError as error:
            # After these, the process cannot be trusted with another query.
            if re.search("INTERNAL|unknown codec|terminated", str(error)):
                self._worker.shutdown()
                self._worker = ProcessPoolExecutor(1, get_context("spawn"))
            raise


@cache
def _database() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in ("avro", "httpfs", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.load_extension(str(folder / f"{name}.duckdb_extension"))
    connection.execute("SET TimeZone = 'UTC'")
    # With the cache, a deletion vector read after its neighbours in a file can get their bytes.
    connection.execute("SET enable_external_file_cache = false")
    return connection


def _execute(sql: str) -> pa.Table:
    try:
        return _database().execute(sql).to_arrow_table()
    except duckdb.Error as error:
        raise RuntimeError(str(error)) from None

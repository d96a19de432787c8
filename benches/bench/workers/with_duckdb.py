"""DuckDB, as a peer and as the reader of what every tool wrote."""

from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from bench.results import Json
from bench.workers.merges import merges_in_turn
from bench.workers.serve import serve, timed
from bench.workers.totals import totals_of


def plan(request: Json) -> Json:
    """To estimate a scan's rows, DuckDB lists and prunes its files."""
    with _connect() as database, timed() as reply:
        database.execute(f"EXPLAIN {_query(request)}").fetchall()
    return reply


def skipped(request: Json) -> Json:
    """What that plan skips, which only DuckDB's log tells."""
    with _connect() as database:
        database.execute("CALL enable_logging('Iceberg')")
        database.execute(f"EXPLAIN {_query(request)}").fetchall()
        count = "SELECT count(DISTINCT message) FROM duckdb_logs WHERE contains(message, ?)"
        return {
            kind: database.execute(count, [f"skipped '{kind}'"]).fetchall()[0][0]
            for kind in ("manifest_file", "data_file")
        }


def read(request: Json) -> Json:
    with _connect() as database:
        if s3 := request.get("properties"):
            database.execute(
                f"CREATE SECRET (TYPE s3, KEY_ID '{s3['s3.access-key-id']}',"
                f" SECRET '{s3['s3.secret-access-key']}', REGION '{s3['s3.region']}',"
                f" ENDPOINT '{urlsplit(s3['s3.endpoint']).netloc}', USE_SSL false, URL_STYLE path)"
            )
        with timed() as reply:
            trips = database.execute(_query(request)).to_arrow_table()
    return reply | {"answer": totals_of(trips)}


def write(request: Json) -> Json:
    return _partition(f"read_parquet('{request['source']}')", request["unit"], request["target"])


def load(request: Json) -> Json:
    """Reads CSV or JSON Lines as the types of the Parquet file `like`, with nothing detected."""
    with _connect() as database:
        columns = {it[0]: it[1] for it in database.sql(f"DESCRIBE '{request['like']}'").fetchall()}
    given = f"'{request['source']}', columns = {columns}, auto_detect = false"
    is_csv = request["source"].endswith(".csv")
    rows = f"read_csv({given}, header = true)" if is_csv else f"read_ndjson({given})"
    return _partition(rows, "day", request["target"])


def save(request: Json) -> Json:
    """Saves Parquet files as CSV or JSON Lines, in order."""
    rows = f"FROM read_parquet('{request['source']}', hive_partitioning = false)"
    kind = "csv" if request["target"].endswith(".csv") else "json"
    with _connect() as database:
        database.execute("SET preserve_insertion_order = true")
        with timed() as reply:
            database.execute(f"COPY ({rows}) TO '{request['target']}' (FORMAT {kind})")
    return reply


def feed(request: Json) -> Json:
    # Imported here, so that the other cases' memory does not include pyiceberg.
    from bench.workers.one_table_catalog import catalog_of

    metadata, source = Path(request["metadata"]), f"read_parquet('{request['source']}')"
    committed = metadata.with_name("duckdb.metadata.json")
    with catalog_of(metadata, committed) as url, _connect() as database:
        columns = database.sql(f"FROM {source}").columns[:-1]
        options = f"TYPE iceberg, ENDPOINT '{url}', AUTHORIZATION_TYPE 'none'"
        database.execute(f"ATTACH 'lake' AS lake ({options})")
        with timed() as reply:
            for statement in merges_in_turn("lake.db.trips", source, columns):
                database.execute(statement)
    return reply | {"metadata": str(committed)}


def _partition(relation: str, unit: str, target: str) -> Json:
    rows = f"SELECT *, date_trunc('{unit}', pickup_ts) AS part FROM {relation}"
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARTITION_BY part"
    with _connect() as database:
        # With the default of 100, shuffled rows make several files in each hour.
        database.execute("SET partitioned_write_max_open_files = 1000")
        with timed() as reply:
            database.execute(f"COPY ({rows}) TO '{target}' ({options})")
    return reply


def sql(request: Json) -> Json:
    database = _session(tuple(request["tables"].items()))
    with timed() as reply:
        rows = database.execute(request["sql"]).fetchall()
    total = sum(float(it) for row in rows for it in row if isinstance(it, int | float | Decimal))
    return reply | {"answer": {"rows": len(rows), "total": float(f"{total:.4e}")}}


@cache
def _session(tables: tuple[tuple[str, str], ...]) -> duckdb.DuckDBPyConnection:
    database = _connect()
    for name, metadata in tables:
        database.execute(f"CREATE VIEW {name} AS FROM iceberg_scan('{metadata}')")
    return database


def contents(request: Json) -> Json:
    sums = f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {request['relation']}"
    with _connect() as database:
        rows, checksum = database.execute(sums).fetchall()[0]
    return {"answer": {"rows": rows, "checksum": checksum}}


def totals(request: Json) -> Json:
    with _connect() as database:
        trips = database.execute(f"FROM {request['relation']}").to_arrow_table()
    return {"answer": totals_of(trips)}


def _query(request: Json) -> str:
    return f"SELECT * FROM iceberg_scan('{request['metadata']}') WHERE {request['filter']}"


def _connect() -> duckdb.DuckDBPyConnection:
    """A new database, with nothing cached. Its extensions come from their Python packages."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "preserve_insertion_order": False,
        }
    )
    for name in ("avro", "httpfs", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        database.load_extension(str(folder / f"{name}.duckdb_extension"))
    database.execute("SET TimeZone = 'UTC'")
    return database


if __name__ == "__main__":
    serve(plan, skipped, read, write, load, save, feed, sql, contents, totals)

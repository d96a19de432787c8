"""The `MERGE` by which a peer applies a change feed."""

LATEST = """SELECT * FROM
    (SELECT *, row_number() OVER (PARTITION BY id ORDER BY lsn DESC) AS n FROM {}) WHERE n = 1"""
DELETE = "WHEN MATCHED AND s.lsn > t.lsn AND s.op = 'd' THEN DELETE"


def merge_feed(table: str, feed: str, columns: list[str]) -> str:
    return " ".join([_start(table, feed), DELETE, _update_or_insert(columns)])


def merges_in_turn(table: str, feed: str, columns: list[str]) -> list[str]:
    """The same as two statements, since DuckDB's `MERGE` cannot both update and delete."""
    return [f"{_start(table, feed)} {clauses}" for clauses in (_update_or_insert(columns), DELETE)]


def _start(table: str, feed: str) -> str:
    return f"MERGE INTO {table} AS t USING ({LATEST.format(feed)}) AS s ON t.id = s.id"


def _update_or_insert(columns: list[str]) -> str:
    values = ", ".join(f"s.{name}" for name in columns)
    return f"""
        WHEN MATCHED AND s.lsn > t.lsn AND s.op <> 'd'
            THEN UPDATE SET {", ".join(f"{it} = s.{it}" for it in columns)}
        WHEN NOT MATCHED AND s.op <> 'd' THEN INSERT ({", ".join(columns)}) VALUES ({values})
    """

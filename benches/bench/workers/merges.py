"""The `MERGE` by which a peer applies a change feed."""

LATEST = """SELECT * FROM
    (SELECT *, row_number() OVER (PARTITION BY id ORDER BY lsn DESC) AS n FROM {}) WHERE n = 1"""


def merge_feed(table: str, feed: str, columns: list[str]) -> str:
    values = ", ".join(f"s.{name}" for name in columns)
    return f"""
        MERGE INTO {table} AS t USING ({LATEST.format(feed)}) AS s ON t.id = s.id
        WHEN MATCHED AND s.lsn > t.lsn AND s.op = 'd' THEN DELETE
        WHEN MATCHED AND s.lsn > t.lsn
            THEN UPDATE SET {", ".join(f"{it} = s.{it}" for it in columns)}
        WHEN NOT MATCHED AND s.op <> 'd' THEN INSERT ({", ".join(columns)}) VALUES ({values})
    """

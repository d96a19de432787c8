"""The 22 queries of TPC-H at scale factor 1, each planned and run in a session that stays open.

Growler is DataFusion over Growler's tables, with `lineitem` and `orders` partitioned by month.
DataFusion alone reads one plain Parquet file for each table, in generated order, and DuckDB reads
Growler's tables. All files are in zstd at level 1. A ratio is a time over Growler's.
"""

from contextlib import closing

from bench.measure import Bench, Trial
from bench.results import Result
from bench.tables import metadata_file
from bench.tools import Tools

TOOLS = ("growler", "datafusion", "duckdb")
TOTAL = "all 22"


def run(bench: Bench) -> None:
    if bench.policy.tools.isdisjoint(TOOLS):
        return
    files, warehouse = bench.inputs.tpch_files(), bench.inputs.tpch_tables()
    tables = {table.name: metadata_file(table) for table in warehouse.iterdir()}
    start = Tools.sql_worker
    with closing(start(bench.tools)) as worker:
        queries = worker.ask({"op": "queries"})["queries"]

    for number, query in enumerate(queries, 1):
        sql = {"sql": query["sql"]}
        trials = [
            Trial("growler", sql | {"op": "over_tables", "folder": warehouse}, start=start),
            Trial("datafusion", sql | {"op": "over_parquet", "folder": files}),
            Trial("duckdb", sql | {"op": "sql", "tables": tables}),
        ]
        bench.case(f"Q{number}", {} if bench.policy.small else {"rows": query["rows"]}, trials)

    for tool in TOOLS:
        results = [it for it in bench.results if it.tool == tool and it.median]
        if len(results) == len(queries):
            seconds = sum(it.median or 0 for it in results)
            peak = max(it.peak_bytes or 0 for it in results)
            bench.results.append(Result(TOTAL, tool, TOTAL, [seconds], peak))

"""Reading back what a tool wrote, with DuckDB, whichever tool that was."""

from pathlib import Path

from bench.processes import Worker
from bench.results import Json
from bench.tools import Tools


class Checker:
    """Its methods take a relation in SQL, such as `parquet(path)` or `iceberg(path)`."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._worker: Worker | None = None
        self._known: dict[str, Json] = {}

    def contents(self, relation: str) -> Json:
        """The number of rows, and a checksum of all their values that ignores their order."""
        return self._ask({"op": "contents", "relation": relation})

    def input_contents(self, relation: str) -> Json:
        """The same, for a relation that never changes."""
        if relation not in self._known:
            self._known[relation] = self.contents(relation)
        return self._known[relation]

    def totals(self, relation: str) -> Json:
        """What a tool that reads these trips must answer."""
        return self._ask({"op": "totals", "relation": relation})

    def distinct(self, relation: str, expression: str) -> int:
        return self.contents(f"(SELECT DISTINCT {expression} FROM {relation})")["rows"]

    def has_delete_files(self, metadata: Path) -> bool:
        entries = f"(FROM iceberg_metadata('{metadata}') WHERE content = 'POSITION_DELETES')"
        return self.contents(entries)["rows"] > 0

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _ask(self, request: Json) -> Json:
        self._worker = self._worker or self._tools.worker("duckdb")
        try:
            return self._worker.ask(request)["answer"]
        except BaseException:
            self.close()
            raise


def parquet(files: Path) -> str:
    return f"read_parquet('{files}', hive_partitioning = false)"


def iceberg(metadata: Path | str) -> str:
    return f"iceberg_scan('{metadata}')"

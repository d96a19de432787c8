"""The `growler` command."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from model.filters import Filter
from model.values import Row, from_arrow, to_arrow
from peers.plan import Plan


class GrowlerError(Exception):
    def __init__(self, result: subprocess.CompletedProcess[str]) -> None:
        super().__init__(f"exit {result.returncode}: {shlex.join(result.args)}\n{result.stderr}")
        self.status = result.returncode
        self.stdout = result.stdout
        self.stderr = result.stderr


class Growler:
    """Keyword arguments become options: `as_of=5` is `--as-of=5`, and `moved=True` is `--moved`."""

    def __init__(self, binary: Path, scratch: Path) -> None:
        self._binary = binary
        self._input = scratch / "growler-input.parquet"
        self._output = scratch / "growler-output.parquet"

    def run(self, *arguments: object, **options: object) -> str:
        return self._succeed(arguments, options).stdout

    def notes(self, *arguments: object, **options: object) -> str:
        """What a command that must succeed says on stderr."""
        return self._succeed(arguments, options).stderr

    def _succeed(
        self, arguments: tuple[object, ...], options: dict[str, object]
    ) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (self._binary, *arguments)]
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if value is not None:
                command.append(flag if value is True else f"{flag}={value}")
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        if result.returncode:
            raise GrowlerError(result)
        return result

    def refusal(self, *arguments: object, **options: object) -> str:
        """The message of a command that must fail with status 1."""
        try:
            output = self.run(*arguments, **options)
        except GrowlerError as error:
            if error.status != 1:
                raise
            return error.stderr
        raise AssertionError(f"{arguments} was not refused: {output}")

    def create(
        self,
        table: Path,
        schema: pa.Schema,
        spec: str = "",
        properties: dict[str, str] | None = None,
    ) -> None:
        settings = dict(properties or {})
        version = settings.pop("format-version", None)
        self.run(
            "create",
            table,
            *(f"--set={key}={value}" for key, value in settings.items()),
            like=self.input_file([], schema),
            partition_by=spec or None,
            format_version=version,
        )

    def append(self, table: Path, rows: list[Row], schema: pa.Schema) -> None:
        self.run("append", table, self.input_file(rows, schema))

    def input_file(self, rows: list[Row], schema: pa.Schema) -> Path:
        """A Parquet file of the rows, good until the next call."""
        pq.write_table(to_arrow(rows, schema), self._input)
        return self._input

    def scan(self, table: Path, where: Filter | str | None = None, **options: object) -> pa.Table:
        self._output.unlink(missing_ok=True)
        self.run("scan", table, where=where, output=self._output, **options)
        return pq.ParquetFile(self._output).read()

    def rows(self, table: Path, where: Filter | str | None = None, **options: object) -> list[Row]:
        return from_arrow(self.scan(table, where, **options))

    def ids(self, table: Path | str, **options: object) -> list[int]:
        """The column `id`, sorted."""
        return sorted(map(int, self.run("scan", table, select="id", **options).split()[1:]))

    def count(self, table: Path, where: Filter | str | None = None, **options: object) -> int:
        return int(self.run("scan", table, where=where, count=True, **options))

    def plan(self, table: Path, where: Filter | str | None = None, **options: object) -> Plan:
        return Plan.from_json(self.json("plan", table, where=where, files=True, **options))

    def json(self, *arguments: object, **options: object) -> Any:
        return json.loads(self.run(*arguments, json=True, **options))

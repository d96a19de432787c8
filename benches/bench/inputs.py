"""The inputs, each made once into the cache."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bench.results import Json
from bench.tools import Tools

TRIPS = 2_964_624
FILES_PER_MANIFEST = 1000


class Inputs:
    def __init__(self, folder: Path, tools: Tools, small: bool) -> None:
        self._folder, self._tools, self._small = folder, tools, small

    def scaled(self, count: int) -> int:
        return count // 50 if self._small else count

    def orders(self, files: int) -> Path:
        """The planning workload, with a plan index."""
        sizes = [f"--files={files}", f"--manifests={files // FILES_PER_MANIFEST}"]
        table = self.made(f"plan-{files}", lambda path: _workload("plan_table.py", path, sizes))
        self._tools.command().ask({"arguments": ["index", table]})
        return table

    def orders_with(self, what: str, count: int) -> Path:
        """The planning workload's entries, with many `deletes` or `snapshots`."""
        files = self.scaled(100_000)
        request = {"op": f"make_{what}", "source": self.orders(files), "count": count}
        return self._derived(f"plan-{files}-{what}-{count}", "growler", request)

    def trips(self, shuffled: bool = False, times: int = 1) -> Path:
        rows = self.scaled(TRIPS) * times
        options = [f"--rows={rows}", *["--shuffle"] * shuffled]
        name = f"trips-{rows}{'-shuffled' * shuffled}.parquet"
        return self.made(name, lambda path: _workload("trips.py", path, options))

    def as_text(self, source: Path, suffix: str) -> Path:
        """A Parquet file as DuckDB saves it in `csv` or `jsonl`."""
        return self._derived(f"{source.stem}.{suffix}", "duckdb", {"op": "save", "source": source})

    def first_trips(self, rows: int) -> Path:
        return self._from_trips("first", rows)

    def numbered_trips(self) -> Path:
        """The trips, with their position as `id`."""
        return self._from_trips("numbered", self.scaled(TRIPS))

    def changed_trips(self, rows: int) -> Path:
        """Numbered trips from all over the month: half are corrections, and half are new."""
        return self._from_trips("changed", rows)

    def mirrored_trips(self) -> Path:
        """The numbered trips, with a log position of 0 as `lsn`."""
        return self._from_trips("mirrored", self.scaled(TRIPS))

    def trip_feed(self, rows: int) -> Path:
        """A change feed for the mirrored trips."""
        return self._from_trips("feed", rows)

    def every_trip(self, step: int) -> Path:
        """One in every `step` trips."""
        return self._from_trips("spread", self.scaled(TRIPS) // step)

    def shape(self, op: str, count: int, seed: int) -> Path:
        request = {"op": op, "count": count, "seed": seed}
        return self._derived(f"{op}-{count}-{seed}.parquet", "shapes", request)

    def tpch_files(self) -> Path:
        """A folder of plain Parquet files."""
        scale = self.scaled(100) / 100
        return self._derived(f"tpch-{scale}", "datafusion", {"op": "make_parquet", "scale": scale})

    def tpch_tables(self) -> Path:
        """A folder of tables."""
        files = self.tpch_files()
        request = {"op": "make_tables", "source": files}
        return self._derived(f"{files.name}-tables", "datafusion", request)

    def _from_trips(self, op: str, rows: int) -> Path:
        request = {"op": op, "source": self.trips(), "rows": rows}
        return self._derived(f"trips-{self.scaled(TRIPS)}-{op}-{rows}.parquet", "pyarrow", request)

    def _derived(self, name: str, tool: str, request: Json) -> Path:
        def make(path: Path) -> None:
            with closing(self._tools.worker(tool)) as worker:
                worker.ask(request | {"target": path})

        return self.made(name, make)

    def made(self, name: str, make: Callable[[Path], None]) -> Path:
        path, done = self._folder / name, self._folder / f"{name}.done"
        if not (done.exists() and path.exists()):
            print(f"Making {path}", file=sys.stderr)
            self._folder.mkdir(parents=True, exist_ok=True)
            done.unlink(missing_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
        return path.resolve()


def _workload(script: str, target: Path, options: list[str]) -> None:
    path = Path(os.environ.get("GROWLER_SHARED", "../shared")) / "workloads" / script
    if not path.exists():
        sys.exit(f"{path} is missing; set GROWLER_SHARED to the folder that holds workloads/")
    subprocess.run([sys.executable, path, target, *options], check=True)

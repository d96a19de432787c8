"""The tables that a section writes and throws away."""

import os
import shutil
import statistics
from pathlib import Path

from bench.checks import iceberg, parquet
from bench.measure import Bench, Trial
from bench.results import Json, Result
from bench.tools import Tools

BY_DAY = "day(pickup_ts)"
#: Growler's default, which Spark then follows.
SAME_LEVEL = "--set=write.parquet.compression-level=1"


def emptied(folder: Path) -> Path:
    """Also syncs, so that no run pays for what an earlier one left unsynced."""
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    return folder


def metadata_file(table: Path) -> Path:
    version = (table / "metadata/version-hint.text").read_text().strip()
    return table / f"metadata/v{version}.metadata.json"


def creation(table: Path, source: Path, spec: str, *options: str) -> Json:
    """The request for the command to make a table anew."""
    arguments = ["append", emptied(table), source, "--create", "--partition-by", spec, *options]
    return {"arguments": arguments}


def create(bench: Bench, table: Path, source: Path, *options: str) -> Path:
    bench.tools.command().ask(creation(table, source, BY_DAY, *options))
    return table


def note_live_files(bench: Bench, result: Result, table: Path) -> None:
    summary = bench.tools.command().ask({"arguments": ["inspect", table]})
    result.facts["Files"] = summary["total-data-files"]
    result.facts["MB"] = round(summary["total-files-size"] / 1e6, 1)


def _read_back(bench: Bench, result: Result, folder: Path, metadata: Path | str | None) -> None:
    """Without a metadata file, the folder holds only Parquet files."""
    files = list(folder.rglob("*.parquet"))
    result.facts["Files"] = len(files)
    result.facts["MB written"] = round(sum(file.stat().st_size for file in files) / 1e6, 1)
    if metadata:
        result.answer |= bench.checker.contents(iceberg(metadata))
        manifests = [str(it) for it in folder.glob("metadata/*.avro") if it.name[:5] != "snap-"]
        entries = f"read_avro({manifests})"
        result.answer["partitions"] = bench.checker.distinct(entries, "data_file.partition")
    else:
        result.answer |= bench.checker.contents(parquet(folder / "**/*.parquet"))
        if result.tool != "floor":
            result.answer["partitions"] = len({file.parent for file in files})


def written_by_command(
    bench: Bench,
    source: Path,
    spec: str,
    *options: str,
    open_files: int | None = None,
    like: Path | None = None,
) -> Trial:
    """With `like`, the table is made beforehand, untimed, with that file's columns."""
    table = bench.scratch / "table"

    def inspect(result: Result, replies: list[Json]) -> None:
        _read_back(bench, result, table, metadata_file(table))
        # No partition here is as large as the target size.
        if result.facts["Files"] != result.answer["partitions"]:
            result.answer["partitions"] = f"{result.facts['Files']} files"
        if waits := [reply["storage-wait-ms"] for reply in replies if "storage-wait-ms" in reply]:
            result.facts["Storage wait, ms"] = round(statistics.median(waits))

    def request() -> Json:
        if not like:
            return creation(table, source, spec, *options) | {"open_files": open_files}
        empty = ["create", emptied(table), "--like", like, "--partition-by", spec]
        bench.tools.command().ask({"arguments": empty})
        return {"arguments": ["append", table, source, *options]}

    return Trial("growler", request, inspect, Tools.command)


def written_by_worker(bench: Bench, tool: str, request: Json) -> Trial:
    """The worker replies with its table's metadata file, unless it wrote only Parquet files."""
    folder = bench.scratch / "table"

    def inspect(result: Result, replies: list[Json]) -> None:
        _read_back(bench, result, folder, replies[-1].get("metadata"))

    return Trial(tool, lambda: request | {"target": emptied(folder)}, inspect)

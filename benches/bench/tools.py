"""Building and starting the programs that are measured, each when it is first needed."""

import os
import subprocess
import sys
import tomllib
from functools import cached_property
from importlib import metadata
from pathlib import Path

from bench.processes import Command, Worker

NAMES = {
    "growler": "Growler",
    "python": "Growler, from Python",
    "no-index": "Growler, no index",
    "floor": "floor",
    "java": "Iceberg Java",
    "iceberg-rust": "iceberg crate",
    "pyiceberg": "pyiceberg",
    "duckdb": "DuckDB",
    "datafusion": "DataFusion",
    "polars": "Polars",
    "spark": "Spark",
    "apache-avro": "apache-avro",
}
ICEBERG_RUST = Path("benches/iceberg-rust")


class Tools:
    def __init__(self, cache: Path, prebuilt: Path | None = None) -> None:
        """`prebuilt` is a folder with Growler's binaries, which are then not built."""
        self._cache, self._prebuilt = cache, prebuilt
        self._release = Path(os.environ.get("CARGO_TARGET_DIR", "target")).resolve() / "release"

    def worker(self, tool: str) -> Worker:
        match tool:
            case "growler" | "no-index" | "floor":
                return Worker([self._library])
            case "python":
                path = f"PYTHONPATH={self._package}:{os.environ['PYTHONPATH']}"
                return Worker(["env", path, sys.executable, "-m", "bench.workers.with_python"])
            case "java":
                return Worker(["java", "-XX:+UseParallelGC", "-cp", self._classpath, "Plan"])
            case "iceberg-rust":
                return Worker([self._iceberg_rust])
            case "datafusion":
                return self.sql_worker()
        return Worker([sys.executable, "-m", f"bench.workers.with_{tool}"])

    def avro_worker(self) -> Worker:
        return Worker([self._avro])

    def sql_worker(self) -> Worker:
        return Worker([self._tpch])

    def command(self) -> Command:
        return Command([self._command, "--json"])

    def version(self, tool: str) -> str:
        match tool:
            case "growler" | "python" | "no-index":
                return f"{_output('git', 'describe', '--always', '--dirty')}, {_rustc()}"
            case "floor":
                return ", ".join(f"{it} {_locked(Path(), it)}" for it in ("libdeflater", "parquet"))
            case "java":
                return f"{_iceberg_java()}, {_output('java', '--version')}"
            case "iceberg-rust":
                return _locked(ICEBERG_RUST, "iceberg")
            case "apache-avro" | "datafusion":
                return _locked(Path(), tool)
            case "spark":
                return f"{metadata.version('pyspark')}, Iceberg {_iceberg_java()}"
        return metadata.version(tool)

    @cached_property
    def _library(self) -> str:
        return self._build("growler-bench")

    @cached_property
    def _command(self) -> str:
        return self._build("growler")

    @cached_property
    def _package(self) -> Path:
        """The folder in which the Python package is installed."""
        if self._prebuilt:
            return self._prebuilt / "python"
        folder = self._cache / "bench-growler"
        install = ["install", "--quiet", "--upgrade", "--target", str(folder), "."]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        return folder

    def _build(self, binary: str) -> str:
        if self._prebuilt:
            return str(self._prebuilt / binary)
        # With these, all binaries share one build of their dependencies, and none needs Ballista.
        _cargo_build("--workspace", "--exclude", "growler-datafusion", "--bin", binary)
        return str(self._release / binary)

    @cached_property
    def _avro(self) -> str:
        return self._build("growler-bench-avro")

    @cached_property
    def _tpch(self) -> str:
        return self._build("growler-bench-tpch")

    @cached_property
    def _iceberg_rust(self) -> str:
        manifest, target = ICEBERG_RUST / "Cargo.toml", self._cache / "iceberg-rust-target"
        _cargo_build("--locked", "--manifest-path", str(manifest), "--target-dir", str(target))
        return str(target / "release/bench-iceberg-rust")

    @cached_property
    def _classpath(self) -> str:
        classes = self._cache / "bench-classes"
        spark_jars = metadata.distribution("pyspark").locate_file("pyspark/jars")
        path = f"{classes}:{os.environ['GROWLER_CLASSPATH']}:{spark_jars}/*"
        options = ["-proc:none", "-d", str(classes), "-cp", path]
        subprocess.run(["javac", *options, "benches/java/Plan.java"], check=True)
        return path


def _cargo_build(*arguments: str) -> None:
    subprocess.run(["cargo", "build", "--release", *arguments], check=True)


def _output(*command: str) -> str:
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return lines[0] if lines else "unknown"


def _rustc() -> str:
    return _output("rustc", "--version").partition(" (")[0]


def _locked(workspace: Path, crate: str) -> str:
    packages = tomllib.loads((workspace / "Cargo.lock").read_text())["package"]
    return next(package["version"] for package in packages if package["name"] == crate)


def _iceberg_java() -> str:
    jar = Path(os.environ["GROWLER_CLASSPATH"].partition(":")[0])
    return jar.stem.rpartition("-")[2]

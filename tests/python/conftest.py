"""Each test runs in a folder of its own."""

from pathlib import Path

import duckdb
import pytest

import growler

duckdb.execute("SET autoinstall_known_extensions = false")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.delenv("GROWLER_CATALOG", raising=False)


@pytest.fixture
def table() -> growler.Table:
    """The ids 1 to 4, two on each of two days."""
    rows = [{"id": id, "day": f"2026-03-0{(id + 1) // 2}", "note": "a"} for id in range(1, 5)]
    return growler.create("t", rows, schema="id long, day date, note string", partition_by="day")

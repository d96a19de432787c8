"""The peers, each started once, and fresh places for tables."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

import pytest

from known_failures import KNOWN_FAILURES, peer_step_of
from modelled import Stories
from peers.duck import DuckDb
from peers.growler import Growler
from peers.java import Java
from peers.proxies import HttpProxy
from peers.python import PyIceberg
from peers.services import Services
from peers.spark import Spark
from samples import Sample, Tables

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def scratch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("peers")


@pytest.fixture(scope="session")
def new_table(scratch: Path) -> Callable[[], Path]:
    """Gives an unused table location in Spark's warehouse."""
    numbers = count()
    return lambda: scratch / "warehouse" / "db" / f"t{next(numbers)}"


@pytest.fixture
def table(new_table: Callable[[], Path]) -> Path:
    return new_table()


@pytest.fixture(scope="session")
def tables(new_table: Callable[[], Path]) -> Tables:
    return Tables(new_table)


@pytest.fixture(scope="session")
def binary() -> Path:
    return Path(os.environ["GROWLER_BIN"])


@pytest.fixture(scope="session")
def growler(binary: Path, scratch: Path) -> Growler:
    return Growler(binary, scratch)


@pytest.fixture(scope="session")
def spark(scratch: Path) -> Iterator[Spark]:
    peer = Spark(scratch / "warehouse", scratch)
    yield peer
    peer.session.stop()


@pytest.fixture(scope="session")
def java(spark: Spark) -> Java:
    return spark.java


@pytest.fixture(scope="session")
def pyiceberg(scratch: Path) -> PyIceberg:
    return PyIceberg(scratch)


@pytest.fixture(scope="session")
def duckdb() -> DuckDb:
    return DuckDb()


@pytest.fixture(params=["java", "spark", "pyiceberg", "duckdb"])
def reader(request: pytest.FixtureRequest) -> Any:
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["java", "spark", "pyiceberg"])
def writer(request: pytest.FixtureRequest) -> Any:
    return request.getfixturevalue(request.param)


@pytest.fixture
def peer_step(request: pytest.FixtureRequest) -> Any:
    return partial(peer_step_of, request.node.name)


@pytest.fixture
def check_growlers(request: pytest.FixtureRequest, tables: Tables, peer_step: Any) -> Any:
    """Runs a peer's check on a sample as Growler writes it, with another's as the control."""

    def run(sample: Sample, check: Callable[[Path], None]) -> None:
        def written_by(name: str) -> Path:
            return tables.of(sample, request.getfixturevalue(name))

        table = written_by("growler")
        with peer_step(control=lambda name: check(written_by(name))):
            check(table)

    return run


@pytest.fixture(scope="session")
def stories(growler: Growler, new_table: Callable[[], Path]) -> Stories:
    return Stories(growler, new_table)


@pytest.fixture(params=["spark", "pyiceberg", "duckdb"])
def check_story(request: pytest.FixtureRequest, stories: Stories, peer_step: Any) -> Any:
    """Plays a story, and has a peer read the table as it was after each step."""

    def run(story: Callable[..., None], kind: str, *arguments: object) -> None:
        table, peer = stories.play(story, kind, *arguments), request.getfixturevalue(request.param)
        with peer_step():
            table.assert_read_by(peer)

    return run


@pytest.fixture(scope="session")
def shared() -> Path:
    folder = Path(os.environ.get("GROWLER_SHARED", CHECKOUT.parent / "shared")).resolve()
    if not folder.is_dir():
        pytest.fail(f"{folder} is missing: set GROWLER_SHARED")
    return folder


@pytest.fixture
def services(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Services:
    if "GROWLER_REST_URI" not in os.environ:
        lacking("the services are not running: use tests/services")
    services = Services(tmp_path)
    monkeypatch.setenv("GROWLER_CONFIG", str(services.config))
    return services


@pytest.fixture
def s3_proxy(services: Services, monkeypatch: pytest.MonkeyPatch) -> Iterator[HttpProxy]:
    """Takes Growler's requests to S3."""
    with HttpProxy(services.s3) as proxy:
        proxy.handler = services.signed_anew
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def ids_file(tmp_path: Path) -> Callable[..., Path]:
    """Makes a CSV file whose one column is `id`."""

    def write(*ids: int) -> Path:
        path = tmp_path / f"ids-{ids[0]}.csv"
        path.write_text("".join(f"{line}\n" for line in ("id", *ids)))
        return path

    return write


def lacking(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def trips(shared: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("trips") / "trips.parquet"
    subprocess.run([sys.executable, shared / "workloads/trips.py", path], check=True)
    return path


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS:
        for failure in KNOWN_FAILURES:
            if not any(failure.covers(item.name) for item in items):
                raise pytest.UsageError(f"a known failure names no test: {failure.tests}")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")

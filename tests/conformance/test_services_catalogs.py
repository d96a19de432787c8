"""Catalogs that Growler shares with pyiceberg and Spark."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyiceberg.exceptions import CommitFailedException

from peers.proxies import TcpCutter


def spark_ids(session, table):
    return sorted(row.id for row in session.sql(f"SELECT id FROM shared.{table}").collect())


@pytest.mark.parametrize("kind", ["postgres", "rest"])
def test_growler_and_pyiceberg_append_at_once(
    kind, services, growler, spark, ids_file, record_property
):
    catalog, name = services.configure(services.uri(kind)), services.table
    growler.run("create", name, schema="id long", catalog=catalog)
    theirs, together = services.pyiceberg(kind), threading.Barrier(2, timeout=120)

    def ours():
        for number in range(25):
            together.wait()
            yield growler.json("append", name, ids_file(number), catalog=catalog)["attempts"]

    with ThreadPoolExecutor(1) as pool:
        attempts = pool.submit(list, ours())
        for number in range(25, 50):
            table = theirs.load_table(name)
            together.wait()
            while True:
                with contextlib.suppress(CommitFailedException):
                    table.append(pa.table({"id": [number]}))
                    break
                table.refresh()
        record_property(f"races that Growler lost in {kind}", sum(attempts.result()) - 25)

    table, session = (
        theirs.load_table(name),
        spark.with_catalog(catalog, services.spark_catalog(kind)),
    )
    assert sorted(it.sequence_number for it in table.snapshots()) == list(range(1, 51))
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == list(range(50))
    assert growler.ids(name, catalog=catalog) == spark_ids(session, name) == list(range(50))


@pytest.mark.parametrize("kind", ["postgres", "rest"])
def test_growler_changes_sparks_table(kind, services, growler, spark, ids_file):
    catalog, name = services.configure(services.uri(kind)), services.table
    session = spark.with_catalog(catalog, services.spark_catalog(kind))
    session.sql(f"CREATE NAMESPACE shared.{services.namespace}")
    session.sql(f"CREATE TABLE shared.{name} USING iceberg AS SELECT id FROM range(3)")

    growler.run("delete", name, where="id = 0", catalog=catalog)
    growler.run("rename", name, f"{name}2", catalog=catalog)
    session.sql(f"INSERT INTO shared.{name}2 VALUES (3)")
    growler.run("append", f"{name}2", ids_file(4), catalog=catalog)
    growler.run("compact", f"{name}2", catalog=catalog)
    growler.run("expire", f"{name}2", older_than="0s", catalog=catalog)
    assert spark_ids(session, f"{name}2") == [1, 2, 3, 4]
    assert session.sql(f"SELECT * FROM shared.{name}2.snapshots").count() == 1


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "rest"])
def test_growler_and_pyiceberg_see_the_same_names(kind, services, growler, ids_file):
    catalog, theirs = services.configure(services.uri(kind)), services.pyiceberg(kind)
    space = services.namespace
    theirs.create_namespace(space, {"location": f"{services.folder}/own"})
    theirs.create_table(f"{space}.a", pa.schema([("id", pa.int64())]))
    growler.run("append", f"{space}.a", ids_file(1), catalog=catalog)
    growler.run("append", f"{services.folder}/b", ids_file(2), create=True)
    growler.run("register", f"{space}.b", f"{services.folder}/b", catalog=catalog)
    growler.run("append", f"{space}.c", ids_file(3), create=True, catalog=catalog)

    names = [f"{space}.{name}" for name in "abc"]
    assert sorted(map(".".join, theirs.list_tables(space))) == names
    assert growler.json("list", space, catalog=catalog)["tables"] == names
    assert kind == "rest" or theirs.load_table(names[2]).location() == f"{services.folder}/own/c"
    for number, name in enumerate(names, 1):
        theirs.load_table(name).append(pa.table({"id": [9]}))
        assert growler.ids(name, catalog=catalog) == [number, 9]
    growler.run("drop", names[0], catalog=catalog)
    assert not theirs.table_exists(names[0])


def test_a_hive_prefix_on_s3_is_adopted_into_the_rest_catalog(services, growler, spark):
    catalog, hive = services.configure(services.rest), f"{services.folder}/hive"
    places = [{"tags": [str(n)], "zip": n} for n in range(6)]
    rows = pa.table({"at": places, "id": range(6), "land": ["no", "a b", "se"] * 2})
    ds.write_dataset(
        rows,
        hive.removeprefix("s3://"),
        filesystem=services.files,
        format="parquet",
        partitioning=["land"],
        partitioning_flavor="hive",
    )
    before = services.listing(hive)
    growler.run("adopt", hive, services.table, catalog=catalog)

    assert services.listing(hive) == before
    plan = growler.plan(services.table, "land = 'a b'", catalog=catalog)
    assert plan.metrics["result-data-files"] == 1
    session = spark.with_catalog(catalog, services.spark_catalog("rest"))
    for found in (
        growler.scan(services.table, catalog=catalog),
        services.pyiceberg("rest").load_table(services.table).scan().to_arrow(),
        session.table(f"shared.{services.table}").toArrow(),
    ):
        assert found.sort_by("id").to_pylist() == rows.to_pylist()


@pytest.mark.parametrize("rival", [False, True], ids=["alone", "rival"])
@pytest.mark.parametrize("arrives", ["never", "in time", "late"])
@pytest.mark.parametrize("statement", ["UPDATE", "INSERT INTO"])
def test_a_cut_in_a_postgres_commit(statement, arrives, rival, services, growler, ids_file):
    direct, name = services.configure(services.postgres), services.table
    expected, held = [2, 3] if rival else [2], []
    if statement == "UPDATE":
        growler.run("create", name, schema="id long", catalog=direct)

    def on_cut(deliver):
        if arrives == "in time":
            deliver()
        held.append(deliver)
        if rival:
            growler.run("append", name, ids_file(3), create=True, catalog=direct)

    port = urlsplit(services.postgres).port
    with TcpCutter(port, f"{statement} iceberg_tables".encode(), on_cut) as cutter:
        uri = services.postgres.replace(f":{port}/", f":{cutter.port}/")
        growler.run("append", name, ids_file(2), create=True, catalog=direct, option=f"uri={uri}")
        assert cutter.has_cut
        if arrives == "late":
            held[0]()
    assert growler.ids(name, catalog=direct) == expected


def postgres_error(state):
    """An ErrorResponse of the severity ERROR, and a ReadyForQuery."""
    fields = f"SERROR\0VERROR\0C{state}\0Minjected\0\0".encode()
    return b"E" + (len(fields) + 4).to_bytes(4) + fields + b"Z\0\0\0\5I"


@pytest.mark.parametrize("has_landed", [True, False])
@pytest.mark.parametrize("state", ["40003", "08006", "08007", "57P01", "58030", "XX000"])
def test_an_error_that_leaves_the_outcome_open_loses_nothing(
    state, has_landed, services, growler, ids_file
):
    direct, name = services.configure(services.postgres), services.table
    growler.run("append", name, ids_file(1), create=True, catalog=direct)

    def on_cut(deliver):
        if has_landed:
            deliver()

    port = urlsplit(services.postgres).port
    with TcpCutter(port, b"UPDATE iceberg_tables", on_cut, postgres_error(state)) as cutter:
        uri = services.postgres.replace(f":{port}/", f":{cutter.port}/")
        growler.run("append", name, ids_file(2), catalog=direct, option=f"uri={uri}")
        assert cutter.has_cut
    assert growler.ids(name, catalog=direct) == [1, 2]


def test_a_wrong_password_is_not_shown(services, growler):
    uri = services.postgres.replace(urlsplit(services.postgres).password, "hunter2")
    refusal = growler.refusal("list", "-vvv", catalog=services.configure(uri))
    assert "password authentication failed" in refusal
    assert "hunter2" not in refusal

"""Glue, a Hive metastore and Nessie, shared with pyiceberg and Spark."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hive_metastore import ttypes
from pyiceberg.catalog.hive import _HiveClient
from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.types import DateType

from peers.growler import GrowlerError
from peers.proxies import HttpProxy, Response, TcpCutter

PARQUET = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat"


@pytest.fixture
def glue(services):
    return boto3.client("glue", endpoint_url=services.glue, region_name="us-east-1")


@pytest.fixture
def hive(services):
    with _HiveClient(services.uri("hive")) as client:
        yield client


@pytest.mark.parametrize("kind", ["glue", "nessie"])
def test_growler_and_pyiceberg_append_at_once(kind, services, growler, ids_file, record_property):
    catalog, name, theirs = services.configure_for(kind), services.table, services.pyiceberg(kind)
    # Nessie 0.99 lets pyiceberg's first commit to an empty table replace another writer's.
    growler.run("append", name, ids_file(0), create=True, catalog=catalog)

    def ours():
        return [growler.json("append", name, ids_file(n), catalog=catalog) for n in range(1, 15)]

    with ThreadPoolExecutor(1) as pool:
        commits = pool.submit(ours)
        for number in range(15, 30):
            while True:
                # pyiceberg's own retry needs the history that Nessie does not show.
                with contextlib.suppress(CommitFailedException, ValidationException):
                    theirs.load_table(name).append(pa.table({"id": [number]}))
                    break
        lost = sum(commit["attempts"] - 1 for commit in commits.result())
    record_property(f"races that Growler lost in {kind}", lost)
    assert sorted(theirs.load_table(name).scan().to_arrow()["id"].to_pylist()) == list(range(30))
    assert growler.ids(name, catalog=catalog) == list(range(30))


@pytest.mark.parametrize("locks", ["true", "false"])
def test_growler_and_spark_append_at_once(locks, services, growler, spark, ids_file, hive):
    catalog, name = services.configure_for("hive"), services.table
    session = spark.with_catalog(catalog, services.spark_catalog("hive"))
    session.sql(f"CREATE NAMESPACE shared.{services.namespace}")
    properties = f"'engine.hive.lock-enabled' = '{locks}', 'commit.retry.num-retries' = '99'"
    session.sql(f"CREATE TABLE shared.{name} (id long) USING iceberg TBLPROPERTIES ({properties})")

    def theirs():
        for number in range(8):
            session.sql(f"INSERT INTO shared.{name} VALUES ({number})")

    def parameters():
        return hive.get_table(services.namespace, "t").parameters

    total = 8
    with ThreadPoolExecutor(1) as pool:
        inserts = pool.submit(theirs)
        while not inserts.done() or total < 12:
            growler.run("append", name, ids_file(total), catalog=catalog)
            total += 1
        inserts.result()
    growler.run("append", name, ids_file(total), catalog=catalog)
    ours = parameters()
    session.sql(f"INSERT INTO shared.{name} VALUES ({total + 1})")
    assert ours.keys() == parameters().keys()
    assert ours["numRows"] == str(total + 1)
    rows = session.sql(f"SELECT id FROM shared.{name}").collect()
    assert (
        sorted(it.id for it in rows) == growler.ids(name, catalog=catalog) == list(range(total + 2))
    )
    assert hive.show_locks(ttypes.ShowLocksRequest(services.namespace, "t")).locks == []


@pytest.mark.parametrize("kind", ["glue", "nessie"])
def test_no_commit_is_doubled_by_lost_and_late_messages(kind, services, growler, ids_file):
    catalog, name, rng = services.configure_for(kind), services.table, random.Random(1)
    growler.run("create", name, schema="id long", catalog=catalog)
    late, faults = ThreadPoolExecutor(8), []

    def unreliable(request):
        if "/v1/config" in request.path:
            return Response.of({"defaults": {"prefix": "main"}})
        is_commit = b"TableInput" in request.body or b'"requirements"' in request.body
        fault = rng.choice(["none", "reply", "request", "late"]) if is_commit else "none"
        faults.append(fault)
        if fault == "late":
            late.submit(lambda wait: (time.sleep(wait), request.forward()), rng.random() / 2)
        reply = request.forward() if fault in ("none", "reply") else None
        return reply if fault == "none" else None

    def append(number):
        try:
            growler.run("append", name, ids_file(number), catalog="shared")
        except GrowlerError as error:
            if "may or may not have landed" not in error.stderr:
                raise
            return None
        return number

    with HttpProxy(services.glue if kind == "glue" else services.uri(kind)) as proxy, late:
        proxy.handler = unreliable
        services.configure_for(kind, proxy.url)
        with ThreadPoolExecutor(2) as pool:
            landed = set(pool.map(append, range(24))) - {None}
        late.shutdown()
    ids = growler.ids(name, catalog=services.configure_for(kind))
    assert len(ids) == len(set(ids))
    assert landed <= set(ids)
    assert len(landed) >= 20
    assert {"reply", "request", "late"} <= set(faults)


@pytest.mark.parametrize("fate", ["lost", "lands", "lands after two rivals"])
@pytest.mark.parametrize("call", [b"alter_table", b"\x04lock", b"unlock"])
def test_a_cut_call_to_the_metastore_loses_and_doubles_nothing(
    call, fate, services, growler, ids_file, hive
):
    uri, name = services.uri("hive"), services.table
    growler.run("append", name, ids_file(1), create=True, catalog=services.configure_for("hive"))
    held = []
    on_cut = {"lost": lambda _: None, "lands": lambda it: it()}.get(fate, held.append)
    with TcpCutter(urlsplit(uri).port, call, on_cut) as cutter:
        growler.run("append", name, ids_file(2), catalog=f"thrift://127.0.0.1:{cutter.port}")
        assert cutter.has_cut
        for number in 3, 4:
            growler.run("append", name, ids_file(number), catalog=uri)
        if call == b"alter_table":
            for deliver in held:
                deliver()
    assert growler.ids(name, catalog=uri) == [1, 2, 3, 4]
    assert hive.show_locks(ttypes.ShowLocksRequest(services.namespace, "t")).locks == []


def test_a_lock_that_another_writer_holds_is_waited_for(services, growler, ids_file, hive):
    catalog, name = services.configure_for("hive"), services.table
    growler.run("create", name, schema="id long", catalog=catalog)
    component = ttypes.LockComponent(3, 2, services.namespace, "t")
    lock = hive.lock(ttypes.LockRequest([component], user="other", hostname="other"))
    append = ("append", name, ids_file(1), "--option=iceberg.hive.lock-timeout-ms=300")
    assert "holds the metastore's lock" in growler.refusal(*append, catalog=catalog)
    growler.run(*append, option="iceberg.engine.hive.lock-enabled=false", catalog=catalog)
    hive.unlock(ttypes.UnlockRequest(lock.lockid))
    growler.run(*append, catalog=catalog)
    assert growler.ids(name, catalog=catalog) == [1, 1]


def test_glue_gets_the_columns_that_pyiceberg_gives_it(services, growler, glue):
    catalog, space = services.configure_for("glue"), services.namespace
    schema = "id long not null, old string, at timestamptz, price decimal(9,2), "
    schema += "tags list<struct<a int, b map<string, binary>>>"
    for name in "ours", "theirs":
        growler.run("create", f"{space}.{name}", schema=schema, catalog=catalog)
    growler.run("alter", f"{space}.ours", drop="old", add="new date", catalog=catalog)
    with services.pyiceberg("glue").load_table(f"{space}.theirs").update_schema() as update:
        update.delete_column("old").add_column("new", DateType())

    ours, theirs = (
        glue.get_table(DatabaseName=space, Name=it)["Table"] for it in ("ours", "theirs")
    )
    assert ours["StorageDescriptor"]["Columns"] == theirs["StorageDescriptor"]["Columns"]
    assert ours["StorageDescriptor"]["Location"] == f"{services.folder}/{space}.db/ours"
    assert (ours["TableType"], ours["Parameters"]["table_type"]) == ("EXTERNAL_TABLE", "ICEBERG")


def test_a_rename_in_glue_loses_no_commit_that_comes_meanwhile(services, growler, ids_file):
    catalog, name = services.configure_for("glue"), services.table
    growler.run("append", name, ids_file(1), create=True, catalog=catalog)
    direct = {"catalog": "glue:", "option": f"glue.endpoint={services.glue}"}

    def rival(request):
        growler.run("append", name, ids_file(2), **direct)
        return request.forward()

    with HttpProxy(services.glue) as proxy:
        proxy.once(lambda it: it.headers["x-amz-target"].endswith("CreateTable"), rival)
        services.configure_for("glue", proxy.url)
        assert "Concurrent" in growler.refusal("rename", name, f"{name}2", catalog=catalog)
        growler.run("rename", name, f"{name}2", catalog=catalog)
    assert growler.json("list", services.namespace, **direct)["tables"] == [f"{name}2"]
    assert growler.ids(f"{name}2", **direct) == [1, 2]


class HiveStyleTable:
    """`trips`, partitioned by `zip string` and `month int`, in Glue or the metastore."""

    COLUMNS = (("id", "bigint"), ("name", "varchar(20)"), ("tags", "array<struct<a:int>>"))
    KEYS = (("zip", "string"), ("month", "int"))

    def __init__(self, kind, services, glue, hive):
        self.kind, self.services, self.glue, self.hive = kind, services, glue, hive
        self.space, self.folder = services.namespace, f"{services.folder}/trips"
        self.name = f"{self.space}.trips"
        if kind == "glue":
            glue.create_database(DatabaseInput={"Name": self.space})
            keys = [{"Name": name, "Type": ty} for name, ty in self.KEYS]
            table = {"Name": "trips", "StorageDescriptor": self.storage(self.folder)}
            glue.create_table(DatabaseName=self.space, TableInput=table | {"PartitionKeys": keys})
        else:
            hive.create_database(ttypes.Database(self.space, locationUri=services.folder))
            table = ttypes.Table("trips", self.space, sd=self.storage(self.folder))
            table.partitionKeys = [ttypes.FieldSchema(*key) for key in self.KEYS]
            table.tableType, table.parameters = "EXTERNAL_TABLE", {"EXTERNAL": "TRUE"}
            hive.create_table(table)

    def storage(self, location):
        if self.kind == "glue":
            columns = [{"Name": name, "Type": ty} for name, ty in self.COLUMNS]
            return {"Location": location, "InputFormat": PARQUET, "Columns": columns}
        columns = [ttypes.FieldSchema(*column) for column in self.COLUMNS]
        return ttypes.StorageDescriptor(columns, location, PARQUET, serdeInfo=ttypes.SerDeInfo())

    def write(self, folder, number):
        rows = {"ID": pa.array([number], pa.int32()), "name": ["a"], "private": ["x"]}
        path = f"{folder}/{number}".removeprefix("s3://")
        pq.write_table(pa.table(rows), path, filesystem=self.services.files)

    def add_partition(self, values, folder):
        if self.kind == "glue":
            partition = {"Values": values, "StorageDescriptor": self.storage(folder)}
            self.glue.create_partition(
                DatabaseName=self.space, TableName="trips", PartitionInput=partition
            )
        else:
            partition = ttypes.Partition(values, self.space, "trips", sd=self.storage(folder))
            self.hive.add_partition(partition)

    def drop_partition(self, values):
        if self.kind == "glue":
            self.glue.delete_partition(
                DatabaseName=self.space, TableName="trips", PartitionValues=values
            )
        else:
            self.hive.drop_partition(self.space, "trips", values, False)

    def entry(self):
        if self.kind == "glue":
            return self.glue.get_table(DatabaseName=self.space, Name="trips")["Table"]
        return self.hive.get_table(self.space, "trips")


@pytest.mark.parametrize("kind", ["glue", "hive"])
def test_a_hive_style_table_is_adopted_as_it_is_declared(kind, services, growler, glue, hive):
    source = HiveStyleTable(kind, services, glue, hive)
    catalog, name = services.configure_for(kind), services.table
    partitions = [
        (["00501", "03"], f"{source.folder}/zip=00501/month=03"),
        (["a/b=c", "4"], f"{source.folder}/2026/april"),
        (["__HIVE_DEFAULT_PARTITION__", "5"], f"{services.folder}/elsewhere/month=99"),
    ]
    for number, (values, folder) in enumerate(partitions):
        source.add_partition(values, folder)
        source.write(folder, number)
    source.write(f"{source.folder}/zip=1/month=1", 9)
    entry, files = source.entry(), services.listing(services.folder)

    def rows():
        # pyiceberg reads a stored null list of structs as an empty one.
        table = services.pyiceberg(kind).load_table(name).scan().to_arrow().drop_columns("tags")
        ours = growler.scan(name, catalog=catalog).drop_columns("tags")
        assert table.sort_by("id") == ours.sort_by("id").cast(table.schema)
        return sorted((it["id"], it["zip"], it["month"]) for it in table.to_pylist())

    notes = growler.notes("adopt", source.name, name, partition_by="bucket(2, id)", catalog=catalog)
    assert "declares no partition" in notes
    assert rows() == [(0, "00501", 3), (1, "a/b=c", 4), (2, None, 5)]
    table = services.pyiceberg(kind).load_table(name)
    columns = [(it.name, str(it.field_type).split("<")[0]) for it in table.schema().fields]
    expected = {"id": "long", "name": "string", "tags": "list", "zip": "string", "month": "int"}
    assert columns == list(expected.items())
    assert [str(field.transform) for field in table.spec().fields] == ["bucket[2]"]
    assert source.entry() == entry

    source.drop_partition(partitions[0][0])
    source.drop_partition(partitions[2][0])
    source.add_partition(["z", "6"], partitions[2][1])
    growler.run("adopt", source.name, name, catalog=catalog)
    assert rows() == [(1, "a/b=c", 4), (2, "z", 6)]
    assert growler.json("adopt", source.name, name, catalog=catalog)["snapshot-id"] is None
    for command in ["compact"], ["expire", "--older-than=0s"], ["clean", "--older-than=0s"]:
        growler.run(*command, name, catalog=catalog)
    assert rows() == [(1, "a/b=c", 4), (2, "z", 6)]
    assert set(files) <= set(services.listing(services.folder))


def test_maintain_leaves_an_adopted_partition_in_another_folder_alone(
    services, growler, glue, hive
):
    source = HiveStyleTable("glue", services, glue, hive)
    catalog, name = services.configure_for("glue"), services.table
    folder = f"{services.folder}/elsewhere"
    source.add_partition(["z", "6"], folder)
    for number in range(6):
        source.write(folder, number)
    growler.run("adopt", source.name, name, catalog=catalog)

    growler.run("maintain", name, catalog=catalog)
    assert growler.json("compact", name, catalog=catalog)["rewritten-files"] == 6


def test_a_column_that_is_declared_late_is_checked_against_adopted_files(
    services, growler, glue, hive
):
    source = HiveStyleTable("glue", services, glue, hive)
    catalog, name = services.configure_for("glue"), services.table
    source.add_partition(["z", "1"], source.folder)
    rows = pa.table({"id": [1], "userId": [5], "x": [6]})
    pq.write_table(rows, f"{source.folder}/0".removeprefix("s3://"), filesystem=services.files)
    growler.run("adopt", source.name, name, catalog=catalog)

    def declare(*column):
        source.COLUMNS = [*source.COLUMNS, column]
        table = {key: source.entry()[key] for key in ("Name", "PartitionKeys")}
        table["StorageDescriptor"] = source.storage(source.folder)
        version = source.entry()["VersionId"]
        glue.update_table(DatabaseName=source.space, TableInput=table, VersionId=version)

    declare("userid", "int")
    assert growler.json("adopt", source.name, name, catalog=catalog)["new-columns"] == [
        "userid long"
    ]
    theirs = services.pyiceberg("glue").load_table(name).scan().to_arrow()
    assert (
        growler.scan(name, catalog=catalog)["userid"].to_pylist()
        == theirs["userid"].to_pylist()
        == [5]
    )

    declare("x", "string")
    pq.write_table(
        pa.table({"x": ["s"]}),
        f"{source.folder}/1".removeprefix("s3://"),
        filesystem=services.files,
    )
    assert "no Iceberg column reads both" in growler.refusal(
        "adopt", source.name, name, catalog=catalog
    )
    assert growler.scan(name, catalog=catalog)["x"].to_pylist() == [6]


def test_nessie_takes_racing_creations_and_one_snapshot_of_a_copy(
    services, growler, ids_file, tmp_path
):
    catalog, name = services.configure_for("nessie"), services.table
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda it: growler.run("append", name, ids_file(it), create=True, catalog=catalog),
                range(3),
            )
        )
    assert growler.ids(name, catalog=catalog) == [0, 1, 2]
    growler.run("append", tmp_path / "t", ids_file(7), create=True)
    assert "--current" in growler.refusal("copy", tmp_path / "t", f"{name}2", catalog=catalog)
    growler.run("copy", tmp_path / "t", f"{name}2", catalog=catalog, current=True)
    assert growler.ids(f"{name}2", catalog=catalog) == [7]


@pytest.mark.parametrize("kind", ["glue", "hive"])
def test_a_table_that_is_not_iceberg_is_left_alone(kind, services, growler, glue, hive, ids_file):
    source, catalog = HiveStyleTable(kind, services, glue, hive), services.configure_for(kind)
    entry = source.entry()
    for command, *more in [
        ("scan",),
        ("drop",),
        ("rename", services.table),
        ("append", ids_file(1), "--create"),
        ("create", "--schema=id long"),
    ]:
        assert "not an Iceberg" in growler.refusal(command, source.name, *more, catalog=catalog)
    assert "not empty" in growler.refusal("drop", source.space, namespace=True, catalog=catalog)
    assert growler.json("list", source.space, catalog=catalog)["tables"] == []
    assert source.entry() == entry

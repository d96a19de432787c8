"""What hosted REST catalogs do differently, and `check`."""

import json
import os
import random

import pytest

from peers.growler import GrowlerError
from peers.proxies import HttpProxy, Response

ARN = "arn:aws:s3tables:eu-north-1:123456789012:bucket/lake"
SECRET = "hunter2hunter2"


@pytest.fixture
def proxy(services):
    with HttpProxy(services.rest) as proxy:
        services.configure(proxy.url)
        yield proxy


def without_storage_keys(monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(name)
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"


@pytest.mark.parametrize("variable", ["GROWLER_SIGNING_REST_URI", "GROWLER_NESSIE_URI"])
def test_a_table_lives_by_remote_signing_alone(variable, services, growler, ids_file, monkeypatch):
    catalog, name = os.environ[variable], services.table
    without_storage_keys(monkeypatch)
    for number in range(6):
        growler.run("append", name, ids_file(number), create=True, catalog=catalog)
    growler.run("compact", name, catalog=catalog)
    assert growler.plan(name, catalog=catalog).metrics["result-data-files"] == 1
    if "NESSIE" in variable:
        assert "gc.enabled" in growler.refusal("expire", name, older_than="0s", catalog=catalog)
    else:
        expired = growler.json("expire", name, older_than="0s", catalog=catalog)
        assert expired["deleted"]["data-files"] == 6
    assert growler.ids(name, catalog=catalog) == list(range(6))
    assert growler.json("check", name, catalog=catalog)["ok"]
    unsigned = growler.refusal(
        "scan", name, catalog=catalog, option="s3.remote-signing-enabled=false"
    )
    assert "no AWS credentials" in unsigned


def test_an_arn_is_enough_and_a_dry_run_creates_no_table(
    services, growler, ids_file, monkeypatch, tmp_path
):
    for service in "S3TABLES", "S3":
        monkeypatch.setenv(f"AWS_ENDPOINT_URL_{service}", os.environ["GROWLER_S3_TABLES_ENDPOINT"])
    name, folder = services.table, tmp_path / "folder"
    growler.run("append", tmp_path / "t", ids_file(1), create=True)
    growler.run("scan", tmp_path / "t", output=folder.with_name("rows.parquet"))
    folder.mkdir()
    folder.with_name("rows.parquet").rename(folder / "rows.parquet")
    growler.run("append", name, ids_file(1), create=True, dry_run=True, catalog=ARN)
    growler.run("adopt", folder, name, dry_run=True, catalog=ARN)
    assert services.namespace not in growler.run("list", catalog=ARN)

    growler.run("append", name, ids_file(1), create=True, catalog=ARN)
    growler.run("append", name, ids_file(2), create=True, catalog=ARN)
    assert growler.ids(name, catalog=ARN) == [1, 2]
    assert growler.json("check", name, catalog=ARN)["ok"]
    assert "its catalog maintains it" in growler.run("maintain", name, catalog=ARN)
    assert "maintains this table" in growler.refusal("clean", name, catalog=ARN)
    assert "load the rows" in growler.refusal("copy", tmp_path / "t", f"{name}2", to_catalog=ARN)
    assert "a purge deletes both" in growler.refusal("drop", name, catalog=ARN)
    assert "bucket/NAME" in growler.refusal("list", catalog=f"{ARN}/table/x")


def test_an_endpoint_that_the_server_does_not_list_is_not_called(
    services, proxy, growler, ids_file
):
    name = services.table
    growler.run("append", name, ids_file(1), create=True, catalog="shared")
    only_load = {"endpoints": ["GET /v1/{prefix}/namespaces/{namespace}/tables/{table}"]}
    proxy.handler = lambda it: Response.of(only_load) if "/config" in it.path else it.forward()
    proxy.requests.clear()
    assert growler.ids(name, catalog="shared") == [1]
    for command in (
        ("list",),
        ("drop", name),
        ("rename", name, "a.b"),
        ("append", name, ids_file(2)),
    ):
        assert "says that it cannot" in growler.refusal(*command, catalog="shared")
    assert {request.method for request in proxy.requests} == {"GET"}


@pytest.mark.parametrize("status", [403, 406])
def test_tables_are_listed_where_views_are_refused(status, services, proxy, growler, ids_file):
    growler.run("append", services.table, ids_file(1), create=True, catalog="shared")
    proxy.handler = lambda it: Response.error(status) if "/views" in it.path else it.forward()
    assert growler.json("list", services.namespace, catalog="shared")["tables"] == [services.table]
    assert "injected" not in growler.refusal("inspect", f"{services.table}2", catalog="shared")


def test_old_servers_get_one_id_at_a_time_and_lists_come_in_any_order(
    services, proxy, growler, ids_file
):
    rng, name = random.Random(0), services.table

    def handler(request):
        updates = request.json().get("updates", []) if request.body else []
        if any(len(update.get("snapshot-ids", [])) > 1 for update in updates):
            return Response.error(400, "Invalid set of snapshot ids to remove")
        reply = request.forward()
        if b'"metadata"' not in reply.body:
            return reply
        body = reply.json()
        for key in "schemas", "snapshots", "partition-specs", "sort-orders":
            rng.shuffle(body["metadata"][key])
        return Response.of(body)

    proxy.handler = handler
    for number in range(4):
        growler.run("append", name, ids_file(number), create=True, catalog="shared")
        spec = f"bucket({number + 2}, id)"
        growler.run("alter", name, add=f"c{number} int", partition_by=spec, catalog="shared")

    def after_a_rival(request):
        growler.run("append", name, ids_file(4), catalog=services.rest)
        return handler(request)

    proxy.once(lambda it: b'"requirements"' in it.body, after_a_rival)
    growler.run("delete", name, where="id = 0", catalog="shared")
    snapshots = growler.json("inspect", name, "snapshots", catalog="shared")["snapshots"]
    assert [it["parent_id"] for it in snapshots[1:]] == [it["snapshot_id"] for it in snapshots[:-1]]
    assert growler.json("expire", name, older_than="0s", catalog="shared")["snapshots-after"] == 1
    assert growler.ids(name, catalog="shared") == [1, 2, 3, 4]


def test_a_servers_plan_is_awaited_fetched_in_parts_and_obeyed(services, proxy, growler, ids_file):
    name, tasks = services.table, []
    for number in 0, 10:
        rows = ids_file(number, number + 1, number + 2)
        growler.run("append", name, rows, create=True, catalog="shared")
    policy = {"type": "not", "child": {"type": "in", "term": "id", "values": [2, 11]}}

    def handler(request):
        if request.path.endswith("/plan"):
            tasks[:] = request.forward().json()["file-scan-tasks"]
            return Response.of({"status": "submitted", "plan-id": "a b"})
        if request.path.endswith("/plan/a%20b"):
            return Response.of(
                {"status": "completed", "plan-tasks": list(map(str, range(len(tasks))))}
            )
        if request.path.endswith("/tasks"):
            task = tasks[int(request.json()["plan-task"])]
            return Response.of({"file-scan-tasks": [task | {"residual-filter": policy}]})
        reply = request.forward()
        is_load = b'"metadata-location"' in reply.body
        return (
            Response.of(reply.json() | {"config": {"scan-planning-mode": "server"}})
            if is_load
            else reply
        )

    proxy.handler = handler
    assert growler.ids(name, catalog="shared") == [0, 1, 10, 12]
    assert growler.count(name, catalog="shared") == 4
    assert growler.ids(name, where="id > 10", catalog="shared") == [12]
    assert len(tasks) == 1
    policy = {
        "type": "eq",
        "term": {"type": "transform", "transform": "day", "term": "id"},
        "value": 1,
    }
    assert "does not understand" in growler.refusal("scan", name, catalog="shared")


def failed_step(growler, *arguments, **options):
    with pytest.raises(GrowlerError) as raised:
        growler.run("check", "-vvv", *arguments, json=True, **options)
    assert SECRET not in raised.value.stdout + raised.value.stderr
    step = next(it for it in json.loads(raised.value.stdout)["steps"] if it["error"])
    return step["subject"], step["step"], step["advice"]


def test_check_names_the_step_that_fails(services, proxy, s3_proxy, growler, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", SECRET)
    steps = growler.json("check", catalog="shared")["steps"]
    names = ["reach", "sign in", "list"] * 2 + ["write", "read", "conditional put", "delete"]
    assert [(it["step"], it["error"]) for it in steps] == [(name, None) for name in names]
    assert services.listing(services.folder) == []

    denied = Response(403, f"<Error><Code>No</Code><Token-0>{SECRET}</Token-0>".encode())
    for method, step in ("GET", "sign in"), ("PUT", "write"):
        s3_proxy.handler = lambda it, m=method: (
            denied if it.method == m else services.signed_anew(it)
        )
        assert failed_step(growler, services.folder)[:2] == ("store", step)

    def ignoring_conditions(request):
        request.headers.pop("if-none-match", None)
        return services.signed_anew(request)

    s3_proxy.handler = ignoring_conditions
    assert failed_step(growler, services.folder)[1:] == (
        "conditional put",
        "a table here needs a catalog",
    )
    assert growler.json("check", catalog="shared")["ok"]

    proxy.handler = lambda it: Response.error(401, f"bad token {SECRET}")
    subject, step, advice = failed_step(growler, catalog="shared", option=f"token={SECRET}")
    assert (subject, step, "credential" in advice) == ("catalog", "sign in", True)
    reply = {"__type": "InvalidSignatureException", "message": f"no: {SECRET}"}
    proxy.handler = lambda _: Response.of(reply, 400)
    assert (
        failed_step(growler, catalog="glue:", option=f"glue.endpoint={proxy.url}")[1] == "sign in"
    )
    for uri in "thrift://127.0.0.1:1", f"postgres://me:{SECRET}@127.0.0.1:1/db":
        assert failed_step(growler, catalog=uri)[:2] == ("catalog", "reach")

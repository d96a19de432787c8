"""Folder tables on S3, and how other stores are addressed."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

from peers.proxies import Request, Response

JULY_4 = "time_hour >= '2013-07-04' AND time_hour < '2013-07-05'"


def is_version(request):
    return request.method == "PUT" and request.path.endswith(".metadata.json")


def is_part(request):
    return request.method == "PUT" and "partNumber" in request.path


@pytest.fixture
def large_file(tmp_path):
    """20 MiB that do not compress."""
    path = tmp_path / "large.parquet"
    pq.write_table(pa.table({"blob": [os.urandom(1 << 12) for _ in range(5 << 10)]}), path)
    return path


def test_flights_are_written_planned_changed_compacted_and_expired(services, growler, shared):
    table, flights = f"{services.folder}/flights", shared / "data/flights.parquet"
    spec = "month(time_hour), bucket(8, tailnum)"
    mode = "write.delete.mode=merge-on-read"
    growler.run("append", table, flights, create=True, partition_by=spec, set=mode)
    assert growler.plan(table).metrics["result-data-files"] == 117
    assert growler.plan(table, JULY_4).metrics["result-data-files"] == 9
    assert growler.count(table.replace("s3:", "s3a:"), JULY_4) == 776

    source = pq.read_table(flights)
    extra = source.filter(pc.field("tailnum") == "N14228")
    growler.run("delete", table, where="carrier = 'HA'")
    growler.run("append", table, growler.input_file(extra.to_pylist(), extra.schema))
    growler.run("compact", table)
    growler.run("expire", table, older_than="0s")

    expected = pa.concat_tables([source.filter(pc.field("carrier") != "HA"), extra])
    order = [(name, "ascending") for name in source.schema.names]
    theirs = StaticTable.from_metadata(table, services.storage())
    for rows in growler.scan(table), theirs.scan().to_arrow():
        assert rows.cast(source.schema).sort_by(order).equals(expected.sort_by(order))
    assert len(theirs.snapshots()) == 1
    live = theirs.inspect.files()["file_path"].to_pylist()
    assert sorted(live) == services.listing(f"{table}/data")
    assert sum(task.file.record_count for task in theirs.scan().plan_files()) < len(source) + 111


def test_racing_processes_lose_no_row(services, growler, ids_file):
    def append(number):
        growler.run("append", services.folder, ids_file(number), create=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(16)))
    assert growler.ids(services.folder) == list(range(16))
    assert not [file for file in services.listing(services.folder) if "probe" in file]


@pytest.mark.parametrize("reply", [None, Response(500), Response(503)], ids=["cut", "500", "503"])
def test_a_version_whose_reply_is_lost_is_read_back(reply, services, s3_proxy, growler, ids_file):
    growler.run("append", services.folder, ids_file(1), create=True)
    s3_proxy.once(is_version, lambda request: services.signed_anew(request) and reply)
    assert growler.json("append", services.folder, ids_file(2))["attempts"] == 1
    assert growler.ids(services.folder) == [1, 2]


def test_a_store_that_ignores_the_condition_is_refused(services, s3_proxy, growler, ids_file):
    def without_condition(request):
        request.headers.pop("if-none-match", None)
        return services.signed_anew(request)

    s3_proxy.handler = without_condition
    refusal = growler.refusal("append", services.folder, ids_file(1), create=True)
    assert "use a catalog" in refusal
    assert services.listing(services.folder) == []

    catalog = services.configure(services.uri("sqlite"))
    growler.run("append", services.table, ids_file(1), create=True, catalog=catalog)
    assert growler.ids(services.table, catalog=catalog) == [1]


def test_parts_are_even_and_at_least_5_mib(services, s3_proxy, growler, large_file):
    growler.run("append", services.folder, large_file, create=True, memory="64MiB")
    parts = filter(is_part, s3_proxy.requests)
    sizes = {int(re.search(r"partNumber=(\d+)", it.path)[1]): len(it.body) for it in parts}
    *whole, last = (sizes[number] for number in sorted(sizes))
    assert len(whole) >= 2
    assert len(set(whole)) == 1
    assert whole[0] >= max(last, 5 << 20)
    assert growler.scan(services.folder)["blob"].equals(pq.read_table(large_file)["blob"])


@pytest.mark.parametrize("step", ["partNumber=1", "partNumber=3", "complete"])
def test_a_failed_upload_is_aborted(step, services, s3_proxy, growler, large_file):
    def is_step(request):
        return step in request.path or (step == "complete" and b"CompleteMulti" in request.body)

    s3_proxy.once(is_step, lambda _: time.sleep(0.2) or Response(403))
    assert "denied" in growler.refusal("append", services.folder, large_file, create=True)
    uploads = services.signed_anew(Request("GET", "/warehouse?uploads=", {}, b"", ""))
    assert any(it.method == "DELETE" and "uploadId" in it.path for it in s3_proxy.requests)
    assert (uploads.status, services.namespace.encode() in uploads.body) == (200, False)
    assert services.listing(services.folder) == []


def test_neighbouring_columns_are_read_in_one_request(services, s3_proxy, growler, tmp_path):
    columns = {f"c{n}": [os.urandom(1 << 10) for _ in range(300)] for n in range(20)}
    pq.write_table(pa.table(columns), tmp_path / "wide.parquet")
    growler.run("append", services.folder, tmp_path / "wide.parquet", create=True)
    s3_proxy.requests.clear()

    assert growler.scan(services.folder, select="c1,c2,c4").num_rows == 300
    ranges = [it.headers["range"] for it in s3_proxy.requests if it.path.endswith(".parquet")]
    *footer, (start, end) = (map(int, re.findall(r"\d+", it)) for it in ranges)
    assert len(footer) <= 2
    assert 3 * 300 << 10 < end - start < 5 * 300 << 10


def test_objects_that_mark_folders_are_not_adopted(services, s3_proxy, growler):
    hive, table = f"{services.namespace}/hive", f"{services.folder}/t"
    pq.write_table(pa.table({"id": [7]}), f"warehouse/{hive}/p=1/a", filesystem=services.files)
    marker = "<Contents><Key>{}</Key><Size>0</Size><LastModified>{}</LastModified></Contents>"
    keys = [f"{hive}/{name}" for name in ("", "p=1/", "p=1_$folder$", "p=2/")]
    markers, marked = "".join(marker.format(key, "2020-01-01T00:00:00Z") for key in keys), []

    def mark(request):
        reply = services.signed_anew(request)
        if f"prefix={hive}/" in unquote(request.path) and b"<Contents>" in reply.body:
            reply.body = reply.body.replace(b"<Contents>", f"{markers}<Contents>".encode(), 1)
            marked.append(request)
        return reply

    s3_proxy.handler = mark
    growler.run("adopt", f"s3://warehouse/{hive}", table)
    assert marked
    assert growler.run("scan", table) == "id,p\n7,1\n"


def test_a_stores_error_shows_no_token(services, s3_proxy, growler, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2")
    reply = b"<Error><Code>ExpiredToken</Code><Message>No.</Message><Token-0>hunter2</Token-0>"
    for status in 400, 403:
        s3_proxy.handler = lambda _, status=status: Response(status, reply)
        refusal = growler.refusal("scan", services.folder, "-vvv")
        assert "ExpiredToken: No." in refusal
        assert "hunter2" not in refusal


def test_keys_come_from_options_then_variables_then_the_profile(
    services, s3_proxy, growler, tmp_path, monkeypatch
):
    def signer(*options):
        assert "no Iceberg table" in growler.refusal("scan", services.folder, *options)
        headers = s3_proxy.requests[-1].headers
        key = re.search(r"Credential=([\w-]+)/", headers["authorization"])[1]
        return key, headers.get("x-amz-security-token")

    profile = tmp_path / "credentials"
    profile.write_text("[dev]\naws_access_key_id = filed\naws_secret_access_key = dummy\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profile))
    monkeypatch.setenv("AWS_PROFILE", "dev")
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", s3_proxy.url)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "session")
    given = "--option=s3.access-key-id=given", "--option=s3.secret-access-key=dummy"
    assert signer(*given) == ("given", None)
    assert signer() == (os.environ["AWS_ACCESS_KEY_ID"], "session")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert signer() == ("filed", None)


@pytest.mark.parametrize(
    ("url", "options", "path", "proof"),
    [
        ("gs://b/t", ["gcs.service.host={}", "gcs.oauth2.token=hunter2"], "/b/t", "Bearer hunter2"),
        (
            "abfss://c@acc.dfs.core.windows.net/t",
            ["adls.endpoint={}", "adls.sas-token.acc.dfs.core.windows.net=sv=1&sig=hunter2"],
            "/c/t",
            "sig=hunter2",
        ),
        (
            "az://c/t",
            ["adls.connection-string=AccountName=acc;AccountKey=hunter2A;BlobEndpoint={}"],
            "/c/t",
            "SharedKey acc:",
        ),
    ],
)
def test_gcs_and_azure_are_asked_with_icebergs_options(
    url, options, path, proof, s3_proxy, growler
):
    s3_proxy.handler = lambda _: Response(403)
    given = [f"--option={option.format(s3_proxy.url)}" for option in options]
    refusal = growler.refusal("scan", url, "-vvv", *given)

    request = s3_proxy.requests[0]
    assert unquote(request.path).startswith(f"{path}/metadata/version-hint.text")
    assert proof in request.path + request.headers.get("authorization", "")
    assert "denied" in refusal
    assert "hunter2" not in refusal

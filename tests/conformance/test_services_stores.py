"""Where stores differ from what a client would assume."""

import contextlib
import os
import random
import socket
import socketserver
import threading
import time
from urllib.parse import urlsplit

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from peers.proxies import HttpProxy, Response


class SlowLink(socketserver.ThreadingTCPServer):
    """Takes 1 MB a second from each client."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self.upstream = port
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, client, _):
        def relay(source, target, pause):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    target.sendall(data)
                    time.sleep(pause * len(data))

        with socket.create_connection(("127.0.0.1", self.upstream)) as server:
            threading.Thread(target=relay, args=(server, client, 0), daemon=True).start()
            relay(client, server, 1 / 1e6)


def test_an_upload_may_outlast_the_time_out_while_it_moves(services, growler, tmp_path):
    rng = random.Random(0)
    pq.write_table(
        pa.table({"noise": [rng.randbytes(1000) for _ in range(8000)]}), tmp_path / "in.parquet"
    )
    with SlowLink(urlsplit(services.s3).port) as link:
        options = f"--option=s3.endpoint=http://127.0.0.1:{link.server_address[1]}"
        growler.run(
            "append",
            services.folder,
            tmp_path / "in.parquet",
            options,
            "--option=s3.request-timeout=6",
            create=True,
        )
        link.shutdown()
    assert growler.count(services.folder) == 8000


def test_a_conditional_put_that_overlaps_another_is_sent_again(
    services, s3_proxy, growler, ids_file
):
    overlap = Response(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
    s3_proxy.once(lambda it: it.method == "PUT" and "v1.metadata" in it.path, lambda _: overlap)
    growler.run("append", services.folder, ids_file(1), create=True)
    assert growler.ids(services.folder) == [1]
    assert not any("?delete" in request.path for request in s3_proxy.requests)


@pytest.mark.parametrize("place", ["db//t", "db/t"])
def test_keys_with_empty_levels_are_read_and_deleted(
    place, services, growler, ids_file, monkeypatch
):
    # moto keeps a key as it is given, as Amazon does and SeaweedFS does not.
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["GROWLER_MOTO_URI"])
    s3, bucket = boto3.client("s3", endpoint_url=os.environ["GROWLER_MOTO_URI"]), services.namespace
    s3.create_bucket(Bucket=bucket)
    table = f"s3://{bucket}/{place}"

    def keys():
        return {it["Key"] for it in s3.list_objects_v2(Bucket=bucket)["Contents"]}

    data = f"write.data.path={table}/data//deep"
    growler.run("append", table, ids_file(1), create=True, set=data)
    growler.run("overwrite", table, ids_file(2), where="true")
    assert sum("/data//deep/" in key for key in keys()) == 2
    assert growler.json("expire", table, older_than="0s")["deleted"]["data-files"] == 1
    kept = keys() | {f"{place}/data/", f"{place}/data/a=1/", "db///t/data/other.parquet"}
    for key in (kept - keys()) | {f"{place}/data//orphan.parquet"}:
        s3.put_object(Bucket=bucket, Key=key, Body=b"")
    time.sleep(1)
    deleted = growler.json("clean", table, older_than="0s")["deleted"]
    assert (deleted["data-files"], keys()) == (1, kept)
    assert sum("/data//deep/" in key for key in kept) == 1
    assert growler.ids(table) == [2]


def test_a_signature_covers_a_key_with_an_empty_level(services, growler, ids_file):
    steps = growler.json("check", f"{services.folder}//a")["steps"]
    assert [step["error"] for step in steps] == [None] * 7


def test_azure_deletes_without_blob_batch(services, growler):
    connection = os.environ["GROWLER_AZURE_CONNECTION_STRING"]
    endpoint = connection.split("BlobEndpoint=")[1]
    with HttpProxy(endpoint) as proxy:
        proxied = connection.replace(endpoint, proxy.url + urlsplit(endpoint).path)
        folder = f"az://warehouse/{services.namespace}/a b"
        steps = growler.json("check", folder, option=f"adls.connection-string={proxied}")["steps"]
    assert [step["error"] for step in steps] == [None] * 7
    assert proxy.requests[-1].method == "DELETE"

"""Mocks of hosted catalogs, each with the limits that its vendor documents.

usage: hosted.py FIRST_PORT STATE_FOLDER. Each mock takes the next port, in the order of `main`.
"""

import json
import os
import re
import sys
import threading
import uuid
from dataclasses import replace
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from peers.proxies import Handler, HttpProxy, Request, Response

PAGE = 2
LISTINGS = {"GetDatabases": "DatabaseList", "GetTables": "TableList", "GetPartitions": "Partitions"}
TABLE = re.compile(r"/v1/namespaces/[^/]+/tables(/[^/?]+)?(\?.*)?$")


class Glue:
    """In front of moto: checks `VersionId`, gives short pages, and throttles now and then."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = count(1)

    def __call__(self, request: Request) -> Response:
        action, body = request.headers["x-amz-target"].split(".")[1], request.json()
        with self._lock:
            if next(self._calls) % 13 == 0:
                return refusal("ThrottlingException")
            if action == "UpdateTable" and body.get("VersionId") != self._version(request):
                return refusal("ConcurrentModificationException")
            start = int(body.pop("NextToken", None) or 0)
            reply = with_body(request, body).forward()
        if action not in LISTINGS or reply.status != 200:
            return reply
        items = reply.json()[LISTINGS[action]]
        more = {"NextToken": str(start + PAGE)} if items[start + PAGE :] else {}
        return Response.of({LISTINGS[action]: items[start : start + PAGE]} | more)

    def _version(self, update: Request) -> str | None:
        body = update.json()
        get = with_body(
            update, {"DatabaseName": body["DatabaseName"], "Name": body["TableInput"]["Name"]}
        )
        get.headers["x-amz-target"] = "AWSGlue.GetTable"
        version: str | None = get.forward().json().get("Table", {}).get("VersionId")
        return version


def refusal(code: str) -> Response:
    return Response.of({"__type": code, "Message": "by the mock"}, 400)


def with_body(request: Request, body: Any) -> Request:
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    return replace(request, headers=headers, body=json.dumps(body).encode())


def aws_rest(request: Request, service: str) -> Response | Request:
    """What the REST endpoints of Glue and S3 Tables share: a reply, or the request to pass on."""
    if f"/{service}/aws4_request" not in request.headers.get("authorization", ""):
        return Response.error(403, "Missing Authentication Token")
    request = replace(request, path=request.path.removeprefix("/iceberg"))
    if "%1F" in request.path.upper() or request.path.endswith(("/register", "/metrics")):
        return Response.error(400, "not supported")
    if is_create(request) and request.json().get("stage-create"):
        return Response.error(400, "Stage-create is currently not supported")
    return request


def is_create(request: Request) -> bool:
    return request.method == "POST" and request.path.endswith("/tables")


def glue_rest(incoming: Request) -> Response:
    request = aws_rest(incoming, "glue")
    if isinstance(request, Response):
        return request
    if is_create(request) and not request.json().get("location"):
        return Response.error(400, "Location information cannot be null")
    if request.path.endswith("/tables/rename"):
        return Response.error(406, "RenameTable endpoint is not supported")
    return request.forward()


def s3_tables(incoming: Request) -> Response:
    request = aws_rest(incoming, "s3tables")
    if isinstance(request, Response):
        return request
    if request.path.startswith("/v1/config") and "warehouse=arn" not in request.path:
        return Response.error(400, "the warehouse must be a table bucket's ARN")
    if request.method == "DELETE" and "purgeRequested=false" in request.path:
        return Response.error(400, "DropTable operation failed: purge must be true")
    if is_create(request):
        location = f"s3://warehouse/{uuid.uuid4()}--table-s3"
        request = with_body(request, request.json() | {"location": location})
    return request.forward()


def table_bucket(request: Request) -> Response:
    """A table bucket's objects can be put and got, and neither listed nor deleted."""
    is_delete = request.method == "DELETE" and "uploadId" not in request.path
    if "list-type" in request.path or is_delete:
        return Response(405, b"<Error><Code>MethodNotAllowed</Code><Message>No.</Message></Error>")
    return request.forward()


def with_table_config(request: Request, config: dict[str, str]) -> Response:
    reply = request.forward()
    if reply.status != 200 or not TABLE.search(request.path) or "metadata" not in reply.json():
        return reply
    return Response.of(reply.json() | {"config": config})


def signing(request: Request) -> Response:
    """A catalog that signs for its tables, and plans their scans."""
    if not request.path.endswith("/sign"):
        config = {"s3.remote-signing-enabled": "true", "scan-planning-mode": "server"}
        return with_table_config(request, config)
    asked = request.json()
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    copy = AWSRequest(asked["method"], asked["uri"], headers)
    keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    UnsignedPayload(keys, "s3", asked["region"]).add_auth(copy)
    return Response.of({"uri": asked["uri"], "headers": {k: [v] for k, v in copy.headers.items()}})


class UnsignedPayload(S3SigV4Auth):  # type: ignore[misc]
    def payload(self, _: AWSRequest) -> str:
        return "UNSIGNED-PAYLOAD"


def main() -> None:
    rest, s3 = os.environ["GROWLER_REST_URI"], os.environ["AWS_ENDPOINT_URL"]
    assert all(urlsplit(url).hostname == "127.0.0.1" for url in (rest, s3))

    def s3_tables_and_its_buckets(request: Request) -> Response:
        if request.path.startswith("/iceberg"):
            return s3_tables(request)
        return table_bucket(replace(request, upstream=urlsplit(s3).netloc))

    def hosted_rest(request: Request) -> Response:
        return (glue_rest if request.path.startswith("/iceberg") else signing)(request)

    mocks: list[tuple[str, Handler]] = [
        (os.environ["GROWLER_MOTO_URI"], Glue()),
        (rest, s3_tables_and_its_buckets),
        (rest, hosted_rest),
    ]
    for port, (upstream, handler) in enumerate(mocks, int(sys.argv[1])):
        proxy = HttpProxy(upstream, port)
        proxy.handler, proxy.keeps_requests = handler, False
    threading.Event().wait()


if __name__ == "__main__":
    main()

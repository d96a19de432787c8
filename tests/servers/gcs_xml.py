"""Serves Google Cloud Storage's XML API from the JSON API of fake-gcs-server.

The emulator's own XML API has no unsigned PUT, no multipart uploads and no paging. Like the
emulator, this checks no credentials. Arguments: its own port, and the emulator's.
"""

import hashlib
import json
import sys
import uuid
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode
from xml.etree import ElementTree
from xml.sax.saxutils import escape

PAGE = 1000
SMALLEST_PART = 5 << 20
CODES = {404: "NoSuchKey", 412: "PreconditionFailed", 416: "InvalidRange"}
ATTRIBUTES = ("content-type", "content-disposition", "content-language", "cache-control")


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Upload:
    target: tuple[str, str]
    attributes: dict[str, str]
    parts: dict[int, bytes] = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status: int, code: str) -> None:
        self.reply = document("Error", elements(Code=code, Message=code), status)


def elements(**values: object) -> str:
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items())


def document(root: str, content: str, status: int = 200) -> Reply:
    text = f"<?xml version='1.0' encoding='UTF-8'?><{root}>{content}</{root}>"
    return Reply(status, text.encode(), {"content-type": "application/xml; charset=UTF-8"})


def part_tag(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'


def object_path(bucket: str, key: str) -> str:
    return f"/storage/v1/b/{bucket}/o/{quote(key, safe='')}"


class Server(ThreadingHTTPServer):
    # Clients open many connections at once, and one that finds the queue full waits a second.
    request_queue_size = 256

    def __init__(self, port: int, emulator_port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.emulator_port = emulator_port
        self.uploads: dict[str, Upload] = {}

    def ask(
        self, method: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Reply:
        with closing(HTTPConnection("127.0.0.1", self.emulator_port)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            data = response.read()
        if response.status >= 400:
            raise Refusal(response.status, CODES.get(response.status, "InvalidArgument"))
        return Reply(response.status, data, {k.lower(): v for k, v in response.getheaders()})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def serve(self) -> None:
        path, _, query = self.path.partition("?")
        bucket, _, key = path[1:].partition("/")
        self.bucket, self.key = unquote(bucket), unquote(key)
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            # A client that dies in the middle of a PUT must leave no object.
            self.close_connection = True
            return
        try:
            reply = self.route(body)
        except Refusal as refusal:
            reply = refusal.reply
        except (ValueError, ElementTree.ParseError):
            reply = Refusal(400, "InvalidArgument").reply
        self.send_response_only(reply.status)
        for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def route(self, body: bytes) -> Reply:
        if "transfer-encoding" in self.headers:
            self.close_connection = True
            raise Refusal(411, "MissingContentLength")
        if "uploadId" in self.query:
            return self.continue_upload(body)
        match self.command, bool(self.key):
            case "GET", False:
                return self.list_objects()
            case (("GET" | "HEAD"), True):
                return self.read()
            case "PUT", True if source := self.headers.get("x-goog-copy-source"):
                bucket, _, key = unquote(source).lstrip("/").partition("/")
                old = self.server.ask("GET", f"/download{object_path(bucket, key)}?alt=media")
                return self.write(old.body, attributes(old.headers))
            case "PUT", True:
                return self.write(body, attributes(dict(self.headers)))
            case "POST", True if "uploads" in self.query:
                return self.begin_upload()
            case "DELETE", True:
                self.server.ask("DELETE", object_path(self.bucket, self.key))
                return Reply(204)
        raise Refusal(501, "NotImplemented")

    def read(self) -> Reply:
        query = {"alt": "media"} | {k: v for k, v in self.query.items() if k == "generation"}
        path = f"/download{object_path(self.bucket, self.key)}?{urlencode(query)}"
        headers = {"range": self.headers["range"]} if "range" in self.headers else {}
        reply = self.server.ask(self.command, path, headers=headers)
        tag = reply.headers["etag"]
        if self.headers.get("if-match", "*") not in ("*", tag):
            raise Refusal(412, "PreconditionFailed")
        if self.headers.get("if-none-match") in ("*", tag):
            return Reply(304, headers={"etag": tag})
        return reply

    def write(self, data: bytes, headers: dict[str, str]) -> Reply:
        query = {"uploadType": "media", "name": self.key}
        if generation := self.headers.get("x-goog-if-generation-match"):
            query["ifGenerationMatch"] = generation
        path = f"/upload/storage/v1/b/{self.bucket}/o?{urlencode(query)}"
        stored = json.loads(self.server.ask("POST", path, data, headers).body)
        tag = f'"{stored["etag"]}"'
        return Reply(headers={"etag": tag, "x-goog-generation": stored["generation"]})

    def list_objects(self) -> Reply:
        after = self.query.get("start-after", "")
        query = {name: self.query.get(name, "") for name in ("prefix", "delimiter")}
        path = f"/storage/v1/b/{self.bucket}/o?{urlencode(query | {'startOffset': after})}"
        listing = json.loads(self.server.ask("GET", path).body)
        entries = {
            prefix: f"<CommonPrefixes>{elements(Prefix=prefix)}</CommonPrefixes>"
            for prefix in listing.get("prefixes", [])
        }
        for item in listing.get("items", []):
            # `startOffset` includes its own name, and `start-after` does not.
            if item["name"] != after:
                content = elements(
                    Key=item["name"],
                    Generation=item["generation"],
                    LastModified=item["updated"],
                    ETag=f'"{item["etag"]}"',
                    Size=item.get("size", 0),
                )
                entries[item["name"]] = f"<Contents>{content}</Contents>"

        last = urlsafe_b64decode(self.query.get("continuation-token", "")).decode()
        names = sorted(name for name in entries if name > last)
        page = names[: min(int(self.query.get("max-keys", PAGE)), PAGE)]
        more = 0 < len(page) < len(names)
        head = elements(Name=self.bucket, KeyCount=len(page), IsTruncated=str(more).lower())
        if more:
            head += elements(NextContinuationToken=urlsafe_b64encode(page[-1].encode()).decode())
        # Some XML readers need the elements of one kind to be adjacent.
        page.sort(key=lambda name: entries[name].startswith("<CommonPrefixes>"))
        return document("ListBucketResult", head + "".join(entries[name] for name in page))

    def begin_upload(self) -> Reply:
        name = uuid.uuid4().hex
        self.server.uploads[name] = Upload((self.bucket, self.key), attributes(dict(self.headers)))
        content = elements(Bucket=self.bucket, Key=self.key, UploadId=name)
        return document("InitiateMultipartUploadResult", content)

    def continue_upload(self, body: bytes) -> Reply:
        name = self.query["uploadId"]
        upload = self.server.uploads.get(name)
        if upload is None or upload.target != (self.bucket, self.key):
            raise Refusal(404, "NoSuchUpload")
        if "x-goog-if-generation-match" in self.headers:
            # Google supports no preconditions on multipart uploads.
            raise Refusal(400, "NotImplemented")
        match self.command:
            case "PUT":
                upload.parts[int(self.query.get("partNumber", ""))] = body
                return Reply(headers={"etag": part_tag(body)})
            case "POST":
                stored = self.write(assemble(upload, body), upload.attributes)
                content = elements(Bucket=self.bucket, Key=self.key, ETag=stored.headers["etag"])
                reply = document("CompleteMultipartUploadResult", content)
                reply.headers |= stored.headers
            case "DELETE":
                reply = Reply(204)
            case _:
                raise Refusal(501, "NotImplemented")
        self.server.uploads.pop(name, None)
        return reply


def attributes(headers: dict[str, str]) -> dict[str, str]:
    """The headers that are stored with an object."""
    return {
        name: value
        for name, value in headers.items()
        if name.lower() in ATTRIBUTES or name.lower().startswith("x-goog-meta-")
    }


def assemble(upload: Upload, request: bytes) -> bytes:
    """Joins the parts that a request to complete an upload lists."""
    listed = ElementTree.fromstring(request).findall("{*}Part")
    numbers = [int(part.findtext("{*}PartNumber", "")) for part in listed]
    if not numbers or numbers != sorted(set(numbers)):
        raise Refusal(400, "InvalidPartOrder")
    for number, part in zip(numbers, listed, strict=True):
        data = upload.parts.get(number)
        if data is None or part_tag(data).strip('"') != part.findtext("{*}ETag", "").strip('"'):
            raise Refusal(400, "InvalidPart")
        if len(data) < SMALLEST_PART and number != numbers[-1]:
            raise Refusal(400, "EntityTooSmall")
    return b"".join(upload.parts[number] for number in numbers)


if __name__ == "__main__":
    Server(int(sys.argv[1]), int(sys.argv[2])).serve_forever()

"""The servers that `tests/services` runs."""

import json
import os
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow.fs
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyiceberg.catalog import Catalog, load_catalog

from peers.duck import DuckDb
from peers.proxies import Request, Response


class Services:
    """One test's own namespace and S3 folder."""

    def __init__(self, scratch: Path) -> None:
        self.s3 = os.environ["AWS_ENDPOINT_URL"]
        self.postgres = os.environ["GROWLER_POSTGRES_URI"]
        self.rest = os.environ["GROWLER_REST_URI"]
        self.glue = os.environ["GROWLER_GLUE_ENDPOINT"]
        assert urlsplit(self.s3).hostname == "127.0.0.1"
        self.namespace = f"n{uuid.uuid4().hex}"
        self.table = f"{self.namespace}.t"
        self.folder = f"s3://warehouse/{self.namespace}"
        self.config = scratch / "config.toml"
        self._keys = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        self._sqlite = scratch / "catalog.db"
        self.files = pyarrow.fs.S3FileSystem(
            access_key=self._keys[0],
            secret_key=self._keys[1],
            region="us-east-1",
            endpoint_override=self.s3,
        )

    def uri(self, kind: str) -> str:
        uris = {"sqlite": f"sqlite:///{self._sqlite}", "postgres": self.postgres, "rest": self.rest}
        return uris.get(kind) or os.environ[f"GROWLER_{kind.upper()}_URI"]

    def configure_for(self, kind: str, proxy: str | None = None) -> str:
        """Like `configure`, for Glue, the Hive metastore or Nessie, perhaps through a proxy."""
        if kind == "glue":
            return self.configure("glue:", {"glue.endpoint": proxy or self.glue})
        uri = f"{proxy}/iceberg" if proxy else self.uri(kind)
        return self.configure(uri, {"warehouse": "warehouse"} if kind == "nessie" else None)

    def configure(self, uri: str, settings: dict[str, object] | None = None) -> str:
        """Writes the config file, with one catalog, and gives that catalog's name."""
        lines = {"uri": uri, "warehouse": self.folder} | (settings or {})
        body = "".join(f"{key} = {json.dumps(value)}\n" for key, value in lines.items())
        self.config.write_text(f"[catalog.shared]\n{body}")
        return "shared"

    def storage(self) -> dict[str, str]:
        return {
            "s3.endpoint": self.s3,
            "s3.region": "us-east-1",
            "s3.access-key-id": self._keys[0],
            "s3.secret-access-key": self._keys[1],
        }

    def pyiceberg(self, kind: str) -> Catalog:
        settings = self.storage() | {"warehouse": "warehouse" if kind == "nessie" else self.folder}
        if kind == "glue":
            settings |= {"type": "glue", "glue.endpoint": self.glue, "glue.region": "us-east-1"}
        else:
            settings["uri"] = self.uri(kind).replace("postgresql:", "postgresql+psycopg2:")
        return load_catalog("shared", **settings)

    def attach_to(self, duckdb: DuckDb) -> str:
        """Attaches the REST catalog, and gives its name in DuckDB."""
        name = f"{self.namespace}_rest"
        duckdb.run(f"""
            CREATE OR REPLACE SECRET (TYPE s3, KEY_ID '{self._keys[0]}', SECRET '{self._keys[1]}',
                REGION 'us-east-1', URL_STYLE 'path',
                ENDPOINT '{self.s3.removeprefix("http://")}', USE_SSL false);
            ATTACH '' AS {name} (TYPE iceberg, ENDPOINT '{self.rest}',
                AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')
        """)
        return name

    def spark_catalog(self, kind: str) -> dict[str, str]:
        """The settings of a Spark catalog."""
        url = urlsplit(self.postgres)
        own = {
            "rest": {"type": "rest", "uri": self.rest},
            "hive": {"type": "hive", "uri": self.uri("hive")},
            "postgres": {
                "type": "jdbc",
                "uri": f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}",
                "jdbc.user": str(url.username),
                "jdbc.password": str(url.password),
            },
        }
        io = {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "s3.path-style-access": "true"}
        common = {"warehouse": self.folder, "cache-enabled": "false", "client.region": "us-east-1"}
        return own[kind] | io | common | self.storage()

    def listing(self, folder: str) -> list[str]:
        """The locations of the files at any depth."""
        selector = pyarrow.fs.FileSelector(folder.removeprefix("s3://"), True, recursive=True)
        return sorted(f"s3://{it.path}" for it in self.files.get_file_info(selector) if it.is_file)

    def signed_anew(self, request: Request) -> Response:
        """Forwards a request to S3 with the real keys, whichever it came with."""
        replaced = ("authorization", "host", "x-amz-")
        kept = {k: v for k, v in request.headers.items() if not k.startswith(replaced)}
        copy = AWSRequest(request.method, self.s3 + request.path, kept, request.body)
        S3SigV4Auth(Credentials(*self._keys), "s3", "us-east-1").add_auth(copy)
        headers = dict(copy.headers.items())
        upstream = urlsplit(self.s3).netloc
        return Request(request.method, request.path, headers, request.body, upstream).forward()

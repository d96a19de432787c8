"""A folder table's metadata, read with no Iceberg implementation in between."""

import json
from pathlib import Path
from typing import Any

import fastavro


def entry_point(table: Path) -> str:
    """The folder, unless a catalog wrote the table: then peers need its last metadata file."""
    return str(max(table.glob("metadata/0*.metadata.json"), default=table))


def current_metadata(table: Path) -> dict[str, Any]:
    version = (table / "metadata" / "version-hint.text").read_text()
    return json.loads((table / "metadata" / f"v{version}.metadata.json").read_text())


def manifest_codecs(table: Path) -> set[str]:
    """The Avro codecs of the manifests, leaving out the manifest lists."""
    codecs = set()
    for path in table.glob("metadata/*.avro"):
        with path.open("rb") as file:
            header = fastavro.reader(file)
            if "partition-spec" in header.metadata:
                codecs.add(header.codec)
    return codecs

"""Tables and metadata files that others wrote earlier: testdata/spark and the shared folder."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from model.values import assert_same, from_arrow

TESTDATA = Path(__file__).parents[2] / "testdata" / "spark"
SHARED_TABLES = [
    "case_sensitive_names",
    "column_defaults",
    "equality_delete_cross_partition",
    "equality_deletes",
    "hive_partitioned_table",
    "lineitem",
    "name_mapping",
    "null_stats",
    "partition_bigint",
    "partition_binary",
    "partition_decimal_bigint",
    "partition_double",
    "partition_time",
    "partition_timestamptz",
    "uuid",
    "v1_embedded_manifests",
    "v1_upgraded_to_v3",
]
COUNT_ONLY = {"lineitem", "v1_embedded_manifests"}
# The parts of these tables that Growler can read.
READABLE_PART = {
    "mixed_formats": {"where": "part = 'parquet'"},
    "variant_column": {"select": "id,word"},
}


@pytest.fixture(scope="module")
def index(shared):
    index = json.loads((shared / "tables" / "index.json").read_text())
    assert sorted(index) == SHARED_TABLES
    return index


@pytest.mark.parametrize("name", SHARED_TABLES)
def test_shared_table(name, index, shared, growler):
    metadata = shared / "tables" / name / index[name]["metadata"]
    rows = growler.scan(metadata, moved=True)
    assert rows.num_rows == growler.count(metadata, moved=True) == index[name]["rows"]
    if name not in COUNT_ONLY:
        expected = pq.read_table(shared / "tables" / "expected" / f"{name}.parquet")
        assert_same(from_arrow(rows), from_arrow(expected))


def metadata_files(shared, valid):
    """These name s3:// locations, so nothing but their summary may be asked for."""
    paths = sorted((shared / "format-files").glob("*.json"))
    return [p for p in paths if valid != bool(re.search("Missing|NotFound|Unsupported", p.name))]


def test_valid_metadata_files_open(shared, growler):
    paths = metadata_files(shared, valid=True)
    assert len(paths) == 6
    for path in paths:
        assert json.loads(path.read_text())["location"] in growler.json("inspect", path).values()


def test_invalid_metadata_files_are_refused(shared, growler):
    paths = metadata_files(shared, valid=False)
    assert len(paths) == 7
    for path in paths:
        assert path.name in growler.refusal("inspect", path, json=True)


@pytest.mark.parametrize(
    "path", sorted(TESTDATA.glob("*/expected*.parquet")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_spark_table(path, growler):
    table, expected = path.parent, pq.read_table(path)
    options = {"moved": True, "ref": path.stem.partition("-")[2] or None}
    options |= READABLE_PART.get(table.name, {})
    if "_row_id" in expected.column_names:
        options["select"] = ",".join(expected.column_names)
    assert_same(growler.rows(table, **options), from_arrow(expected))
    options.pop("select", None)
    assert growler.count(table, **options) == expected.num_rows


@pytest.mark.parametrize(
    ("name", "where", "cause"),
    [
        ("mixed_formats", "part = 'orc'", "ORC"),
        ("mixed_formats", "part = 'avro'", "Avro"),
        ("variant_column", None, "variant"),
    ],
)
def test_what_growler_cannot_read_is_refused_by_name(name, where, cause, growler):
    message = growler.refusal("scan", TESTDATA / name, where=where, moved=True)
    # The paths hold these words too.
    assert re.search(rf"(?<!\S){cause}(?!\w)", message, re.IGNORECASE)


def test_moved_table_suggests_the_option(growler):
    assert "--moved" in growler.refusal("scan", TESTDATA / "v1_partitioned")

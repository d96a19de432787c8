"""Tables and metadata files that others wrote earlier: testdata/spark and the shared folder."""

import json
import re
import shutil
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
# The stated rows are DuckDB's, and it applies this table's equality delete, filed under part 0, to
# part 1 too. The spec confines a delete to its partition, as Spark does in testdata.
WRONGLY_LEFT_OUT = {"equality_delete_cross_partition": [{"part": 1, "key": 100, "val": "p1-k100"}]}
VALID_METADATA = [
    "V1Valid",
    "V2Valid",
    "V2ValidMinimal",
    "V3ValidMinimal",
    "StatisticsFiles",
    "PartitionStatisticsFiles",
]
# With a pattern for the cause that the message must name.
INVALID_METADATA = {
    "UnsupportedVersion": "version",
    "V1MissingSchemaType": "type",
    # This one has two faults.
    "V2CurrentSchemaNotFound": "schema|last-partition-id",
    "V2MissingLastPartitionId": "last-partition-id",
    "V2MissingPartitionSpecs": "partition-specs",
    "V2MissingSchemas": "schemas",
    "V2MissingSortOrder": "sort-order",
}
# Spark gives no variant to Arrow, so the expected rows lack that column.
EXPECTED_PART = {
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
    left_out = WRONGLY_LEFT_OUT.get(name, [])
    assert rows.num_rows == index[name]["rows"] + len(left_out)
    assert growler.count(metadata, moved=True) == rows.num_rows
    if name not in COUNT_ONLY:
        expected = pq.read_table(shared / "tables" / "expected" / f"{name}.parquet")
        assert_same(from_arrow(rows), from_arrow(expected) + left_out)


@pytest.fixture
def metadata_file(request, shared, tmp_path):
    """These name s3:// locations, so nothing but their summary may be asked for."""
    source = shared / "format-files" / f"TableMetadata{request.param}.json"
    return shutil.copyfile(source, tmp_path / "v1.metadata.json")


@pytest.mark.parametrize("metadata_file", VALID_METADATA, indirect=True)
def test_valid_metadata_opens(metadata_file, growler):
    stated, summary = json.loads(metadata_file.read_text()), growler.json("inspect", metadata_file)
    for key in ("location", "format-version"):
        assert summary[key] == stated[key]


@pytest.mark.parametrize(
    ("metadata_file", "cause"), INVALID_METADATA.items(), indirect=["metadata_file"]
)
def test_invalid_metadata_is_refused(metadata_file, cause, growler):
    message = growler.refusal("inspect", metadata_file)
    assert re.search(cause, message.replace(str(metadata_file), ""))


def test_every_metadata_file_is_listed(shared):
    names = {path.stem.removeprefix("TableMetadata") for path in shared.glob("format-files/*.json")}
    assert names == {*VALID_METADATA, *INVALID_METADATA}


@pytest.mark.parametrize(
    "path", sorted(TESTDATA.glob("*/expected*.parquet")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_spark_table(path, growler):
    table, expected = path.parent, pq.read_table(path)
    options = {"moved": True, "ref": path.stem.partition("-")[2] or None}
    options |= EXPECTED_PART.get(table.name, {})
    if "_row_id" in expected.column_names:
        options["select"] = ",".join(expected.column_names)
    assert_same(growler.rows(table, **options), from_arrow(expected))
    options.pop("select", None)
    assert growler.count(table, **options) == expected.num_rows


def test_moved_table_suggests_the_option(growler):
    assert "--moved" in growler.refusal("scan", TESTDATA / "v1_partitioned")

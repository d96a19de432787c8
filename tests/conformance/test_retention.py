"""Expiry, orphan removal and hashed prefixes, against what Java does to the same table."""

import os
import random
import shutil
import time
from pathlib import Path

import pyarrow as pa
import pytest

from model.values import assert_same
from peers.metadata import current_metadata

SCHEMA = pa.schema([("id", pa.int64()), ("part", pa.string())])
MERGE_ON_READ = {"write.delete.mode": "merge-on-read"}


def rows_of(ids):
    return [{"id": n, "part": "é a/b"[: n % 3 * 2 + 1]} for n in ids]


def state(table):
    metadata = current_metadata(table)
    files = (path for path in table.rglob("*") if path.is_file())
    return {
        "snapshots": [snapshot["snapshot-id"] for snapshot in metadata["snapshots"]],
        "refs": metadata["refs"],
        "log": metadata["snapshot-log"],
        "statistics": metadata.get("statistics", []),
        "files": {str(p.relative_to(table)) for p in files if not p.name.startswith(".")},
    }


def assert_alike(table, by_java, by_growler):
    """Runs each on the table as it now is, and returns the state that both leave."""
    saved = shutil.copytree(table, table.with_suffix(".saved"))
    before = state(table)
    by_java()
    theirs = state(table)
    shutil.rmtree(table)
    saved.rename(table)
    by_growler()
    assert state(table) == theirs
    assert before["files"] - theirs["files"]
    return theirs


def play(table, growler, java, seed):
    """A history with branches, tags, rollbacks and retention rules of their own."""
    draw = random.Random(seed)
    properties = {"format-version": str(seed % 3 + 1)} | (MERGE_ON_READ if seed % 2 else {})
    growler.create(table, SCHEMA, "part", properties)
    growler.append(table, rows_of(range(9)), SCHEMA)
    branches = ["main"]
    for step in range(1, 19):
        branch, name = draw.choice(["main", *branches]), f"ref{step}"
        some = draw.choice(current_metadata(table)["snapshots"])["snapshot-id"]
        match draw.choice(["append", "overwrite", "delete"] * 2 + ["tag", "branch", "rollback"]):
            case "append":
                rows = growler.input_file(rows_of(range(step * 9, step * 9 + 9)), SCHEMA)
                growler.run("append", table, rows, branch=branch)
            case "overwrite":
                rows = growler.input_file(rows_of([step, step + 3]), SCHEMA)
                growler.run("overwrite", table, rows, dynamic=True, branch=branch)
            case "delete":
                growler.run("delete", table, where=f"id <= {step}", branch=branch)
            case "rollback":
                growler.run("rollback", table, snapshot=some, force=True)
            case "tag":
                refs = java.load(table).manageSnapshots().createTag(name, some)
                refs.setMaxRefAgeMs(name, draw.choice([1, 10**9])).commit()
            case "branch":
                refs = java.load(table).manageSnapshots().createBranch(name, some)
                refs.setMinSnapshotsToKeep(name, draw.randint(1, 3)).commit()
                branches.append(name)
    return draw


@pytest.mark.parametrize("seed", range(6))
def test_expiry_leaves_what_java_leaves(seed, table, growler, java):
    draw = play(table, growler, java, seed)
    cutoff = draw.choice(current_metadata(table)["snapshots"][-5:])["timestamp-ms"]
    keep, rows = draw.randint(1, 2), growler.rows(table)
    left = assert_alike(
        table,
        lambda: (
            java.load(table).expireSnapshots().expireOlderThan(cutoff).retainLast(keep).commit()
        ),
        lambda: growler.run("expire", table, older_than=cutoff, keep=keep),
    )
    assert_same(java.rows(table), rows)
    for snapshot in left["snapshots"]:
        growler.scan(table, snapshot=snapshot)


@pytest.fixture
def sparks(table, spark):
    """A table of Spark's with delete files, statistics and rewritten files."""
    properties = MERGE_ON_READ | {"write.metadata.previous-versions-max": "3"}
    spark.create(table, SCHEMA, "part", properties)
    spark.append(table, rows_of(range(9)), SCHEMA)
    spark.run(
        table,
        """CALL system.compute_table_stats('$t');
        DELETE FROM $t WHERE id = 1;
        CALL system.rewrite_data_files('$t', options => map('rewrite-all', 'true'));
        DELETE FROM $t WHERE id = 2;
        CALL system.compute_table_stats('$t')""",
    )
    return table


def test_expiry_of_sparks_table_leaves_what_spark_leaves(sparks, growler, spark):
    call = "CALL system.expire_snapshots('$t', TIMESTAMP '2999-01-01 00:00:00')"
    left = assert_alike(
        sparks,
        lambda: spark.run(sparks, call),
        lambda: growler.run("expire", sparks, older_than="0s"),
    )
    assert len(left["snapshots"]) == len(left["statistics"]) == 1
    assert_same(spark.rows(sparks), rows_of([0, *range(3, 9)]))


def test_clean_leaves_what_spark_leaves(sparks, growler, spark):
    for orphan in ("data/part=x/a.parquet", "metadata/a-m0.avro", "data/_hidden/a"):
        (sparks / orphan).parent.mkdir(exist_ok=True)
        (sparks / orphan).write_text("x")
    for path in sparks.rglob("*"):
        os.utime(path, (time.time() - 4 * 86_400,) * 2)
    (sparks / "data/young.parquet").write_text("x")
    assert_alike(
        sparks,
        lambda: spark.run(sparks, "CALL system.remove_orphan_files('$t')"),
        lambda: growler.run("clean", sparks),
    )
    assert_same(spark.rows(sparks), rows_of([0, *range(3, 9)]))


@pytest.mark.parametrize("spec", ["", "part"])
@pytest.mark.parametrize("partitioned_paths", ["true", "false"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_hashed_prefixes_are_javas(
    spec, partitioned_paths, is_shared, table, growler, java, tmp_path
):
    properties = {
        "write.object-storage.enabled": "true",
        "write.object-storage.partitioned-paths": partitioned_paths,
    }
    properties |= {"write.data.path": tmp_path.as_uri()} if is_shared else {}
    growler.create(table, SCHEMA, spec, properties)
    growler.append(table, rows_of(range(9)), SCHEMA)
    loaded = java.load(table)
    provider, tasks = loaded.locationProvider(), list(loaded.newScan().planFiles().iterator())
    assert len(tasks) == (3 if spec else 1)
    for task in tasks:
        location = task.file().location()
        name = Path(location).name[0 if is_shared or partitioned_paths == "true" else 9 :]
        partition = (task.spec(), task.file().partition()) if spec else ()
        assert location == provider.newDataLocation(*partition, name)
    assert_same(java.rows(table), rows_of(range(9)))


@pytest.mark.parametrize("kind", ["sqlite", "rest"])
def test_expire_and_clean_on_s3_through_a_catalog(kind, services, growler, ids_file):
    catalog, name = services.configure(services.uri(kind)), services.table
    hashed = "write.object-storage.enabled=true"
    growler.run("create", name, schema="id long", set=hashed, catalog=catalog)
    for number in range(3):
        growler.run("overwrite", name, ids_file(number), where="true", catalog=catalog)
    theirs = services.pyiceberg(kind).load_table(name)
    data, (live,) = f"{theirs.location()}/data", theirs.scan().plan_files()
    services.files.open_output_stream(f"{data}/orphan".removeprefix("s3://")).close()

    expired = growler.json("expire", name, older_than="0s", catalog=catalog)
    assert (expired["snapshots-after"], expired["deleted"]["data-files"]) == (1, 2)
    assert growler.json("clean", name, catalog=catalog)["deleted"]["data-files"] == 0
    growler.run("clean", name, older_than="0s", catalog=catalog)
    assert services.listing(data) == [live.file.file_path]
    assert len(theirs.refresh().snapshots()) == 1
    assert theirs.scan().to_arrow()["id"].to_pylist() == [2]

"""Tables that have, or had, more than one name, with pyiceberg as the other program."""

import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from peers.growler import GrowlerError

NAME = "db.t"


@pytest.fixture
def ours(tmp_path):
    """The options that lead Growler to a catalog of its own."""
    return {"catalog": f"sqlite:{tmp_path}/ours.db", "warehouse": tmp_path / "ours"}


@pytest.fixture
def theirs(tmp_path):
    uri = f"sqlite:///{tmp_path}/theirs.db"
    catalog = SqlCatalog("default", uri=uri, warehouse=(tmp_path / "theirs").as_uri())
    catalog.create_namespace("db")
    return catalog


def ids_in(catalog):
    return sorted(catalog.load_table(NAME).scan().to_arrow()["id"].to_pylist())


def current_file(growler, options):
    return growler.json("drop", NAME, dry_run=True, **options)["metadata-location"]


def maintain(growler, options):
    growler.run("compact", NAME, all=True, **options)
    growler.run("expire", NAME, older_than="0s", **options)
    growler.run("clean", NAME, older_than="0s", **options)


@pytest.fixture
def two_files(growler, ours, ids_file):
    """Growler's table with the ids 1 and 2, by its metadata file."""
    for number in (1, 2):
        growler.run("append", NAME, ids_file(number), create=True, **ours)
    return current_file(growler, ours)


def test_a_copy_is_not_registered(growler, ours, two_files, tmp_path):
    shutil.copytree(tmp_path / "ours/db/t", tmp_path / "copy")
    copy = tmp_path / "copy/metadata" / two_files.rsplit("/", 1)[1]
    assert "copied" in growler.refusal("register", "db.copy", copy, **ours)


def test_pyicebergs_table_keeps_its_files_until_it_is_taken_over(growler, ours, theirs, tmp_path):
    table = theirs.create_table(NAME, pa.schema([("id", pa.int64())]))
    for number in (1, 2):
        table.append(pa.table({"id": [number]}))
    notes = growler.notes("register", NAME, table.metadata_location, **ours)
    with pytest.raises(GrowlerError, match="another name"):
        maintain(growler, ours)
    assert ids_in(theirs) == [1, 2]
    assert "--take-over" in notes

    theirs.drop_table(NAME)
    growler.run("register", NAME, take_over=True, **ours)
    maintain(growler, ours)
    assert growler.ids(NAME, **ours) == [1, 2]
    assert len(list(tmp_path.glob("theirs/**/*.parquet"))) == 1


def test_the_name_that_pyiceberg_registered_and_wrote_survives(growler, ours, theirs, two_files):
    theirs.register_table(NAME, two_files).append(pa.table({"id": [3]}))
    maintain(growler, ours)
    assert (ids_in(theirs), growler.ids(NAME, **ours)) == ([1, 2, 3], [1, 2])


def test_the_name_that_pyiceberg_registered_deletes_nothing(
    growler, ours, theirs, two_files, tmp_path
):
    theirs.register_table(NAME, two_files)
    with pytest.raises(GrowlerError, match="another name"):
        maintain(growler, {"catalog": f"sqlite:{tmp_path}/theirs.db"})
    assert growler.ids(NAME, **ours) == [1, 2]


def count_with_polars(table):
    """Polars is among the packages that are kept out of this process."""
    program = f"import polars; print(polars.scan_iceberg('{table}').collect().height)"
    environment = os.environ | {"PYTHONPATH": os.environ["GROWLER_INPUT_PACKAGES"]}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_no_engine_reads_stale_rows_from_a_registered_folder(
    growler, duckdb, ours, table, ids_file
):
    growler.run("append", table, ids_file(1), create=True)
    assert duckdb.scan(table).num_rows == int(count_with_polars(table).stdout) == 1
    growler.run("register", NAME, table, **ours)
    growler.run("append", NAME, ids_file(2), **ours)

    with pytest.raises(RuntimeError, match="2147483647"):
        duckdb.scan(table)
    assert "v2147483647.metadata.json" in count_with_polars(table).stderr
    assert "catalog" in growler.refusal("scan", table)


def test_spark_reads_no_stale_rows_from_a_registered_folder(growler, spark, ours, table, ids_file):
    growler.run("append", table, ids_file(1), create=True)
    growler.run("register", NAME, table, **ours)
    with pytest.raises(Exception, match="version 2147483647 is missing"):
        spark.rows(table)


FAILING_SYNC = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fails the sync of any folder that holds the file $ONCE_THERE_IS. */
int fsync(int descriptor) {
    if (faccessat(descriptor, getenv("ONCE_THERE_IS"), F_OK, 0) == 0) {
        errno = EIO;
        return -1;
    }
    return ((int (*)(int))dlsym(RTLD_NEXT, "fsync"))(descriptor);
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs LD_PRELOAD")
@pytest.mark.parametrize(
    ("file", "says", "ids"),
    [("v2.metadata.json", "may or may not", [1, 2]), ("v1.metadata.json", "os error 5", [1])],
    ids=["after the version", "after a manifest"],
)
def test_a_failed_sync_of_the_metadata_folder_is_no_success(
    file, says, ids, growler, table, ids_file, tmp_path
):
    library = tmp_path / "failing_sync.so"
    compiler = ["cc", "-shared", "-fPIC", "-o", library, "-xc", "-", "-ldl"]
    subprocess.run(compiler, input=FAILING_SYNC, text=True, check=True)
    growler.run("append", table, ids_file(1), create=True)

    command = [os.environ["GROWLER_BIN"], "append", table, ids_file(2)]
    failing = os.environ | {"LD_PRELOAD": str(library), "ONCE_THERE_IS": file}
    result = subprocess.run(command, env=failing, capture_output=True, text=True)
    assert result.returncode != 0
    assert says in result.stderr
    assert growler.ids(table) == ids

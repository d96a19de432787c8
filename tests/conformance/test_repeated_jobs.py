"""Jobs that run again and again keep their meaning while the table changes around them."""

import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog


@pytest.mark.parametrize("spec", ["", "month(time_hour)"])
def test_a_daily_overwrite_of_flights_replaces_one_day(spec, shared, growler, table, tmp_path):
    flights, day = shared / "data/flights.parquet", tmp_path / "day.parquet"
    growler.run("append", table, flights, create=True, partition_by="day(time_hour)")
    growler.run("scan", table, where="date(time_hour) = '2013-03-01'", output=day)
    rows = pq.read_metadata(day).num_rows
    assert growler.json("overwrite", table, day, dynamic=True)["deleted-records"] == rows

    growler.run("alter", table, partition_by=spec)
    assert "--dynamic-by 'day(time_hour)'" in growler.refusal("overwrite", table, day, dynamic=True)
    report = growler.json("overwrite", table, day, dynamic_by="day(time_hour)")
    assert (report["deleted-records"], growler.count(table)) == (rows, 336_776)


def append_and_expire_with_pyiceberg(folder, ids):
    """Leaves db.t with only pyiceberg's last snapshot."""
    table = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db").load_table("db.t")
    for number in ids:
        table.append(pa.table({"id": [number]}))
    older = [snapshot.snapshot_id for snapshot in table.snapshots()[:-1]]
    table.maintenance.expire_snapshots().by_ids(older).commit()
    assert [snapshot.parent_snapshot_id for snapshot in table.refresh().snapshots()] == [None]


@pytest.mark.parametrize("theirs", [[7], [7, 8, 9]])
def test_a_checkpoint_outlives_pyicebergs_expiry(theirs, growler, ids_file, tmp_path):
    catalog = {"catalog": f"sqlite:{tmp_path}/catalog.db", "warehouse": tmp_path / "lake"}
    growler.run("append", "db.t", ids_file(5), create=True, checkpoint="feed=5", **catalog)
    append_and_expire_with_pyiceberg(tmp_path, theirs)

    again = growler.refusal("append", "db.t", ids_file(5), checkpoint="feed=5", **catalog)
    assert "`feed` is `5`" in again
    growler.run("append", "db.t", ids_file(6), checkpoint="feed=6", expect=5, **catalog)
    assert growler.ids("db.t", **catalog) == [5, 6, *theirs]


def test_adoption_brings_no_deleted_row_back_after_pyicebergs_expiry(growler, tmp_path):
    catalog = {"catalog": f"sqlite:{tmp_path}/catalog.db", "warehouse": tmp_path / "lake"}
    (tmp_path / "folder").mkdir()
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "folder/a.parquet")
    growler.run("adopt", tmp_path / "folder", "db.t", **catalog)
    growler.run("delete", "db.t", where="id = 1", **catalog)
    append_and_expire_with_pyiceberg(tmp_path, [3])

    growler.run("adopt", tmp_path / "folder", "db.t", **catalog)
    assert growler.ids("db.t", **catalog) == [2, 3]


def test_compaction_lands_beside_a_consumer_that_never_pauses(binary, growler, table, tmp_path):
    def count_files():
        return len(list(table.glob("data/*.parquet")))

    queue = tmp_path / "queue.txt"
    queue.write_text("message\n" * 1_000_000)
    with subprocess.Popen([binary.parent / "examples/consumer", table, queue]) as consumer:
        try:
            # One compaction can land by luck, even if the consumer never gives way.
            for _ in range(5):
                enough = count_files() + 30
                while consumer.poll() is None and count_files() < enough:
                    time.sleep(0.05)
                assert growler.json("compact", table)["rewritten-files"] >= 28
                assert consumer.poll() is None
        finally:
            consumer.kill()
    offset = int(growler.run("checkpoint", table, "queue-offset"))
    assert sorted(growler.scan(table)["offset"].to_pylist()) == list(range(offset))

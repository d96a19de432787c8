"""Threads, forks, workers, Ctrl-C, logs and progress."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest
from distributed import Client

import growler


def ids(rows):
    return sorted(rows.to_arrow()["id"].to_pylist())


def test_dask_workers_read_tasks_and_write_files_for_one_commit(table):
    table.delete("id = 2")
    target = growler.create("target", schema=table.schema)
    tasks = table.scan("id < 4").plan().tasks

    def work(task, target):
        return os.getpid(), target.write_files(task.to_arrow())

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        results = client.gather(client.map(work, tasks, target=target))
    assert os.getpid() not in dict(results)
    written = [files for _, files in results]
    target.append(written)
    assert (ids(target.scan()), target.describe().snapshot_count) == ([1, 3], 1)
    with pytest.raises(growler.AlreadyExistsError):
        target.append(written)


def test_a_pickled_scan_keeps_its_version_and_an_error_its_details(table):
    scan = table.scan("id > 1", columns="id", snapshot=table.snapshot_id)
    table.delete("true")
    assert ids(pickle.loads(pickle.dumps(scan))) == [2, 3, 4]
    with pytest.raises(growler.GrowlerError) as raised:
        table.append([{"id": "x"}])
    assert pickle.loads(pickle.dumps(raised.value)).column == "id"
    assert pickle.loads(pickle.dumps(table.describe())) == table.describe()


def test_threads_share_a_table(table):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda id: table.append([{"id": id}]) and table.count(), range(5, 45)))
    assert ids(table.scan()) == list(range(1, 45))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("in_a_catalog", [False, True])
def test_forked_processes_use_their_parents_handles(in_a_catalog):
    maker = growler.connect("sqlite:catalog.db", warehouse="lake") if in_a_catalog else growler
    table = maker.create("a.t", [{"id": 0}])
    scan = table.scan()
    assert ids(scan) == [0]

    def child(first):
        for id in range(first, first + 10):
            table.append([{"id": id}])
        assert ids(scan) == [0]

    children = [
        multiprocessing.get_context("fork").Process(target=child, args=[it], daemon=True)
        for it in (1, 11, 21)
    ]
    for process in children:
        process.start()
    for process in children:
        process.join(120)
    assert [process.exitcode for process in children] == [0, 0, 0]
    table.refresh()
    assert ids(table.scan()) == list(range(31))


def endless(kind):
    batch = pa.table({"id": pa.array(range(50_000), pa.int64())})
    if kind == "dictionaries":
        return ({"id": id} for id in count())
    frames = (batch for _ in count())
    if kind == "reader":
        return pa.RecordBatchReader.from_batches(
            batch.schema, (it.to_batches()[0] for it in frames)
        )
    return frames


@pytest.mark.parametrize("kind", ["dictionaries", "frames", "reader"])
def test_ctrl_c_leaves_the_table_whole(table, kind):
    def interrupt():
        # This thread runs only if the write has released the GIL.
        while kind != "dictionaries" and set(Path("t").rglob("*.parquet*")) == files:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    table.alter(properties={"write.target-file-size-bytes": 100_000})
    files = set(Path("t").rglob("*.parquet*"))
    threading.Timer(0.2, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        table.append(endless(kind), memory="8MB")
    assert set(Path("t").rglob("*.parquet*")) == files
    assert table.append([{"id": 5}]).added_records == 1


def test_ctrl_c_inside_an_arrow_stream_is_still_ctrl_c(table):
    batch = pa.record_batch({"id": [9]})

    def interrupted():
        yield batch
        raise KeyboardInterrupt

    for write in table.append, table.write_files:
        with pytest.raises(KeyboardInterrupt):
            write(pa.RecordBatchReader.from_batches(batch.schema, interrupted()))
    assert growler.open("t").count() == 4


def test_the_rows_own_exception_is_raised_and_nothing_lands(table):
    def failing(first):
        yield first
        raise ZeroDivisionError

    for first in {"id": 9}, pa.table({"id": [9]}):
        with pytest.raises(ZeroDivisionError):
            table.append(failing(first))
    assert growler.open("t").count() == 4


def test_logs_go_to_logging(table, caplog):
    table.append([{"id": 5}])
    assert caplog.records == []
    with caplog.at_level(logging.INFO, "growler"):
        table.append([{"id": 6}])
    assert any("commit" in record.getMessage() for record in caplog.records)


def test_long_work_shows_progress(table):
    lines = []

    def slowly():
        while not lines:
            time.sleep(0.05)
            yield pa.table({"id": [5]})

    growler.set_progress(lines.append)
    try:
        table.append(slowly())
    finally:
        growler.set_progress(None)
    assert "rows read" in lines[0]


def test_a_pickled_table_does_not_take_another_of_its_name(table):
    pickled = pickle.dumps(table)
    Path("t").rename("old")
    other = growler.create("t", [{"id": 9}])
    with pytest.raises(growler.ConflictError, match="replaced"):
        pickle.loads(pickled).delete("true")
    assert other.count() == 1

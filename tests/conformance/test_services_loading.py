"""Loading files from S3 exactly once, and saving rows there."""

import gzip
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

KILLS = 50
ROWS_PER_FILE = 20


def put(services, location, data):
    with services.files.open_output_stream(location.removeprefix("s3://"), None) as file:
        file.write(data)


def put_ids(services, folder, number):
    """A file of its own ids, in one of three formats."""
    ids = range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE)
    if number % 3 == 0:
        buffer = pa.BufferOutputStream()
        pq.write_table(pa.table({"id": ids}), buffer)
        put(services, f"{folder}/{number}.parquet", buffer.getvalue())
    elif number % 3 == 1:
        put(services, f"{folder}/{number}.csv", "\n".join(["id", *map(str, ids)]).encode())
    else:
        lines = "".join(f'{{"id": {it}}}\n' for it in ids)
        put(services, f"{folder}/{number}.jsonl.gz", gzip.compress(lines.encode()))


@pytest.mark.parametrize("kind", ["folder", "rest"])
def test_overlapping_loaders_that_are_killed_load_each_file_once(
    kind, services, binary, growler, record_property
):
    landing = f"{services.folder}-landing"
    catalog = services.rest if kind == "rest" else None
    table = services.table if catalog else services.folder
    command = [binary, "append", table, landing, "--new-only", "--create", "--schema=id long"]
    command += [f"--catalog={catalog}"] if catalog else []
    arrived, is_over = [], threading.Event()

    def arrive():
        while not is_over.wait(0.03):
            put_ids(services, landing, len(arrived))
            arrived.append(len(arrived))

    def load(seed):
        """Kills half of its runs, by aiming within twice the time of the last whole one."""
        chance, kills, whole_runs, seconds = random.Random(seed), 0, 0, 1.0
        while kills < KILLS // 2 or whole_runs < 5:
            start = time.monotonic()
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as run:
                try:
                    run.wait(chance.uniform(0, 2 * seconds))
                except subprocess.TimeoutExpired:
                    run.kill()
                message = run.communicate()[1]
            assert run.returncode in (0, -signal.SIGKILL), message
            kills += run.returncode != 0
            whole_runs += run.returncode == 0
            seconds = time.monotonic() - start if run.returncode == 0 else seconds * 1.1
        return kills

    with ThreadPoolExecutor(3) as pool:
        arrivals = pool.submit(arrive)
        try:
            kills = sum(pool.map(load, (1, 2)))
        finally:
            is_over.set()
        arrivals.result()
    subprocess.run(command, check=True, capture_output=True)
    assert growler.ids(table, catalog=catalog) == list(range(len(arrived) * ROWS_PER_FILE))
    loads = growler.json("inspect", table, "loads", catalog=catalog)["loads"]
    assert sorted(it["file_path"] for it in loads) == services.listing(landing)
    commits = len({it["snapshot_id"] for it in loads})
    assert commits >= 5
    record_property(f"loaders, {kind}", f"{kills} kills, {len(arrived)} files, {commits} commits")


def test_a_run_opens_only_the_file_that_is_new(services, s3_proxy, growler):
    landing = f"{services.folder}-landing"
    # More than one page of a listing.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda it: put(services, f"{landing}/{it}.csv", b"id\n1\n"), range(1100)))
    growler.run("append", services.folder, landing, new_only=True, create=True)
    put(services, f"{landing}/new.csv", b"id\n2\n")
    s3_proxy.requests.clear()
    report = growler.json("append", services.folder, f"{landing}/", new_only=True)
    assert (report["loaded-files"], report["skipped-files"]) == (1, 1100)
    opened = [it.path for it in s3_proxy.requests if "-landing/" in it.path.partition("?")[0]]
    assert [path.rpartition("/")[2] for path in opened] == ["new.csv"]


def test_the_record_outlives_sparks_maintenance(table, tmp_path, growler, spark):
    for number in (1, 2):
        (tmp_path / f"{number}.csv").write_text(f"id\n{number}\n")
        growler.run("append", table, tmp_path, new_only=True, min_age="0s", create=True)
    spark.run(table, "INSERT INTO $t VALUES (3)")
    spark.run(table, "CALL system.expire_snapshots('$t', TIMESTAMP '2999-01-01 00:00:00')")
    assert growler.json("append", table, tmp_path, new_only=True)["skipped-files"] == 2
    assert growler.ids(table) == [1, 2, 3]


@pytest.mark.parametrize("ending", ["parquet", "csv.gz", "csv.zst", "arrow"])
def test_flights_are_saved_to_a_url_and_loaded_from_it(ending, services, growler, shared, tmp_path):
    first, second, saved = tmp_path / "a", tmp_path / "b", f"{services.folder}/rows.{ending}"
    growler.run("append", first, shared / "data/flights.parquet", create=True)
    growler.run("scan", first, output=saved)
    expected = growler.scan(first)
    with services.files.open_input_stream(saved.removeprefix("s3://"), "detect") as file:
        data = pa.BufferReader(file.read())
    if ending.startswith("csv"):
        options = pyarrow.csv.ConvertOptions(column_types=expected.schema, strings_can_be_null=True)
        found = pyarrow.csv.read_csv(data, convert_options=options)
    else:
        found = pq.read_table(data) if ending == "parquet" else pa.ipc.open_file(data).read_all()
    assert found.equals(expected)

    growler.run(
        "append", second, f"{services.folder}/*", create=True, like=shared / "data/flights.parquet"
    )
    assert growler.scan(second).equals(expected)

"""Real processes: writing at once, and killed at random moments."""

import os
import random
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

from model.values import assert_same, to_arrow
from modelled import SCHEMA, rows_of
from peers.metadata import current_metadata

KILLS = 200


class Killer:
    """Kills at a random moment within a window, which adapts to the speed of the machine."""

    def __init__(self):
        self.random = random.Random(int(os.environ.get("GROWLER_SEED", "0")))
        self._window = 0.02

    def run(self, *command):
        """Whether the process was killed. If it was not, it must have succeeded."""
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
            try:
                child.wait(self.random.uniform(0, self._window))
            except subprocess.TimeoutExpired:
                child.kill()
            errors = child.communicate()[1]
        assert child.returncode in (0, -signal.SIGKILL), errors
        return child.returncode != 0

    def adapt(self, committed):
        """Settles where a third of the runs get as far as a commit."""
        self._window *= 0.9 if committed else 1.054


def files_in(table):
    return {Path(folder, name) for folder, _, names in os.walk(table) for name in names}


def test_concurrent_appends_all_land(growler, spark, pyiceberg, duckdb, table, tmp_path):
    writers, appends = 8, 25
    growler.create(table, SCHEMA)

    def write(writer):
        file, reports = tmp_path / f"{writer}.parquet", []
        for turn in range(appends):
            pq.write_table(to_arrow(rows_of([writer * appends + turn]), SCHEMA), file)
            reports.append(growler.json("append", table, file))
        return reports

    with ThreadPoolExecutor(writers) as pool:
        reports = [report for own in pool.map(write, range(writers)) for report in own]
    assert any(report["attempts"] > 1 for report in reports), "the writers never met"

    snapshots = current_metadata(table)["snapshots"]
    ids = [snapshot["snapshot-id"] for snapshot in snapshots]
    assert_same(ids, (report["snapshot-id"] for report in reports))
    assert [snapshot.get("parent-snapshot-id") for snapshot in snapshots] == [None, *ids[:-1]]
    assert [snapshot["sequence-number"] for snapshot in snapshots] == list(range(1, 201))
    for reader in (growler, spark, pyiceberg, duckdb):
        assert_same(reader.rows(table), rows_of(range(writers * appends)))


def random_change(chance, rows, turn):
    """A command that changes several partitions, its input, and the rows that it leaves."""
    present = {row["id"] for row in rows}
    absent = sorted(set(range(48)) - present)
    ids = chance.sample(range(48), 12)
    listed = f"--where=id IN ({', '.join(map(str, ids))})"
    choices = [("upsert", ["--on=id"], ids, ids), ("overwrite", [listed], ids, ids[:6])]
    if present.intersection(ids):
        choices.append(("delete", [listed], ids, []))
    if absent:
        choices.append(("append", [], [], absent))
    command, options, removed, added = chance.choice(choices)
    new = rows_of(added, n=turn)
    return command, options, new, [row for row in rows if row["id"] not in removed] + new


def test_killed_writer_commits_all_or_nothing(
    binary, growler, spark, pyiceberg, duckdb, table, record_property
):
    # Deletes write vectors and upserts rewrite files, so both ways are cut short.
    properties = {"format-version": "3", "write.delete.mode": "merge-on-read"}
    growler.create(table, SCHEMA, "bucket(3, id)", properties)
    killer, rows, kills = Killer(), [], Counter()
    for turn in range(20 * KILLS):
        command, options, new, changed = random_change(killer.random, rows, turn)
        inputs = [growler.input_file(new, SCHEMA)] if new else []
        files = files_in(table)
        killed = killer.run(binary, command, table, *inputs, *options)

        found = growler.rows(table)
        committed = sorted(map(repr, found)) != sorted(map(repr, rows))
        assert committed or killed, "a commit that returned is lost"
        rows = changed if committed else rows
        assert_same(found, rows)
        # Readers that trust the hint may be behind, but must find a whole version.
        assert current_metadata(table)["format-version"] == 3

        killer.adapt(committed)
        if killed:
            began = files_in(table) != files
            kills["after committing" if committed else "writing" if began else "starting"] += 1
        if kills.total() == KILLS:
            break
    record_property("The writer was killed", dict(kills))
    assert kills.total() == KILLS
    assert kills["writing"] >= KILLS // 10, kills

    growler.append(table, rows_of([100]), SCHEMA)
    for reader in (growler, spark, pyiceberg, duckdb):
        assert_same(reader.rows(table), rows + rows_of([100]))


def test_killed_consumer_stores_each_message_once(
    binary, growler, spark, pyiceberg, duckdb, table, tmp_path, record_property
):
    consumer, queue = binary.parent / "examples" / "consumer", tmp_path / "queue.txt"

    def fill_queue(length):
        queue.write_text("".join(f"message {offset}\n" for offset in range(length)))

    def stored_offset():
        if not any(table.glob("metadata/v*.metadata.json")):
            return 0
        offset = int(growler.json("inspect", table)["checkpoints"].get("queue-offset", 0))
        assert growler.count(table) == offset
        return offset

    killer, offset, kills = Killer(), 0, Counter()
    for _ in range(2 * KILLS):
        # The queue stays ahead, so that the consumer has work in hand when it dies.
        length = offset + 1000
        fill_queue(length)
        files = set(table.glob("data/*"))
        killed = killer.run(consumer, table, queue)
        before, offset = offset, stored_offset()
        assert before <= offset <= length
        killer.adapt(offset > before)
        if killed:
            began = set(table.glob("data/*")) != files
            stage = "after committing" if offset > before else "writing" if began else "starting"
            kills[stage] += 1
        if kills.total() == KILLS:
            break
    record_property("The consumer was killed", dict(kills))
    assert kills.total() == KILLS
    assert min(kills["writing"], kills["after committing"]) >= KILLS // 20, kills

    subprocess.run([consumer, table, queue], check=True, timeout=300)
    assert stored_offset() == length
    messages = [{"offset": offset, "body": f"message {offset}"} for offset in range(length)]
    for reader in (growler, spark, pyiceberg, duckdb):
        assert_same(reader.rows(table), messages)


def test_rival_consumers_are_fenced_off(binary, growler, table, tmp_path):
    queue, length = tmp_path / "queue.txt", 1500
    queue.write_text("".join(f"{offset}\n" for offset in range(length)))

    def consume(_):
        command = [binary.parent / "examples" / "consumer", table, queue]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)

    with ThreadPoolExecutor(4) as pool:
        losers = [result for result in pool.map(consume, range(4)) if result.returncode]
    assert 0 < len(losers) < 4
    assert all("queue-offset" in loser.stderr for loser in losers), losers
    assert_same(growler.rows(table), ({"offset": i, "body": str(i)} for i in range(length)))

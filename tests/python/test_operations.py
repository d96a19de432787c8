"""Each of the command's operations is there."""

import pickle
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import growler


def ids(table, where=None, **version):
    return sorted(table.scan(where, **version).to_arrow()["id"].to_pylist())


def notes(table):
    return {row["id"]: row["note"] for row in table.scan().to_pylist()}


@pytest.mark.parametrize("from_a_file", [False, True])
def test_each_change_of_rows(table, from_a_file):
    def rows(*dicts):
        if not from_a_file:
            return dicts
        Path("rows.csv").write_text(
            "\n".join(",".join(map(str, it)) for it in [dicts[0], *map(dict.values, dicts)])
        )
        return "rows.csv"

    commit = table.overwrite(rows({"id": 5, "day": "2026-03-01"}), "day = '2026-03-01'")
    assert (commit.added_records, commit.deleted_records, ids(table)) == (1, 2, [3, 4, 5])
    assert set(commit) == set(growler.Commit.__annotations__)
    table.overwrite_partitions(rows({"id": 6, "day": "2026-03-01", "note": "b"}))
    with pytest.raises(growler.InvalidInputError, match='missing="keep"'):
        table.upsert(rows({"id": 3, "note": "c"}), on="id")
    table.upsert(rows({"id": 3, "note": "c"}), on="id", missing="keep")
    table.delete_keys(rows({"id": 4}), on="id")
    assert notes(table) == {3: "c", 6: "b"}
    assert table.append(rows({"id": 9}), dry_run=True).snapshot_id is None
    table.upsert(rows({"id": 6, "op": "d"}), on=["id"], delete_when="op = 'd'", missing="keep")
    table.overwrite_partitions(rows({"id": 7, "day": "2026-04-01"}), by="month(day)")
    table.append(rows({"id": 8}), checkpoint=("feed", 1), snapshot_properties={"job": 7})
    assert (ids(table), table.checkpoints()) == ([3, 7, 8], {"feed": "1"})
    assert ("job", "7") in table.inspect("snapshots").to_pylist()[-1]["summary"]
    with pytest.raises(growler.AlreadyDoneError):
        table.append(rows({"id": 8}), checkpoint=growler.Checkpoint("feed", 1))


@pytest.mark.parametrize("text", ["it's", "x' OR 'a' = 'a", "\\", "--", ":text", "/*", "\0\n"])
def test_a_users_text_stays_text(table, text):
    table.update("id = 1", {"note": text})
    assert notes(table)[1] == text
    assert ids(table, growler.bind("note = :text AND note != ':other' -- :none", text=text)) == [1]


def test_values_of_each_type_are_bound(table):
    assert ids(table, growler.bind("id -:n = 3", n=-1)) == [2]
    where = growler.bind(
        "id IN :ids AND day < :at", ids={1, 3}, at=datetime(2026, 3, 1, 1, tzinfo=UTC)
    )
    assert ids(table, where) == [1]
    assert ids(table, growler.bind("id IN :ids", ids=[])) == []
    for filter, values in [("id = :id", {}), ("note = ':a'", {"a": 1})]:
        with pytest.raises(growler.InvalidInputError):
            growler.bind(filter, **values)


def test_nan_is_never_taken_as_text(table):
    table.update("id = 1", {"note": float("nan")})
    assert notes(table)[1] is None
    for value in float("nan"), ["a", float("nan")]:
        with pytest.raises(growler.InvalidInputError, match="NaN"):
            growler.bind("note IN :value", value=value)


def test_a_transaction_lands_whole_or_not_at_all(table):
    with table.transaction() as changes:
        changes.delete("id = 1")
        changes.alter(add="n int")
        changes.append([{"id": 5, "n": 1}])
        changes.update("id = 5", "n = n + 1")
        changes.checkpoint("feed", 2)
        assert ids(growler.open("t")) == [1, 2, 3, 4]
    assert (changes.result.snapshot_id, ids(table, "n = 2")) == (table.snapshot_id, [5])

    def fail():
        with table.transaction() as changes:
            changes.append([{"id": 6}])
            raise KeyError

    files = set(Path("t").rglob("*.parquet"))
    with pytest.raises(KeyError):
        fail()
    assert (ids(table), set(Path("t").rglob("*.parquet"))) == ([2, 3, 4, 5], files)


def test_evolution(table):
    table.alter(
        format_version=3, add=["n int"], rename={"note": "text"}, properties={"gc.enabled": True}
    )
    table.alter(
        widen={"n": "long"}, defaults={"n": 7}, move_after={"n": None}, partition_by="month(day)"
    )
    table.alter(drop="text", sort_by="id")
    table.append([{"id": 5}])
    assert table.schema.types == {"n": "long", "id": "long", "day": "date"}
    assert (ids(table, "n = 7"), table.properties["gc.enabled"]) == ([5], "true")
    assert table.describe().partition_by == "month(day)"


def test_refs_time_travel_and_changes(table):
    first, before = table.snapshot_id, table.scan()
    table.create_tag("first", max_ref_age=timedelta(days=1))
    table.create_branch("audit", ref="first")
    table.append([{"id": 5}], branch="audit")
    bad = table.delete("id = 1").snapshot_id
    assert len(table.publish("audit").replayed) == 1
    changes = table.changes(first)
    assert [(it["id"], it["_change_type"]) for it in changes.to_pylist()] == [
        (1, "DELETE"),
        (5, "INSERT"),
    ]
    assert (changes.until, before.count()) == (table.snapshot_id, 4)
    assert ids(table, snapshot=first) == ids(table, ref="first") == [1, 2, 3, 4]
    table.revert(bad)
    assert ids(table, as_of=datetime.now(UTC) + timedelta(seconds=1)) == [1, 2, 3, 4, 5]
    table.fast_forward("audit", "main")
    assert (table.rollback(ref="first"), ids(table)) == (3, [1, 2, 3, 4])
    table.set_retention("audit", min_snapshots=2)
    table.drop_ref("first")
    assert table.inspect("refs").to_polars()["min_snapshots_to_keep"].to_list() == [2, None]


def test_maintenance(table):
    for id in range(5, 11):
        table.append([{"id": id}])
    assert table.compact(dry_run=True, max_bytes="1GB").rewritten_files == 6
    assert growler.maintain(".").tables[0].compacted.rewritten_files == 6
    table.refresh()
    assert table.expire("0s").snapshots_after == 1
    assert table.clean(timedelta(0)).deleted.data_files == 0
    assert table.index().parts == table.index(drop=True).deleted_parts == 1
    assert table.erase("id = 1").rows == 1
    assert 'growler_table_snapshots{table="t"} 1' in table.maintain().to_prometheus()
    assert isinstance(growler.maintain("absent").failures["absent"], growler.NotFoundError)
    table.copy("copy")
    shutil.move("copy", "moved")
    growler.relocate("moved")
    assert ids(growler.open("moved")) == list(range(2, 11))


def test_a_catalog(table):
    catalog = growler.connect("sqlite:catalog.db", warehouse="lake")
    for id in 1, 2:
        catalog.create("sales.a", [{"id": id}], exist_ok=True)
    with pytest.raises(growler.AlreadyExistsError):
        catalog.create("sales.a", [{"id": 3}])
    catalog.rename("sales.a", "sales.b")
    table.copy("sales.copy", catalog=catalog)
    catalog.register("sales.t", "t")
    Path("files").mkdir()
    catalog.open("sales.b").scan().save("files/0.parquet")
    assert (
        catalog.adopt("files", "sales.adopted").records_after
        == growler.adopt("files", "own").records_after
        == 2
    )
    assert (catalog.list_namespaces(), len(catalog.maintain().tables)) == (["sales"], 4)
    assert catalog.purge("sales.copy").deleted.data_files == 2
    catalog.drop("sales.t")
    assert catalog.list_tables("sales") == ["sales.adopted", "sales.b"]
    assert {step.error for step in growler.check("sales.b", catalog="sqlite:catalog.db")} == {None}


def test_layout_advice_is_worded_as_python(table):
    metrics = table.scan("day = '2026-03-02'").plan().metrics
    assert (metrics.result_data_files, "1 skipped by partition value" in str(metrics)) == (1, True)
    assert "note" in str(table.scan("lower(note) = 'a'").explain())
    assert table.advise(["id = 1"]).layouts[0].files >= 1
    frame = pa.table({"id": range(1000)})
    assert growler.advise(frame, ["id = 1"], size="100GB").layouts[0].share_scanned < 0.1
    for _ in range(120):
        table.append([{"id": 5}])
    commands = [it for finding in table.doctor().findings for it in finding.commands]
    assert "table.compact()" in commands
    exec("\n".join(commands), {"table": table})


def test_a_notebook_shows_users_text_as_text():
    table = growler.create("<b>", [{"<script>": "<script>"}], partition_by='"<script>"')
    for shown in table, table.schema, table.scan().plan(), table.doctor(), table.describe():
        assert "<script" not in shown._repr_html_()
    assert "&lt;script&gt;" in table._repr_html_()


def test_errors_name_the_file_column_and_value(table):
    Path("a.csv").write_text("id\n1\nx\n")
    for rows, file in [("a.csv", "a.csv"), ([{"id": 1}, {"id": "x"}], None)]:
        with pytest.raises(growler.InvalidInputError) as raised:
            table.append(rows)
        assert (raised.value.file, raised.value.column, raised.value.value) == (file, "id", "x")
    with pytest.raises(TypeError, match="did you mean 'dry_run'"):
        table.delete("true", dryrun=True)
    with pytest.raises(TypeError, match="SQL text"):
        table.delete(None)
    with pytest.raises(growler.InvalidInputError, match="older_than"):
        table.expire("5")
    assert table.count() == 4


def test_a_frame_is_not_bound_as_its_column_names():
    with pytest.raises(growler.InvalidInputError, match="one of its columns"):
        growler.bind("v NOT IN :keep", keep=pd.DataFrame({"v": ["a"]}))


def test_a_catalog_stays_where_it_was_connected(tmp_path, monkeypatch):
    catalog = growler.connect("sqlite:catalog.db", warehouse="lake")
    table = catalog.create("a.b", [{"id": 1}])
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    assert pickle.loads(pickle.dumps(table)).count() == 1
    catalog.create("a.c", [{"id": 1}])
    assert list((tmp_path / "other").iterdir()) == []


def test_new_columns_and_fields_of_dictionaries_get_their_values_types():
    table = growler.create("t", [{"id": 1, "s": {"a": 1}, "l": [{"a": 1}]}])
    day = date(2026, 1, 1)
    row = {"id": 1, "op": "u", "x": 0, "on": day, "s": {"b": day}, "l": [{"b": day}]}
    table.upsert(
        [row], on="id", delete_when="op = 'd'", ignore_columns="x", add_columns=True, missing="null"
    )
    assert table.schema.names == ["id", "s", "l", "on"]
    assert table.scan().to_pylist() == [
        {"id": 1, "s": {"a": None, "b": day}, "l": [{"a": None, "b": day}], "on": day}
    ]


def test_a_step_that_adds_columns_sees_those_before_it_and_leaves_none_if_it_fails(table):
    with table.transaction() as changes:
        changes.alter(add="n long", rename={"note": "text"})
        changes.append([{"id": 5, "n": 1, "text": "b"}], add_columns=True)
        with pytest.raises(growler.InvalidInputError):
            changes.append([{"id": "x", "new": 1}], add_columns=True)
    assert (table.schema.names, table.count()) == (["id", "day", "text", "n"], 5)


def test_an_option_that_would_have_no_effect_is_refused(table):
    with pytest.raises(growler.InvalidInputError, match="`dry_run` goes with rows"):
        growler.create("u", schema="a int", dry_run=True)
    with pytest.raises(growler.InvalidInputError, match="`mark_loaded` goes with `new_only`"):
        growler.Files("x.csv", mark_loaded=True)
    for checkpoint in ["f1", {"name": "f", "value": 1}]:
        with pytest.raises(TypeError, match="a checkpoint is"):
            table.append([{"id": 5}], checkpoint=checkpoint)

"""For each rule in spec/java-differences.md, a table on which Java is looser or wrong."""

import uuid
from dataclasses import dataclass
from math import nan

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import java_rules as rules
from model.filters import Predicate
from model.partitions import parse_spec
from model.types import schema_of
from model.values import assert_same, from_arrow
from peers.metadata import current_metadata
from peers.plan import local_path

LOW_UUID, HIGH_UUID = str(uuid.UUID(int=1)), str(uuid.UUID(int=2**127))


@dataclass
class Case:
    """Column `v`, a commit for each batch of values, and one predicate."""

    rule: str
    kind: str
    batches: list
    op: str
    literals: tuple = ()
    spec: str = ""

    def __str__(self):
        return f"{self.rule}-{self.op}-{self.kind}"

    @property
    def where(self):
        return Predicate(self.op, "v", self.kind, self.literals)

    def write(self, java, table):
        # Where there is a spec, the case is about partition values alone.
        metrics = {"write.metadata.metrics.default": "none"} if self.spec else {}
        java.create(table, schema_of(v=self.kind), self.spec, metrics)
        for batch in self.batches:
            java.append(table, [{"v": value} for value in batch])

    def files_with_a_match(self, table):
        return {
            str(path)
            for path in table.rglob("*.parquet")
            if any(map(self.where.matches, from_arrow(pq.ParquetFile(path).read())))
        }


JAVA_IS_LOOSER = [
    Case("nulls_never_match", "int", [[None], [1]], "NOT_EQ", (5,), "bucket(2, v)"),
    Case("nulls_never_match", "int", [[None], [1]], "NOT_IN", (5, 6), "v"),
    Case("nulls_never_match", "string", [[None], ["b"]], "NOT_STARTS_WITH", ("a",), "bucket(2, v)"),
    Case("nulls_never_match", "double", [[None], [1.0]], "NOT_NAN"),
    Case("nulls_never_match", "long", [[None, 1]], "LT", (5,), "v"),
    Case("nulls_never_match", "int", [[None], [1]], "LT", (3_000_000_000,)),
    Case("nulls_never_match", "int", [[None], [9]], "GT", (5,), "bucket(2, v)"),
    Case("nulls_do_not_stop_pruning", "int", [[5, None], [6]], "NOT_EQ", (5,)),
    Case("nulls_do_not_stop_pruning", "int", [[5, None], [7]], "NOT_IN", (5, 6)),
    Case("nulls_do_not_stop_pruning", "string", [["ab", None], ["b"]], "NOT_STARTS_WITH", ("a",)),
    Case("nan_is_unordered", "double", [[nan, 9.0]], "GT", (5.0,), "v"),
    Case("zeros_are_equal", "double", [[-0.0], [-1.0]], "LT", (0.0,)),
    Case("long_lists_use_bounds", "long", [[-1], [7]], "IN", tuple(range(201))),
    Case(
        "not_like_passes_through_truncate",
        "string",
        [["💰bc", "a"]],
        "NOT_STARTS_WITH",
        ("💰b",),
        "truncate(2, v)",
    ),
    Case("counts_add_up", "double", [[nan, None], [1.0]], "EQ", (1.0,)),
    Case("uuids_order_unsigned", "uuid", [[HIGH_UUID], [LOW_UUID]], "LT_EQ", (LOW_UUID,)),
]
JAVA_IS_WRONG = [
    Case("zeros_are_equal", "double", [[-0.0], [1.0]], "EQ", (0.0,)),
    Case(
        "prefixes_count_code_points",
        "string",
        [["💰x", "a"]],
        "STARTS_WITH",
        ("💰",),
        "truncate(2, v)",
    ),
    Case("uuids_order_unsigned", "uuid", [[LOW_UUID, HIGH_UUID]], "EQ", (LOW_UUID,)),
    Case("wrapped_truncate_is_found", "int", [[-(2**31), 50]], "LT", (0,), "truncate(10, v)"),
    Case("wrapped_truncate_is_found", "long", [[-(2**63), 50]], "LT", (0,), "truncate(10, v)"),
]


def plan_exactly_the_matching_files(case, growler, java, table):
    """Returns the files that hold a match, and those that Java plans."""
    case.write(java, table)
    matching, ours = case.files_with_a_match(table), growler.plan(table, case.where)
    assert matching
    assert ours.files.keys() == matching
    rows = [{"v": value} for batch in case.batches for value in batch]
    assert_same(growler.rows(table, case.where), filter(case.where.matches, rows))

    # Where random filters may use the rule, it alone must account for the difference.
    if own := [rule for rule in rules.RULES if rule.__name__ == case.rule]:
        restated = rules.restate(case.where, parse_spec(case.spec), own)
        assert not ours.differences(java.plan(table, restated))
    return matching, java.plan(table, case.where).files.keys()


@pytest.mark.parametrize("case", JAVA_IS_LOOSER, ids=str)
def test_java_keeps_a_file_with_no_match(case, growler, java, table):
    matching, planned = plan_exactly_the_matching_files(case, growler, java, table)
    assert planned > matching


@pytest.mark.parametrize("case", JAVA_IS_WRONG, ids=str)
def test_java_drops_a_file_with_a_match(case, growler, java, table):
    matching, planned = plan_exactly_the_matching_files(case, growler, java, table)
    assert matching - planned


def test_each_rule_for_random_filters_has_a_case():
    shown = {case.rule for case in JAVA_IS_LOOSER + JAVA_IS_WRONG}
    assert {rule.__name__ for rule in rules.RULES} <= shown


def test_javas_uuid_range_can_leave_out_its_own_values(growler, java, table):
    """So Growler may read a manifest that Java skips."""
    values = [uuid.UUID(int=number) for number in (1, 2**63, 2**64)]
    java.create(table, schema_of(v="uuid"), "v")
    java.append(table, [{"v": str(value)} for value in values])
    with open(local_path(current_metadata(table)["snapshots"][0]["manifest-list"]), "rb") as file:
        [manifest] = fastavro.reader(file)
    [summary] = manifest["partitions"]
    assert values[0].bytes < summary["lower_bound"] < summary["upper_bound"]
    assert growler.rows(table, f"v = '{values[0]}'") == [{"v": str(values[0])}]


def test_java_revives_a_row_by_the_other_columns_of_an_equality_delete(growler, java, table):
    java.create(table, schema_of(id="int", v="int"))
    java.append(table, [{"id": 1, "v": 5}, {"id": 2, "v": 5}])
    java.delete_equal(table, ["id"], [{"id": 1, "v": 99}], also_stored=["v"])
    where = Predicate("EQ", "v", "int", (5,))
    assert java.rows(table) == growler.rows(table, where) == [{"id": 2, "v": 5}]
    assert {"id": 1, "v": 5} in java.rows(table, where)


def test_java_plans_an_empty_file_by_the_wording_of_the_filter(growler, java, table):
    schema = pa.schema(
        [pa.field("v", pa.int32(), nullable=False, metadata={"PARQUET:field_id": "1"})]
    )
    java.create(table, schema)
    java.append(table, [{"v": 1}])
    empty = table / "data" / "empty.parquet"
    pq.write_table(schema.empty_table(), empty)
    owner = java.load(table)
    file = java.iceberg.DataFiles.builder(owner.spec()).withPath(str(empty)).withRecordCount(0)
    owner.newAppend().appendFile(file.withFileSizeInBytes(empty.stat().st_size).build()).commit()

    always = Predicate("NOT_NULL", "v", "int")
    for where in (None, always.but("GT", 0)):
        assert not growler.plan(table, where).differences(java.plan(table, where))
    assert java.plan(table).files.keys() - java.plan(table, always).files.keys() == {str(empty)}
    assert not growler.plan(table, always).differences(java.plan(table))
    assert growler.rows(table, always) == [{"v": 1}]

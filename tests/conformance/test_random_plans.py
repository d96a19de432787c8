"""Random filters: Growler plans what Java plans, and returns the rows that the model does."""

import os
from dataclasses import dataclass, field
from functools import cache
from random import Random

import pytest

from java_rules import restate
from model.random_data import RandomFilters
from model.values import assert_same
from peers.plan import local_path
from random_tables import RECIPES, Builder

SEED = os.environ.get("GROWLER_SEED", "0")
FILTERS_PER_TABLE = 130
JAVA_COUNTERS = 16


@dataclass
class Outcome:
    exact: int = 0
    # Filters for which Java drops some files and keeps others.
    selective: int = 0
    counters_seen: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)


def compare(built, growler, java):
    table, outcome = built.table, Outcome()
    rows = java.rows(table, with_file=True)
    homes = [local_path(row.pop("_file")) for row in rows]
    assert_same(growler.rows(table), rows)
    all_files = java.plan(table).files
    sources = [field.source for field in built.partition_fields]
    filters = RandomFilters(built.rng, built.schema, rows, sources)

    for _ in range(FILTERS_PER_TABLE):
        where = filters.filter()
        matching = [i for i, row in enumerate(rows) if where.matches(row)]
        ours, theirs = growler.plan(table, where), java.plan(table, where)
        outcome.selective += 0 < len(theirs.files) < len(all_files)
        outcome.counters_seen |= {name for name, value in theirs.metrics.items() if value}

        faults = ours.differences(theirs)
        if faults:
            restated = restate(where, built.partition_fields)
            assert matching == [i for i, row in enumerate(rows) if restated.matches(row)], where
            faults = ours.differences(java.plan(table, restated))
        else:
            outcome.exact += 1
        faults += [f"{path} holds a match" for path in {homes[i] for i in matching} - {*ours.files}]
        found = sorted(growler.scan(table, where, select="id")["id"].to_pylist())
        if found != sorted(rows[i]["id"] for i in matching):
            faults.append(f"the scan gives {len(found)} rows, the model {len(matching)}")
        if faults:
            outcome.faults.append(f"{table} where {where}\n  " + "\n  ".join(faults[:6]))
    return outcome


@pytest.fixture(scope="module")
def outcome_of(growler, spark, new_table):
    @cache
    def run(name):
        built = Builder(new_table(), Random(f"{SEED} {name}"), growler, spark)
        RECIPES[name](built)
        return compare(built, growler, spark.java)

    return run


@pytest.mark.parametrize("name", RECIPES)
def test_plans_equal_javas_or_differ_by_rule(name, outcome_of):
    if faults := outcome_of(name).faults:
        pytest.fail(f"{len(faults)} filters went wrong:\n" + "\n".join(faults[:10]), pytrace=False)


def test_most_plans_equal_javas_with_no_rule(outcome_of, request):
    outcomes = [outcome_of(name) for name in RECIPES]
    total, exact = len(outcomes) * FILTERS_PER_TABLE, sum(o.exact for o in outcomes)
    request.node.user_properties.append(("Plans exactly equal to Java's", f"{exact} of {total}"))
    assert total >= 2000
    assert exact > 0.85 * total
    # Agreement would mean little on filters that prune nothing, or on counters that stay at 0.
    assert sum(o.selective for o in outcomes) > total / 2
    assert len(set().union(*(o.counters_seen for o in outcomes))) == JAVA_COUNTERS

"""The latest ten of the trips, by hour in 749 files, found with SQL's `ORDER BY` and `LIMIT`.

For the second case, all but the last three hours' files are removed from the disk. So it gives the
same rows only if it opens no other file.
"""

import shutil

from bench.measure import Bench, Trial
from bench.tables import creation
from bench.tools import Tools

SQL = "SELECT pickup_ts FROM trips ORDER BY pickup_ts DESC LIMIT 10"
KEPT_FILES = 3


def run(bench: Bench) -> None:
    if not bench.wants("all files", "growler"):
        return
    table = bench.scratch / "trips"
    bench.tools.command().ask(creation(table, bench.inputs.trips(), "hour(pickup_ts)"))
    request = {"op": "over_tables", "folder": bench.scratch, "sql": SQL}
    trials = [Trial("growler", request, start=Tools.sql_worker)]
    bench.case("all files", {"rows": 10}, trials)

    for hour in sorted((table / "data").iterdir())[:-KEPT_FILES]:
        shutil.rmtree(hour)
    bench.case("three files", bench.results[-1].answer, trials, against="all files")

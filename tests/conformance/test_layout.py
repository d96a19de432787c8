"""Functions in filters, the doctor and advice, on real flights and on the write workload."""

import duckdb
import pytest

TRIP_DAYS = [f"date(pickup_ts) = '2024-01-{day}'" for day in ("03", "15", "28")]
WORKLOADS = {
    "trips": [*TRIP_DAYS[:2], "pickup_zone = 42"],
    "flights": [
        "date(time_hour) = '2013-07-04'",
        "time_hour >= '2013-12-20'",
        "tailnum = 'N14228'",
        "dep_delay > 600",
    ],
}


@pytest.fixture(scope="module")
def sources(shared, trips):
    return {"trips": trips, "flights": shared / "data/flights.parquet"}


@pytest.fixture(scope="module")
def written(growler, new_table, sources):
    def write(source, spec=None, order=None):
        table = new_table()
        growler.run("append", table, sources[source], create=True, partition_by=spec, sort_by=order)
        return table

    return write


@pytest.fixture(scope="module")
def flights(written):
    return written("flights", "month(time_hour), origin")


@pytest.fixture
def advise(growler, sources, tmp_path):
    def run(source, filters, **options):
        (tmp_path / "filters.sql").write_text("\n".join(filters))
        return growler.json("advise", sources[source], queries=tmp_path / "filters.sql", **options)

    return run


@pytest.mark.parametrize(
    "where",
    [
        "CAST(time_hour AS DATE) = '2013-07-04'",
        "date_trunc('week', time_hour) = '2013-03-04' AND isodow(time_hour) > 5",
        "EXTRACT(month FROM time_hour) IN (3, 11) AND hour(time_hour) BETWEEN 9 AND 17",
        "CAST(time_hour AT TIME ZONE 'America/New_York' AS DATE) IN ('2013-03-10', '2013-11-03')",
        "hour(time_hour AT TIME ZONE 'America/New_York') = hour AND quarter(time_hour) = 4",
        "time_hour + INTERVAL '1 month' < TIMESTAMP '2013-03-01' - INTERVAL 2 HOUR",
        "time_hour > now() - INTERVAL '100 years' AND year(time_hour) = 2014",
        "lower(origin) = 'jfk' AND substr(tailnum, 1, 3) <= 'N14' AND length(tailnum) = 6",
        "NOT arr_delay < dep_delay - 30 AND distance / air_time > 8 AND flight % 7 = 3",
        "dep_time IS NOT DISTINCT FROM arr_time OR abs(dep_delay * -2) > 1500",
    ],
)
def test_functions_count_the_rows_that_duckdb_does(where, flights, growler, sources):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        query = f"SELECT count(*) FROM '{sources['flights']}' WHERE {where}"
        [(expected,)] = connection.execute(query).fetchall()
    assert growler.count(flights, where) == expected > 0


def findings(growler, table):
    return {it["kind"]: it["evidence"] for it in growler.json("doctor", table)["findings"]}


def test_trips_by_day_prune_by_a_function_and_have_strays(written, growler):
    table = written("trips", "day(pickup_ts)")
    metrics = growler.plan(table, TRIP_DAYS[1]).metrics
    assert (metrics["result-data-files"], metrics["skipped-data-files"]) == (1, 34)
    strays = findings(growler, table)["stray-partitions"]
    assert "2002-12-31 (1 row), 2009-01-01 (2 rows)" in strays
    assert "2024" not in strays


def test_trips_by_hour_are_over_partitioned(written, growler):
    report = growler.json("doctor", written("trips", "hour(pickup_ts)"))
    assert report["findings"][0]["kind"] == "over-partitioning"
    assert "749 files" in report["findings"][0]["evidence"]
    assert report["median-file-size-in-bytes"] < 150_000


def test_trips_in_one_file_are_healthy(written, growler):
    assert findings(growler, written("trips")) == {}


def test_advice_for_days_of_trips_follows_their_size(advise):
    best = advise("trips", TRIP_DAYS)["layouts"][0]
    assert best["partition-by"] in ("", "month(pickup_ts)")
    assert best["sort-by"] == "pickup_ts"
    grown = advise("trips", TRIP_DAYS, size="1TB", span="3y")
    assert grown["layouts"][0]["partition-by"] == "day(pickup_ts)"


@pytest.mark.parametrize("size", [None, "1TB"])
def test_advice_for_lookups_is_a_bucket_or_an_order(size, advise):
    layouts = advise("flights", ["tailnum = 'N14228'", "tailnum = 'N725MQ'"], size=size)["layouts"]
    assert layouts[0]["partition-by"].startswith("bucket") or layouts[0]["sort-by"] == "tailnum"
    assert "tailnum" not in [layout["partition-by"] for layout in layouts]


@pytest.mark.parametrize("source", WORKLOADS)
def test_each_layout_is_within_a_fifth_of_its_prediction(source, advise, written, growler):
    filters = WORKLOADS[source]
    layouts = advise(source, filters)["layouts"]
    assert {"day", "bucket"} <= {layout["partition-by"].partition("(")[0] for layout in layouts}
    for layout in layouts:
        table = written(source, layout["partition-by"], layout["sort-by"])
        if layout["cluster-by"]:
            growler.run("compact", table, cluster_by=",".join(layout["cluster-by"]))
        whole, *each = [growler.json("plan", table, where=it)["metrics"] for it in (None, *filters)]
        scanned = sum(it["total-file-size-in-bytes"] for it in each) / len(each)
        share = scanned / whole["total-file-size-in-bytes"]
        assert layout["files"] == pytest.approx(whole["result-data-files"], rel=0.2), layout
        assert layout["share-scanned"] == pytest.approx(share, rel=0.2), layout

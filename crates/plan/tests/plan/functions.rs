//! Functions, arithmetic and comparisons of columns.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;
use growler_format::{ErrorKind, PrimitiveType, Value};
use growler_plan::{Filter, Predicate, Verdict};

use crate::support::{Row, Table, bind, file, int, value};

const SCHEMA: &str =
    "ts timestamptz, d date, s string, n int, m long, price decimal(9,2), x double";
/// 2026-03-14T09:30:00Z
const NOW_MS: i64 = 1_773_480_600_000;

fn bound(filter: &str) -> Predicate {
    bind(SCHEMA, Filter::from(filter).at(NOW_MS)).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn a_function_that_keeps_order_binds_as_the_plain_range() {
    let day = "ts >= '2026-03-14' AND ts < '2026-03-15'";
    for (function, plain) in [
        ("date(ts) = '2026-03-14'", day),
        ("CAST(ts AS DATE) = DATE '2026-03-14'", day),
        ("ts::date = current_date", day),
        ("'2026-03-14' = date_trunc('day', ts)", day),
        ("year(ts) = 2026", "ts >= '2026-01-01' AND ts < '2027-01-01'"),
        ("EXTRACT(YEAR FROM d) IN (2025, 2026)", "d >= '2025-01-01' AND d < '2027-01-01'"),
        ("year(ts) != 2026", "ts < '2026-01-01' OR ts >= '2027-01-01'"),
        ("year(ts) > 2025.5", "ts >= '2026-01-01'"),
        ("year(ts) IS NULL", "ts IS NULL"),
        ("year(ts) < 99999999", "ts IS NOT NULL"),
        ("date_trunc('month', ts) = '2026-02-01'", "ts >= '2026-02-01' AND ts < '2026-03-01'"),
        ("date_trunc('month', ts) = '2026-02-02'", "false"),
        ("date_trunc('month', ts) <= '2026-02-02'", "ts < '2026-03-01'"),
        ("date_trunc('week', d) = '2026-03-09'", "d >= '2026-03-09' AND d < '2026-03-16'"),
        ("date_trunc('quarter', d) > '1969-07-01'", "d >= '1969-10-01'"),
        ("date(ts AT TIME ZONE '+05:30') >= '2026-03-14'", "ts >= '2026-03-13 18:30'"),
        // The clocks go forward on that day, so it has 23 hours.
        (
            "date(ts AT TIME ZONE 'America/New_York') = '2026-03-08'",
            "ts >= '2026-03-08 05:00' AND ts < '2026-03-09 04:00'",
        ),
        ("ts >= TIMESTAMP '2026-07-01' AT TIME ZONE 'europe/oslo'", "ts >= '2026-06-30 22:00'"),
        ("ts = TIMESTAMP '2024-03-31 02:30' AT TIME ZONE 'Europe/Oslo'", "ts = '2024-03-31 01:30'"),
        ("ts = TIMESTAMP '2024-10-27 02:30' AT TIME ZONE 'Europe/Oslo'", "ts = '2024-10-27 01:30'"),
        ("ts > now() - INTERVAL '1 day 30 minutes'", "ts > '2026-03-13 09:00'"),
        ("ts > current_timestamp + INTERVAL 2 HOURS", "ts > '2026-03-14 11:30'"),
        ("d >= current_date - 7", "d >= '2026-03-07'"),
        ("d = DATE '2024-03-31' - INTERVAL '1' MONTH", "d = '2024-02-29'"),
        ("ts >= date_trunc('month', now()) - INTERVAL '1 year'", "ts >= '2025-03-01'"),
        ("ts + INTERVAL '1 hour' < '2026-03-14'", "ts < '2026-03-13 23:00'"),
        ("now() - ts < INTERVAL '1 hour'", "ts >= '2026-03-14 08:30:00.000001'"),
        ("substr(s, 1, 2) = 'é_'", r"s LIKE 'é\_%'"),
        ("left(s, 3) IN ('ab', 'abc', 'abcd')", "s LIKE 'abc%' OR s = 'ab'"),
        ("substring(s FROM 1 FOR 2) > 'ab'", "s > 'ab' AND s NOT LIKE 'ab%'"),
        ("n + 1 > 2 * 3", "n >= 6"),
        ("price * 1.1 < 11", "price < 10.00"),
        ("1 = 1 AND 2 < 1 OR n = -(-5)", "n = 5"),
        ("n = 1 + NULL", "false"),
    ] {
        assert_eq!(bound(function), bound(plain), "{function}");
    }
}

#[test]
fn rows_pass_as_sql_says() {
    let types = ["timestamptz", "date", "string", "int", "long", "decimal(9,2)", "double"];
    let row = |cells: &str| -> Vec<Option<Value>> {
        types.iter().zip(cells.split(',')).map(|(ty, it)| value(&ty.parse().unwrap(), it)).collect()
    };
    let full = row("2026-03-14T09:30:00Z,2026-03-12,2025-12-31,7,9223372036854775807,0.10,NaN");
    let nulls = row("null,null,null,null,null,null,null");
    for (filter, passes) in [
        ("hour(ts) BETWEEN 9 AND 17 AND isodow(ts) = 6 AND dayofyear(ts) = 73", true),
        ("year(s) = 2025 AND s < DATE '2026-01-01' AND s < d", true),
        ("year(upper(s) ) = 2025 AND year(substr(s, 2)) IS NULL", true),
        ("m + n > 9223372036854775807 AND m * m > m", true),
        ("price * 3 = 0.3 AND n / 2 = 3.5 AND -n % 4 = -3 AND abs(0 - n) = 7", true),
        ("n / 0 IS NULL AND n % 0 IS NULL", true),
        ("ts > d AND date(ts) - d = 2 AND ts - d > INTERVAL '57 hours'", true),
        ("ts - d > INTERVAL '58 hours'", false),
        ("n != x AND isnan(x + 1)", true),
        ("n < x OR n >= x OR NOT n < x OR x = x", false),
        ("7 IN (m, n) AND n NOT IN (m, 3) AND n BETWEEN price AND m", true),
        ("CAST(left(s, 4) AS INT) = 2025 AND length(trim(s)) = 10", true),
    ] {
        assert_eq!(Row(&full).matches(&bound(filter)), passes, "{filter}");
        assert!(!Row(&nulls).matches(&bound(filter)) || filter.starts_with("n / 0"), "{filter}");
        assert_eq!(bound(&bound(filter).to_string()).evaluate(&Row(&full)) == Verdict::All, passes);
    }
    let same = bound("n IS NOT DISTINCT FROM m");
    assert_eq!([&full, &nulls].map(|row| Row(row).matches(&same)), [false, true]);
    let named = row("null,null,Åse,null,null,null,null");
    assert!(Row(&named).matches(&bound("lower(s) = 'åse' AND s ILIKE 'å_E'")));
    let text = row("null,null,a%ä,null,null,null,null");
    for (pattern, passes) in
        [("'aA%ä' ESCAPE 'A'", true), ("'AÄ%ä' ESCAPE 'Ä'", true), ("'Ä%' ESCAPE 'Ä'", false)]
    {
        assert_eq!(Row(&text).matches(&bound(&format!("s ILIKE {pattern}"))), passes, "{pattern}");
    }
}

#[test]
fn a_coalesce_of_too_many_values_is_refused_although_one_is_null() {
    let filter = format!("coalesce({}NULL) IS NULL", "n, ".repeat(40));
    assert!(bind("n int", &*filter).unwrap_err().to_string().contains("at most 32"));
}

/// St John's put its clocks back at 00:01, into the day before, and Apia left out 30 December.
#[test]
fn local_times_are_right_where_the_clocks_jump() {
    for (zone, jump) in [
        (Tz::America__St_Johns, "2010-11-07T02:31:00Z"),
        (Tz::Pacific__Apia, "2011-12-30T10:00:00Z"),
        (Tz::Europe__Oslo, "2026-03-29T01:00:00Z"),
        (Tz::Australia__Lord_Howe, "2026-04-04T15:00:00Z"),
    ] {
        let jump: DateTime<Utc> = jump.parse().unwrap();
        let steps = (-150..150).map(|step| jump + TimeDelta::minutes(10 * step));
        let times = Vec::from_iter(steps.flat_map(|it| [it, it - TimeDelta::microseconds(1)]));
        let local = |time: &DateTime<Utc>| time.with_timezone(&zone).naive_local();
        for sought in times.iter().step_by(13).map(local) {
            let [by_day, by_hour, by_time] = [
                format!("date(ts AT TIME ZONE '{zone}') = '{}'", sought.date()),
                format!("hour(ts AT TIME ZONE '{zone}') = {}", sought.hour()),
                format!("ts AT TIME ZONE '{zone}' < '{sought}'"),
            ]
            .map(|filter| bound(&filter));
            for time in &times {
                let (row, local) = (int(time.timestamp_micros()), local(time));
                let found = [&by_day, &by_hour, &by_time].map(|it| Row(&row).matches(it));
                let expected =
                    [local.day() == sought.day(), local.hour() == sought.hour(), local < sought];
                assert_eq!(found, expected, "{time} against {sought} in {zone}");
            }
        }
    }
}

/// Each line has a zone's offset in minutes, its first jump of a year in UTC, the new offset, and
/// the jump back. They are from Python's `zoneinfo`.
#[test]
fn daylight_saving_goes_on_after_2099() {
    for (zone, usual, there, other, back) in [
        ("Europe/Oslo", 60, "2100-03-28T01:00", 120, "2100-10-31T01:00"),
        ("Europe/Oslo", 60, "2104-03-30T01:00", 120, "2104-10-26T01:00"),
        ("Europe/Oslo", 60, "9999-03-28T01:00", 120, "9999-10-31T01:00"),
        ("America/New_York", -300, "2400-03-12T07:00", -240, "2400-11-05T06:00"),
        ("Australia/Sydney", 660, "2100-04-03T16:00", 600, "2100-10-02T16:00"),
        ("Australia/Lord_Howe", 660, "2501-04-02T15:00", 630, "2501-10-01T15:30"),
        ("America/Santiago", -180, "2222-04-07T03:00", -240, "2222-09-08T04:00"),
        ("Africa/Cairo", 120, "3000-04-24T22:00", 180, "3000-10-30T21:00"),
        ("Asia/Gaza", 120, "2150-03-28T00:00", 180, "2150-10-23T23:00"),
        ("America/Nuuk", -120, "5003-03-27T01:00", -60, "5003-10-30T01:00"),
    ] {
        for (jump, before, after) in [(there, usual, other), (back, other, usual)] {
            let jump: DateTime<Utc> = format!("{jump}:00Z").parse().unwrap();
            for (minutes, offset) in [(-40_000, before), (-1, before), (0, after), (40_000, after)]
            {
                let time = jump + TimeDelta::minutes(minutes);
                let local = (time + TimeDelta::minutes(offset)).naive_utc();
                let mut filter = format!(
                    "hour(ts AT TIME ZONE '{zone}') = {} AND ts AT TIME ZONE '{zone}' = '{local}'",
                    local.hour()
                );
                // Near a jump, the clocks may show a time twice.
                if minutes.abs() > 1 {
                    filter += &format!(" AND ts = TIMESTAMP '{local}' AT TIME ZONE '{zone}'");
                }
                assert!(Row(&int(time.timestamp_micros())).matches(&bound(&filter)), "{filter}");
            }
        }
    }
}

#[test]
fn pruning_follows_daylight_saving_after_2099() {
    let oslo_at_two = "hour(ts AT TIME ZONE 'Europe/Oslo') = 14";
    for noon in ["2100-07-01T12:00:00Z", "+200000-07-01T12:00:00Z"] {
        let hour = noon.parse::<DateTime<Utc>>().unwrap().timestamp() / 3600;
        let plan = partitioned("hour(ts)", hour - 5..hour + 5, 2).plan(oslo_at_two);
        assert_eq!(plan.paths(), [hour.to_string()]);
    }
}

/// A manifest for each `per_manifest` partitions, with one file each and no column bounds.
fn partitioned(spec: &str, values: std::ops::Range<i64>, per_manifest: usize) -> Table {
    let mut table = Table::new("ts timestamptz", spec);
    for chunk in Vec::from_iter(values).chunks(per_manifest) {
        table.add(1, chunk.iter().map(|value| file(&value.to_string(), &int(*value))));
    }
    table
}

#[test]
fn a_month_of_the_year_keeps_only_those_months() {
    // January 2024 is month 648, and each manifest has half a year.
    let plan = partitioned("month(ts)", 648..684, 6).plan("month(ts) = 3");
    assert_eq!(plan.paths(), ["650", "662", "674"]);
    assert_eq!(plan.metrics.skipped_data_manifests, 3);
    assert!(plan.tasks.iter().all(|task| *task.residual() == Predicate::True));
}

#[test]
fn hours_of_the_day_keep_only_those_hours() {
    // 2026-01-01 is day 20454.
    let table = partitioned("hour(ts)", 20_454 * 24..20_456 * 24, 24);
    let hours = |filter| -> Vec<i64> {
        table.plan(filter).paths().iter().map(|it| it.parse::<i64>().unwrap() % 24).collect()
    };
    assert_eq!(hours("hour(ts) BETWEEN 9 AND 17"), Vec::from_iter((9..=17).chain(9..=17)));
    assert_eq!(hours("hour(ts AT TIME ZONE 'Asia/Kolkata') = 9"), [3, 4, 3, 4]);
    assert_eq!(hours("minute(ts) = 5").len(), 48);
}

#[test]
fn a_cyclic_part_allows_for_how_java_filed_times_before_1970() {
    let table = partitioned("month(ts)", -12..3, 100);
    assert_eq!(table.plan("month(ts) = 6").paths(), ["-8", "-7", "-6"]);
}

#[test]
fn a_function_of_an_identity_partition_is_worked_out_on_its_value() {
    let mut table = Table::new("dt string, country string", "dt, country");
    let files = [("2025-12-31", "NO"), ("2026-01-01", "no"), ("junk", "No"), ("2026-06-01", "SE")];
    table.add(
        1,
        files.map(|(dt, country)| {
            file(dt, &[dt, country].map(|it| value(&PrimitiveType::String, it)))
        }),
    );
    assert_eq!(table.plan("year(dt) = 2026").paths(), ["2026-01-01", "2026-06-01"]);
    assert_eq!(table.plan("year(dt) IS NULL").paths(), ["junk"]);
    assert_eq!(table.plan("lower(country) = 'no' AND month(dt) < 12").paths(), ["2026-01-01"]);
}

#[test]
fn a_mistake_in_a_function_is_named() {
    for (filter, cause) in [
        ("yaer(ts) = 2026", "there is no function `yaer` with 1 argument"),
        ("year(n) = 2026", "`year` needs a date or timestamp, but has `n`, a number"),
        ("dayofweek(ts) = 1", "isodow"),
        ("date_part('dow', ts) = 1", "isodow"),
        ("EXTRACT(abs FROM n) = 1", "expected date/time field"),
        ("date_part('abs', n) = 1", "`abs` is not a part of a time"),
        ("EXTRACT(century FROM ts) = 1", "`century` is not a part of a time"),
        ("date(ts) = date('soon')", "'soon' is not a valid time"),
        (
            "date(ts AT TIME ZONE 'Mars/Olympus') = '2026-03-14'",
            "`Mars/Olympus` is not a time zone",
        ),
        ("date_trunc('fortnight', ts) = '2026-03-14'", "not a unit of time"),
        ("ts > now() - 7", "INTERVAL '7 days'"),
        ("ts > now() - INTERVAL '1.5 days'", "write whole numbers"),
        ("ts > now() - INTERVAL '9000000000000000000 years'", "too long"),
        ("s = n", "`s`, a string, cannot be compared with `n`, a number"),
        ("substr(s, 0, 2) = 'a'", "from 1 up"),
        ("CAST(x AS INT) = 1", "needs a string or a whole number"),
        ("n > 1e37 * 100", "over 38 digits"),
    ] {
        let error = bind(SCHEMA, Filter::from(filter).at(NOW_MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{filter}");
        assert!(error.message().contains(cause), "{filter}: {error}");
    }
    assert!(bind(SCHEMA, "ts > now()").unwrap_err().message().contains("Filter::at"));
    let long_sum = format!("n{} > 0", " + 1".repeat(20_000));
    assert_eq!(bind(SCHEMA, long_sum).unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn a_predicate_with_functions_survives_json() {
    let predicate = bound("hour(ts AT TIME ZONE 'Europe/Oslo') = 9 OR ts + INTERVAL '1 month' > d");
    let json = serde_json::to_string(&predicate).unwrap();
    assert_eq!(serde_json::from_str::<Predicate>(&json).unwrap(), predicate);
}

#[test]
fn a_float_that_is_cast_to_double_keeps_its_own_value() {
    let tenth = [Some(Value::Float(0.1_f32.into()))];
    let matches = |filter| Row(&tenth).matches(&bind("f float", filter).unwrap());
    assert_eq!(
        ["f = 0.1", "CAST(f AS DOUBLE) = 0.1", "f::double > 0.1"].map(matches),
        [true, false, true]
    );
}

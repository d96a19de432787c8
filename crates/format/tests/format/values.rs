//! Single values, the calendar, and which transforms fit which types.

use std::collections::HashSet;

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate};
use growler_format::calendar::{date_of, day_of};
use growler_format::{Transform, Value, ValueRef};

use crate::support::{ty, value};

#[test]
fn the_calendar_agrees_with_chrono() {
    let mut random = fastrand::Rng::with_seed(1);
    let far = std::iter::repeat_with(|| random.i32(-95_000_000..95_000_000)).take(20_000);
    for day in (-75_000..75_000).chain(far) {
        let date = NaiveDate::from_num_days_from_ce_opt(day + 719_163).unwrap();
        let year = date.year().into();
        let month = date.month().into();
        let day_of_month = date.day().into();
        assert_eq!(date_of(day.into()), (year, month, day_of_month));
        assert_eq!(day_of(year, month, day_of_month), Some(day.into()));
    }
}

#[test]
fn timestamps_and_their_transforms_agree_with_chrono() {
    let mut random = fastrand::Rng::with_seed(2);
    let ty = ty("timestamptz");
    for _ in 0..5000 {
        let micros = random.i64(..) >> random.u32(2..30);
        let utc = DateTime::from_timestamp_micros(micros).unwrap();
        let zone = FixedOffset::east_opt(random.i32(-48..48) * 900).unwrap();
        let text = utc.with_timezone(&zone).format("%Y-%m-%dT%H:%M:%S%.6f%:z").to_string();
        assert_eq!(Value::parse(&ty, &text).unwrap(), Value::Integer(micros), "{text}");

        let year = utc.year() - 1970;
        let day = utc.num_days_from_ce() - 719_163;
        let expected = [
            year,
            year * 12 + utc.month0() as i32,
            day,
            day * 24 + chrono::Timelike::hour(&utc) as i32,
        ];
        for (transform, expected) in
            [Transform::Year, Transform::Month, Transform::Day, Transform::Hour]
                .iter()
                .zip(expected)
        {
            let result = transform.apply(&ty, ValueRef::Integer(micros)).unwrap();
            assert_eq!(result, Some(Value::Integer(expected.into())), "{transform} of {text}");
        }
    }
}

#[test]
fn the_extreme_dates_are_those_of_java() {
    for (text, day) in [("+5881580-07-11", i32::MAX), ("-5877641-06-23", i32::MIN)] {
        assert_eq!(value("date", text), Value::Integer(day.into()));
        assert_eq!(ValueRef::Integer(day.into()).to_text(&ty("date")), text);
    }
}

#[test]
fn text_that_would_lose_something_is_refused() {
    for (name, text, why) in [
        ("int", "2147483648", "outside the range"),
        ("int", "1.5", "more digits"),
        ("long", "1e400", "outside the range"),
        ("decimal(3,2)", "10.00", "outside the range"),
        ("decimal(9,2)", "1.225", "more digits"),
        ("float", "1e39", "not a valid float"),
        ("date", "2023-02-29", "such as 2026-03-14"),
        ("date", "1900-02-29", "not a valid date"),
        ("date", "2026-03-14T00:00:01", "more digits"),
        ("time", "24:00:00", "not a valid time"),
        ("time", "09:30.5", "not a valid time"),
        ("timestamp", "2026-03-14 09:30.5", "not a valid timestamp"),
        ("timestamp", "2026-03-14T09:30:00.0000001", "more digits"),
        ("timestamp_ns", "2263-01-01", "outside the range"),
        ("fixed[2]", "000102", "not a valid fixed[2]"),
        ("binary", "abc", "not a valid binary"),
        ("uuid", "1234", "not a valid uuid"),
    ] {
        let error = Value::parse(&ty(name), text).unwrap_err();
        assert!(error.message().contains(why), "{error}");
        assert_eq!(error.value(), Some(text));
    }
}

#[test]
fn decimal_text_floors_like_integer_division() {
    let mut random = fastrand::Rng::with_seed(3);
    let ty = ty("decimal(38,2)");
    for _ in 0..5000 {
        let digits = random.i128(-3000..3000);
        let exponent = random.i32(-8..8);
        let scaled = digits * 10_i128.pow((exponent + 10) as u32);
        let expected = (scaled.div_euclid(100_000_000), scaled % 100_000_000 == 0);
        assert_eq!(Value::parse_floor(&ty, &format!("{digits}e{exponent}")).unwrap(), expected);
    }
}

#[test]
fn the_zeros_are_two_partitions_and_all_nans_are_one() {
    let floats =
        [0.0, -0.0, f64::NAN, -f64::NAN, f64::from_bits(0x7ff8_0000_0000_0001)].map(Value::Float);
    assert_eq!(HashSet::from(floats).len(), 3);
    assert!(Value::Float(-0.0) < Value::Float(0.0));
}

#[test]
fn bytes_order_unsigned() {
    assert!(value("binary", "7f") < value("binary", "80"));
}

#[test]
fn transforms_fit_the_types_that_the_spec_lists() {
    let times = "timestamp timestamptz timestamp_ns timestamptz_ns";
    let hashed = format!("int long decimal(9,2) date time {times} string uuid fixed[3] binary");
    let dated = format!("date {times}");
    let all = format!("boolean float double {hashed}");
    for (name, allowed) in [
        ("identity", all.as_str()),
        ("void", &all),
        ("bucket[4]", &hashed),
        ("truncate[4]", "int long decimal(9,2) string binary"),
        ("year", &dated),
        ("month", &dated),
        ("day", &dated),
        ("hour", times),
        ("zorder", ""),
    ] {
        let fitting: Vec<_> = all
            .split(' ')
            .filter(|it| Transform::named(name).result_type(&ty(it)).is_ok())
            .collect();
        assert_eq!(fitting.join(" "), allowed, "{name}");
    }
}

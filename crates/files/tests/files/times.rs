//! Times as numbers since 1970, and times without a zone. Expected instants are those of the tz database.

use growler::arrow::array::RecordBatch;
use growler_files::{Epoch, ReadOptions};

use crate::support::{Place, assert_fails, batches, parquet, rows};

const COLUMNS: &str =
    "at timestamptz, deep struct<all list<timestamptz>, by map<string, timestamptz>>";

/// Writes a time at each depth as CSV, as JSON, and as Parquet whose columns have the type `stored`.
async fn write_all_formats(place: &Place, time: &str, stored: &str) -> [&'static str; 3] {
    let deep = format!(r#"{{"all": [{time}, null], "by": {{"k": {time}}}}}"#);
    place.write("a.jsonl", format!(r#"{{"at": {time}, "deep": {deep}}}"#)).await;
    place.write("a.csv", format!("at,deep\n{time},\"{}\"\n", deep.replace('"', "\"\""))).await;
    let table = place.table(&COLUMNS.replace("timestamptz", stored)).await;
    place.append(&table, "a.jsonl", place.options()).await.unwrap();
    let batch: RecordBatch = batches(&table).await.remove(0);
    place.write("a.parquet", parquet(&batch, 10)).await;
    ["a.jsonl", "a.csv", "a.parquet"]
}

fn everywhere(time: &str) -> [String; 1] {
    [format!(r#"{time},"{{""all"":[""{time}"",null],""by"":{{""k"":""{time}""}}}}""#)]
}

fn in_oslo(place: &Place) -> ReadOptions {
    ReadOptions { timezone: Some("Europe/Oslo".parse().unwrap()), ..place.options() }
}

#[tokio::test]
async fn numbers_are_times_only_in_the_unit_that_is_given() {
    let place = Place::new();
    let cases = [
        ("1773480600", Epoch::S, "long", "2026-03-14T09:30:00+00:00"),
        ("1773480600.25", Epoch::S, "double", "2026-03-14T09:30:00.250000+00:00"),
        ("1773480600123", Epoch::Ms, "long", "2026-03-14T09:30:00.123000+00:00"),
        ("-1", Epoch::Us, "int", "1969-12-31T23:59:59.999999+00:00"),
        ("\"1773480600000001000\"", Epoch::Ns, "string", "2026-03-14T09:30:00.000001+00:00"),
    ];
    for (number, epoch, stored, expected) in cases {
        for name in write_all_formats(&place, number, stored).await {
            let table = place.table(COLUMNS).await;
            let advice = if (name, stored) == ("a.parquet", "string") {
                "not a valid"
            } else {
                "`epoch = ms`"
            };
            assert_fails(
                place.append(&table, name, place.options()).await,
                &[name, "`at`", advice],
            );
            place
                .append(&table, name, ReadOptions { epoch: Some(epoch), ..place.options() })
                .await
                .unwrap();
            assert_eq!(rows(&table).await, everywhere(expected), "{name}");
        }
    }
}

#[tokio::test]
async fn a_number_in_a_finer_unit_than_given_is_refused() {
    let place = Place::new();
    let table = place.table(COLUMNS).await;
    for name in write_all_formats(&place, "1773480600123", "long").await {
        let in_unit = |epoch| ReadOptions { epoch: Some(epoch), ..place.options() };
        assert_fails(place.append(&table, name, in_unit(Epoch::S)).await, &["years 0 to 9999"]);
        assert_fails(place.append(&table, name, in_unit(Epoch::Ns)).await, &["more digits"]);
    }
}

#[tokio::test]
async fn a_time_without_a_zone_is_in_the_zone_that_is_given() {
    let place = Place::new();
    let cases = [
        ("2026-01-15 09:30", "timestamp", "2026-01-15T08:30:00+00:00"),
        ("2026-07-15 09:30", "string", "2026-07-15T07:30:00+00:00"),
        ("2150-07-15 09:30", "timestamp", "2150-07-15T07:30:00+00:00"),
        ("2026-07-15", "date", "2026-07-14T22:00:00+00:00"),
        ("2026-07-15 09:30Z", "timestamptz", "2026-07-15T09:30:00+00:00"),
    ];
    for (time, stored, expected) in cases {
        for name in write_all_formats(&place, &format!("\"{time}\""), stored).await {
            let table = place.table(COLUMNS).await;
            place.append(&table, name, in_oslo(&place)).await.unwrap();
            assert_eq!(rows(&table).await, everywhere(expected), "{name}");
        }
    }
}

#[tokio::test]
async fn a_time_that_the_clocks_skip_or_repeat_is_refused() {
    let place = Place::new();
    let table = place.table(COLUMNS).await;
    for (time, cause) in
        [("\"2026-03-29 02:30\"", "does not occur"), ("\"2026-10-25 02:30\"", "occurs twice")]
    {
        for name in write_all_formats(&place, time, "timestamp").await {
            assert_fails(place.append(&table, name, in_oslo(&place)).await, &[name, "`at`", cause]);
        }
    }
}

#[tokio::test]
async fn a_new_column_gets_a_zone_and_one_without_holds_local_times() {
    let place = Place::new();
    place
        .write("in/hour=2026-07-15 09%3A00%3A00/a.csv", "at\n15.07.2026 09:30\n2026-07-15T07:45Z\n")
        .await;
    let table = place.create("in", in_oslo(&place)).await.unwrap();
    let expected = [
        "2026-07-15T07:30:00+00:00,2026-07-15T07:00:00+00:00",
        "2026-07-15T07:45:00+00:00,2026-07-15T07:00:00+00:00",
    ];
    assert_eq!(rows(&table).await, expected);

    let table = place.table("at timestamp, hour timestamp").await;
    place.append(&table, "in", in_oslo(&place)).await.unwrap();
    assert_eq!(
        rows(&table).await,
        ["2026-07-15T09:30:00,2026-07-15T09:00:00", "2026-07-15T09:45:00,2026-07-15T09:00:00"]
    );
}

#[tokio::test]
async fn a_date_may_lack_its_dashes_and_a_file_may_end_in_ctrl_z() {
    let place = Place::new();
    let table = place.table("day date").await;
    place.write("a.csv", "day\r\n20260314\r\n\x1a").await;
    place.append(&table, "a.csv", place.options()).await.unwrap();
    assert_eq!(rows(&table).await, ["2026-03-14"]);
    place.write("a.csv", "day\n20261403\n").await;
    assert_fails(place.append(&table, "a.csv", place.options()).await, &["not a valid date"]);
}

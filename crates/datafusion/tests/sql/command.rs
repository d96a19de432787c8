//! The `growler-sql` command.

use std::fs;
use std::io::Write;
use std::process::{Output, Stdio};

use growler::Alter;

use crate::support::{Warehouse, growler_sql, stdout_of};

fn run(warehouse: &Warehouse, arguments: &[&str], stdin: &str) -> Output {
    let mut command = growler_sql();
    command.args(arguments).current_dir(warehouse.path(""));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[tokio::test]
async fn statements_come_from_an_argument_a_file_or_stdin() {
    let warehouse = Warehouse::new().with_events().await;
    let script = "-- one; two\r\nSELECT id, 'a;''b' AS text\r\nFROM events WHERE id = 7;\r\n";
    fs::write(warehouse.path("query.sql"), format!("\u{feff}{script}")).unwrap();
    let ask = |arguments: &[&str], stdin| stdout_of(run(&warehouse, arguments, stdin));

    assert_eq!(ask(&["--csv", "--", script], ""), "id,text\n7,a;'b\n");
    assert_eq!(ask(&["--json", "--file", "query.sql"], ""), "{\"id\":7,\"text\":\"a;'b\"}\n");
    assert!(ask(&[], script).contains("| 7  | a;'b |"));
    assert_eq!(ask(&["--csv"], &script.replace('\n', "")), "id,text\n7,a;'b\n");
}

#[test]
fn csv_tells_null_from_empty_text() {
    let csv = |query: &str| stdout_of(run(&Warehouse::new(), &["--csv", query], ""));
    let texts = "SELECT * FROM (VALUES (1, ''), (2, NULL), (3, 'NA'), (NULL, NULL)) AS t(id, a)";
    assert_eq!(csv(texts), "id,a\n1,\"\"\n2,\n3,\"NA\"\n\"\",\n");
    assert_eq!(csv("SELECT 1 AS id WHERE false"), "id\n");

    let beyond_iceberg = "SELECT 7::smallint AS a, '2026-07-01T12:00:00Z'::timestamptz AT TIME ZONE \
        'Europe/Oslo' AS b, arrow_cast(NULL, 'Dictionary(Int32, Utf8)') AS c, [1, 2] AS d";
    assert_eq!(csv(beyond_iceberg), "a,b,c,d\n7,2026-07-01T14:00:00+02:00,,\"[1,2]\"\n");
}

#[test]
fn json_spells_out_nan_and_the_infinities() {
    let query = "SELECT ['NaN'::double, '-inf'::double, NULL] AS x, 0.1::float AS y";
    let json = stdout_of(run(&Warehouse::new(), &["--json", query], ""));
    assert_eq!(json, "{\"x\":[\"NaN\",\"-Infinity\",null],\"y\":0.1}\n");
}

#[tokio::test]
async fn a_script_stops_at_its_first_failure() {
    let warehouse = Warehouse::new().with_events().await;
    let script = "DELETE FROM events WHERE id = 1; SELECT nothing FROM events; DELETE FROM events";
    let output = run(&warehouse, &[script], "");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("nothing"));
    assert_eq!(warehouse.text("SELECT count(*) FROM events").await, "99");
}

#[test]
fn control_characters_stay_out_of_a_grid() {
    let grid = stdout_of(run(&Warehouse::new(), &["SELECT chr(27) || '[2J' AS text"], ""));
    assert!(grid.contains("[2J") && !grid.contains('\x1b'), "{grid:?}");
}

#[test]
fn a_size_limit_can_be_changed() {
    let script = "CREATE TABLE t PARTITIONED BY (value) AS SELECT * FROM range(3)";
    let output = run(&Warehouse::new(), &["--max", "partitions=2", script], "");
    assert!(String::from_utf8_lossy(&output.stderr).contains("--max partitions"), "{output:?}");
    stdout_of(run(&Warehouse::new(), &["--max", "metadata-bytes=2GiB", script], ""));
}

#[tokio::test]
async fn a_remedy_is_worded_for_sql() {
    let warehouse = Warehouse::new().with_events().await;
    warehouse.table("events").await.alter(Alter::new().partition_by("month(ts)")).await.unwrap();
    let script = "SET growler.overwrite_partitions = true; \
        INSERT OVERWRITE events SELECT * FROM events WHERE id = 3";
    let message = String::from_utf8(run(&warehouse, &[script], "").stderr).unwrap();
    assert!(message.contains("`SET growler.overwrite_by = 'day(ts)'` keeps"), "{message}");
}

#[test]
fn an_unknown_option_is_refused_before_any_statement_runs() {
    let output = run(&Warehouse::new(), &["--option", "s3.endpont=x", "SELECT 1"], "");
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("did you mean `s3.endpoint`"));
}

/// The local times are from Python's `zoneinfo`.
#[tokio::test]
async fn a_local_time_after_2099_is_right_or_refused() {
    let warehouse = Warehouse::new();
    warehouse.rows("CREATE TABLE t (id int, ts timestamptz)").await;
    let rows =
        "(1, '2099-07-01T12:00:00Z'), (2, '2100-01-05T12:00:00Z'), (3, '2100-07-01T12:00:00Z')";
    warehouse.rows(&format!("INSERT INTO t VALUES {rows}")).await;
    let oslo = "(ts AT TIME ZONE 'Europe/Oslo')";
    for (local, expected) in [
        (format!("date_part('hour', {oslo})"), ["14", "13"]),
        (format!("to_char({oslo}, '%H')"), ["14", "13"]),
        (format!("{oslo}::time"), ["14:00:00", "13:00:00"]),
        (format!("to_unixtime(date_trunc('day', {oslo})) % 86400"), ["79200", "82800"]),
    ] {
        let query =
            |last| format!("SELECT {local} FROM t WHERE id <= {last} GROUP BY id, 1 ORDER BY id");
        assert_eq!(warehouse.rows(&query(2)).await, expected);
        warehouse.fails(&query(3), "after 2099").await;
    }
    warehouse.fails(&format!("DELETE FROM t WHERE date_part('hour', {oslo}) = 13"), "2099").await;
    let tokyo = "SELECT date_part('hour', ts AT TIME ZONE 'Asia/Tokyo') FROM t";
    assert_eq!(warehouse.rows(tokyo).await, ["21"; 3]);

    for parse in [
        "'YEAR-07-01 14:00:00 Europe/Oslo'::timestamptz",
        "concat(min('YEAR'), '-07-01T14:00:00.2100Europe/Oslo')::timestamp",
        "to_timestamp('01.07.YEAR 14:00 Europe/Oslo', '%d.%m.%Y %H:%M %Z')",
    ] {
        let query = |year| format!("SELECT date_part('hour', {})", parse.replace("YEAR", year));
        assert_eq!(warehouse.rows(&query("2099")).await, ["12"]);
        warehouse.fails(&query("2100"), "after 2099").await;
    }
    let late = "'2100-07-01 14:00:00 Europe/Oslo'";
    warehouse.fails(&format!("INSERT INTO t VALUES (4, {late})"), "after 2099").await;
    warehouse.fails(&format!("DELETE FROM t WHERE ts = {late}"), "after 2099").await;

    warehouse.rows("SET datafusion.execution.time_zone = 'Europe/Oslo'").await;
    warehouse.fails("SELECT TIMESTAMPTZ '2100-07-01 14:00:00'", "after 2099").await;
    let before = "SELECT id FROM t WHERE ts < TIMESTAMPTZ '2100-01-05 13:00:00'";
    assert_eq!(warehouse.rows(before).await, ["1"]);
}

#[tokio::test]
async fn a_late_time_in_a_list_or_as_seconds_is_refused_too() {
    let warehouse = Warehouse::new();
    warehouse.rows("SET datafusion.execution.time_zone = 'America/New_York'").await;
    for value in [
        "to_unixtime('YEAR-07-01 12:00:00')",
        "to_unixtime((['YEAR-07-01 12:00:00']::timestamptz[])[1])",
        "to_unixtime((['YEAR-07-01 18:00:00 Europe/Oslo']::timestamptz[])[1])",
    ] {
        let query = |year| format!("SELECT {} % 86400 / 3600", value.replace("YEAR", year));
        assert_eq!(warehouse.rows(&query("2099")).await, ["16"], "{value}");
        warehouse.fails(&query("2100"), "after 2099").await;
    }
}

#[tokio::test]
async fn a_csv_file_that_datafusion_would_misread_is_refused() {
    let warehouse = Warehouse::new();
    let folder = tempfile::tempdir().unwrap();
    let query = |name: &str, csv: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, csv).unwrap();
        format!("SELECT sum(b) FROM '{}'", path.display())
    };
    let clean = query("clean.csv", ",b,day\n1,2,03/04/2025\n3,4,04/05/2025\n");
    assert_eq!(warehouse.rows(&clean).await, ["6"]);
    warehouse.fails(&query("total.csv", "a,b\n1,2\n3,4\nTotal,6\n"), "looks like a total").await;
    warehouse.fails(&query("semicolons.csv", "a;b\n1;2\n"), "another separator").await;
    warehouse.fails(&query("title.csv", "Report,\na,b\n1,2\n3,4\n"), "has a title").await;

    let path = folder.path().join("semicolons.csv").display().to_string();
    let options = "OPTIONS ('format.delimiter' ';')";
    warehouse
        .rows(&format!("CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{path}' {options}"))
        .await;
    assert_eq!(warehouse.rows("SELECT b FROM e").await, ["2"]);
}

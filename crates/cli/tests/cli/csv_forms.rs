//! A file as people save it gives the same table as a clean one, and what was detected is said.

use crate::support::Sandbox;

const CLEAN: &str = "id,name,day,price
1,Zoë €,2025-03-04,1234.5
2,Ann,2025-11-23,
3,Bo,2024-01-15,-0.25
";

/// With `notes` empty, nothing may be said.
#[track_caller]
fn reads_as_clean(file: impl AsRef<[u8]>, options: &str, notes: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", file);
    let outcome =
        sandbox.run(&format!("append t in.csv --create {options}")).succeeds().says(notes);
    assert_eq!(outcome.stderr.is_empty(), notes.is_empty(), "{}", outcome.stderr);
    assert_eq!(sandbox.columns("t"), "id long, name string, day date, price double");
    assert_eq!(sandbox.csv("t"), CLEAN);
}

fn with_dates([first, second, third]: [&str; 3]) -> String {
    CLEAN.replace("2025-03-04", first).replace("2025-11-23", second).replace("2024-01-15", third)
}

#[test]
fn line_ends() {
    reads_as_clean(CLEAN, "", &[]);
    reads_as_clean(CLEAN.replace('\n', "\r\n"), "", &[]);
    reads_as_clean(CLEAN.replace('\n', "\r"), "", &[]);
    reads_as_clean(CLEAN.trim_end(), "", &[]);
}

#[test]
fn encodings() {
    let marked = format!("\u{feff}{CLEAN}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    };
    reads_as_clean(&marked, "", &[]);
    reads_as_clean(&marked, "--encoding windows-1252", &[]);
    reads_as_clean(utf16(&marked, u16::to_le_bytes), "", &[]);
    reads_as_clean(utf16(&marked, u16::to_be_bytes), "", &[]);
    reads_as_clean(utf16(CLEAN, u16::to_le_bytes), "--encoding utf-16le", &[]);

    let with_euro_as = |euro: u8| -> Vec<u8> {
        CLEAN.chars().map(|c| if c == '€' { euro } else { c as u8 }).collect()
    };
    reads_as_clean(with_euro_as(0x80), "--encoding windows-1252", &[]);
    reads_as_clean(with_euro_as(0xa4), "--encoding iso-8859-15", &[]);
}

#[test]
fn a_character_or_line_end_may_straddle_the_read_buffer() {
    let sandbox = Sandbox::new();
    for padding in 65_529..=65_533 {
        let text = format!("{}€", "x".repeat(padding));
        sandbox.write("in.csv", format!("a\r\n{text}\r\nend\r\n"));
        sandbox.run(&format!("append t{padding} in.csv --create")).succeeds_quietly();
        assert!(sandbox.csv(&format!("t{padding}")) == format!("a\n{text}\nend\n"), "{padding}");
    }
}

#[test]
fn separators() {
    reads_as_clean(CLEAN.replace(',', "\t"), "", &["tabs", "--separator"]);
    reads_as_clean(CLEAN.replace(',', "|"), "", &["`|`"]);
    reads_as_clean(CLEAN.replace(',', "~"), "--separator ~", &[]);
    reads_as_clean(format!("sep=;\n{}", CLEAN.replace(',', ";")), "", &["`;`"]);
    reads_as_clean(CLEAN.replace('\n', ",\n"), "", &[]);
    reads_as_clean(CLEAN.replace(',', ", "), "", &["--trim"]);
    reads_as_clean(
        format!("\"{}\"", CLEAN.trim_end().replace(',', "\",\"").replace('\n', "\"\n\"")),
        "",
        &[],
    );
}

#[test]
fn numbers() {
    let european = CLEAN.replace(',', ";").replace('.', ",");
    reads_as_clean(&european, "", &["`;`", "decimal comma", "--decimal"]);
    reads_as_clean(european.replace("1234", "1.234"), "", &["decimal comma"]);
    reads_as_clean(european.replace("1234", "1\u{a0}234"), "--decimal comma --separator ;", &[]);
    reads_as_clean(CLEAN.replace("1234.5", "\"1,234.5\""), "", &["decimal point"]);
    reads_as_clean(CLEAN.replace("1234.5", "1.2345E+3"), "", &[]);
    for word in ["NA", "NULL", "n/a", "#N/A"] {
        reads_as_clean(CLEAN.replace(",\n", &format!(",{word}\n")), "", &[word, "--null"]);
    }
    reads_as_clean(CLEAN.replace(",\n", ",-999\n"), "--null -999", &[]);
}

#[test]
fn lines_that_are_not_rows() {
    reads_as_clean(format!("Sales, 2025\n\n{CLEAN}"), "", &["skipped 2 lines", "--skip-lines"]);
    reads_as_clean(format!("Sales,,,\nExported,2025-12-01,,\n{CLEAN}"), "", &["skipped 2 lines"]);
    reads_as_clean(format!("a,b,c,d\n{CLEAN}"), "--skip-lines 1", &[]);
    reads_as_clean(CLEAN.replace("\n2", "\n\n  \n2") + "\n\n", "", &[]);
    reads_as_clean(format!("{CLEAN},,,\n,,,\n"), "", &["skipped 2 empty rows"]);
    reads_as_clean(format!("{CLEAN}Total,,,1234.25\n\n"), "--skip-footer 1", &[]);
}

#[test]
fn dates() {
    let day_first = with_dates(["04/03/2025", "23/11/2025", "15/01/2024"]);
    reads_as_clean(&day_first, "", &["day first", "--date-order"]);
    reads_as_clean(&day_first, "--date-order dmy", &[]);
    reads_as_clean(with_dates(["3/4/2025", "11/23/2025", "1/15/2024"]), "", &["month first"]);
    reads_as_clean(with_dates(["04.03.2025", "2025/11/23", "15-Jan-2024"]), "", &["day first"]);
    reads_as_clean(with_dates(["4 March 2025", "\"Nov 23, 2025\"", "2024.01.15"]), "", &[]);

    let sandbox = Sandbox::with_table("at\n1/15/2024 12:05 AM\n1/2/2024 3:04:05 PM\n", "");
    assert_eq!(sandbox.csv("t"), "at\n2024-01-15T00:05:00\n2024-01-02T15:04:05\n");
}

#[test]
fn headers_match_in_any_case_and_order_and_with_stray_spaces() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "PRICE , Name,id\n1.5,007,9\n");
    sandbox.run(r#"create t --schema "id int, name string, price decimal(5,2)""#).succeeds();
    sandbox.run("append t in.csv").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), "id,name,price\n9,007,1.50\n");
    reads_as_clean(CLEAN.replacen(',', " ,", 3), "", &[]);
}

#[test]
fn na_is_null_in_text_where_it_comes_with_missing_numbers() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in.csv", "id,delay,plane,region\n1,2,N14228,EMEA\n2,NA,NA,APAC\n3,4,N619AA,NA\n");
    sandbox.run("append t in.csv --create").succeeds().says(&["is null in column `plane`"]);
    assert_eq!(
        sandbox.csv("t"),
        "id,delay,plane,region\n1,2,N14228,EMEA\n2,,,APAC\n3,4,N619AA,\"NA\"\n"
    );
    sandbox.run("append u in.csv --create --keep-null-words").succeeds();
    sandbox.run("scan u").prints(&["2,,\"NA\",APAC"]);
}

#[test]
fn na_among_codes_like_it_is_null_only_on_request() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "country,n\nNO,1\nNA,NA\n\"NA\",2\n");
    sandbox.run("append t in.csv --create").succeeds().says(&["`country`", "--null 'NA'"]);
    assert_eq!(sandbox.csv("t"), "country,n\nNO,1\n\"NA\",\n\"NA\",2\n");
    sandbox.run("append u in.csv --create --null NA").succeeds_quietly();
    assert_eq!(sandbox.csv("u"), "country,n\nNO,1\n,\"\"\n\"NA\",2\n");
}

//! Text is cut into blocks that threads parse apart. Where the cuts fall must change nothing.

use fastrand::Rng;
use growler::arrow::array::{AsArray, RecordBatch};
use growler::arrow::datatypes::{Float64Type, Int64Type};
use growler::{Result, Table, TryStreamExt};
use growler_files::{Input, ReadOptions};

use crate::support::{Place, assert_fails, batches, rows};

/// Budgets that give blocks of one row, of a few rows, and of the whole file.
const BUDGETS: [usize; 3] = [1, 40_000, 1 << 30];

fn with_budget(place: &Place, memory: usize) -> ReadOptions {
    ReadOptions { memory: Some(memory), ..place.options() }
}

async fn read_all(input: &Input, table: &Table) -> Result<Vec<RecordBatch>> {
    input.batches(table).await?.try_collect().await
}

fn random_text(random: &mut Rng) -> String {
    let parts =
        ["a", "é", "😀", " ", ",", ";", "\"", "\"\"", "\n", "\r\n", "\r", "\u{feff}", "\\", "5\" "];
    (0..random.usize(0..5)).map(|_| *random.choice(&parts).unwrap()).collect()
}

#[tokio::test]
async fn random_text_reads_back_wherever_the_blocks_end() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let place = Place::new();
        let texts: Vec<Option<String>> =
            (0..300).map(|_| (random.u8(..8) > 0).then(|| random_text(&mut random))).collect();
        let ending = ["\n", "\r\n", "\r"][seed as usize % 3];
        let (mut csv, mut json) = (format!("text,id{ending}"), String::new());
        for (id, text) in texts.iter().enumerate() {
            // A quote inside an unquoted field is an ordinary character.
            let is_safe = |text: &str| text.starts_with('a') && !text.contains([',', '\n', '\r']);
            let field = match text.as_deref() {
                None => String::new(),
                Some(text) if is_safe(text) && random.bool() => text.to_owned(),
                Some(text) => format!("\"{}\"", text.replace('"', "\"\"")),
            };
            let blank = if random.u8(..10) == 0 { ending } else { "" };
            csv += &format!("{field},{id}{ending}{blank}");
            json += &format!("{}{ending}{blank}", serde_json::json!({"text": text, "id": id}));
        }
        place.write("a.csv", &csv).await;
        place.write("a.jsonl", &json).await;
        let utf16 =
            format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        place.write("wide.csv", utf16).await;

        for (name, memory) in ["a.csv", "a.jsonl", "wide.csv"]
            .into_iter()
            .flat_map(|it| BUDGETS.map(|memory| (it, memory)))
        {
            let table = place.table("text string, id long").await;
            let input = place.input(name, with_budget(&place, memory)).await.unwrap();
            let read = read_all(&input, &table).await.unwrap();
            let column = |name| read.iter().map(move |batch: &RecordBatch| batch[name].clone());
            let found: Vec<Option<String>> = column("text")
                .flat_map(|it| {
                    Vec::from_iter(it.as_string::<i32>().iter().map(|it| it.map(Into::into)))
                })
                .collect();
            let ids: Vec<i64> = column("id")
                .flat_map(|it| it.as_primitive::<Int64Type>().values().to_vec())
                .collect();
            assert_eq!(
                (found, ids),
                (texts.clone(), Vec::from_iter(0..300)),
                "{name}, seed {seed}, {memory}"
            );
            assert_eq!(read.len() > 1, memory < 1 << 30);
        }
    }
}

#[tokio::test]
async fn numbers_get_the_value_that_the_standard_library_gives_them() {
    let mut random = Rng::with_seed(7);
    let mut digits =
        |most: usize| -> String { (0..random.usize(1..=most)).map(|_| random.digit(10)).collect() };
    let numbers: Vec<String> = (0..20_000)
        .map(|row| format!("{}{}.{}", ["", "-"][row % 2], digits(11), digits(10)))
        .collect();
    let place = Place::new();
    place
        .write(
            "a.csv",
            numbers.iter().fold("id,n\n".to_owned(), |text, it| text + "1," + it + "\n"),
        )
        .await;
    let table = place.table("id int, n double").await;
    place.append(&table, "a.csv", place.options()).await.unwrap();
    let found = batches(&table)
        .await
        .into_iter()
        .flat_map(|it| it["n"].as_primitive::<Float64Type>().values().to_vec());
    let expected = numbers.iter().map(|it| it.parse::<f64>().unwrap().to_bits());
    assert!(found.map(f64::to_bits).eq(expected));
}

fn many(header: &str, row: &str, last: &str) -> String {
    format!("{header}{}{last}", format!("{row}\n").repeat(2000))
}

#[tokio::test]
async fn a_late_value_settles_the_type_and_the_meaning_of_early_ones() {
    let place = Place::new();
    let csv = many(
        "day;amount;n;code;word\n",
        "03/04/2025;1.234;1;7;x",
        "13/04/2025;2,5;0.5;007;x\n03/04/2025;NA;NA;8;NA",
    );
    place.write("a.csv", csv).await;
    let json = many(
        "",
        r#"{"day": "03/04/2025", "p": {"x": 1}}"#,
        r#"{"late": true, "day": "04/13/2025", "p": {"y": "a"}}"#,
    );
    place.write("a.jsonl", json).await;
    for memory in BUDGETS {
        let options = with_budget(&place, memory);
        let input = place.input("a.csv", options).await.unwrap();
        let table =
            place.table("day date, amount double, n double, code string, word string").await;
        let read = read_all(&input, &table).await.unwrap();
        table.append(read).await.unwrap();
        let mut found = rows(&table).await;
        found.dedup();
        assert_eq!(
            found,
            ["2025-04-03,,,8,", "2025-04-03,1234.0,1.0,7,x", "2025-04-13,2.5,0.5,007,x"]
        );

        let input = place.input("a.jsonl", with_budget(&place, memory)).await.unwrap();
        let columns =
            growler::iceberg_schema(&input.schema().await.unwrap(), Default::default()).unwrap();
        assert_eq!(columns.to_string(), "day date, p struct<x long, y string>, late boolean");
    }
}

#[tokio::test]
async fn errors_name_their_line_in_any_block() {
    let place = Place::new();
    let cases = [
        ("a.csv", many("id,s\r\n", "1,\"two\nlines\"\r", "x,y"), ["line 4002", "`x`"]),
        ("b.csv", many("id,s\n", "1,a", "2,\"open\n3,b\n"), ["line 2002", "never closed"]),
        (
            "c.csv",
            many("id,s\n", "1,a", &format!("Total,3\n{}", ",\n".repeat(3000))),
            ["line 2002", "skip_footer = 1"],
        ),
        (
            "d.csv",
            many("id,s\n", "1,a", "id,s\n") + &"1,a\n".repeat(99),
            ["line 2002", "repeats the header"],
        ),
        ("e.jsonl", many("\n", r#"{"id": 1}"#, r#"{"id": 2, "x": 3}"#), ["line 2002", "`x`"]),
        ("f.jsonl", many("", r#"{"id": 1}"#, r#"{"s": "a"}"#), ["line 2001", "requires"]),
    ];
    for (name, text, parts) in cases {
        place.write(name, text).await;
        for memory in BUDGETS {
            let table = place.table("id int not null, s string").await;
            let input = place.input(name, with_budget(&place, memory)).await.unwrap();
            let read = read_all(&input, &table);
            assert_fails(read.await, &[name, parts[0], parts[1]]);
        }
    }
}

#[tokio::test]
async fn a_footer_is_left_out_even_if_it_spans_blocks() {
    let place = Place::new();
    let footer = format!("Total,3\n{}", format!("{}\n\n", "note ".repeat(100)).repeat(20));
    place.write("a.csv", many("id,n\n", "1,2", &footer)).await;
    for memory in BUDGETS {
        let options = ReadOptions { skip_footer: Some(21), ..with_budget(&place, memory) };
        let table = place.table("id int, n int").await;
        let input = place.input("a.csv", options).await.unwrap();
        let read = read_all(&input, &table).await.unwrap();
        assert_eq!(read.iter().map(RecordBatch::num_rows).sum::<usize>(), 2000);
    }
}

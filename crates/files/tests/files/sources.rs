//! Folders, patterns and compression, on a disk and in a store alike.

use std::sync::Arc;

use growler::ErrorKind;
use growler::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use growler::arrow::compute::concat_batches;
use growler_files::{Input, Output, OutputOptions, ReadOptions};

use crate::support::{Place, assert_fails, batches, parquet, rows};

const ROOTS: [&str; 2] = ["in", "mem://b/in"];

#[tokio::test]
async fn folders_and_patterns_select_the_same_files_on_a_disk_and_in_a_store() {
    let place = Place::new();
    let names = [
        "a.csv",
        "b.txt",
        "x/c.csv",
        "x/y/d.csv",
        "x.csv/part-0.csv",
        "x/_temporary/e.csv",
        "x/.f.csv",
        "x/_SUCCESS",
    ];
    let cases: [(&str, &[&str]); 8] = [
        ("a.csv", &["a.csv"]),
        ("x", &["x/c.csv", "x/y/d.csv"]),
        ("x/", &["x/c.csv", "x/y/d.csv"]),
        ("*.csv", &["a.csv", "x.csv/part-0.csv"]),
        ("*.txt", &["b.txt"]),
        ("?/*", &["x/c.csv", "x/y/d.csv"]),
        ("**/[ad].csv", &["a.csv", "x/y/d.csv"]),
        ("x/**/*.csv", &["x/c.csv", "x/y/d.csv"]),
    ];
    for root in ROOTS {
        for name in names {
            place.write(&format!("{root}/{name}"), "id\n1\n").await;
        }
        for (source, expected) in cases {
            let input = place.input(&format!("{root}/{source}"), place.options()).await.unwrap();
            let found: Vec<&str> =
                input.files().map(|file| file.split_once("/in/").unwrap().1).collect();
            assert_eq!(found, expected, "{root}/{source}");
        }
        assert_fails(
            place.input(&format!("{root}/*.tsv"), place.options()).await,
            &["*.tsv", "no Parquet"],
        );
        assert_fails(
            place.input(&format!("{root}/[.csv"), place.options()).await,
            &["not a valid pattern"],
        );
        let both = [format!("{root}/x"), format!("{root}/*/c.csv")].map(|it| place.path(&it));
        assert_fails(Input::open(both, place.options()).await, &["c.csv", "doubled"]);
    }
}

#[tokio::test]
async fn a_tables_own_files_are_refused_however_they_are_reached() {
    for root in ROOTS {
        for (sign, folder) in
            [("t/metadata/v1.metadata.json", "t/data"), ("t/_delta_log/0.json", "t")]
        {
            let place = Place::new();
            place.write(&format!("{root}/{sign}"), "{}").await;
            place.write(&format!("{root}/{folder}/day=1/a.parquet"), "rows").await;
            place.write(&format!("{root}/mine.csv"), "id\n1\n").await;
            for source in ["t".to_owned(), format!("{folder}/day=1"), "**/*.parquet".to_owned()] {
                assert_fails(
                    place.input(&format!("{root}/{source}"), place.options()).await,
                    &["holds a table"],
                );
            }
            assert_eq!(
                place
                    .input(&format!("{root}/**/*.csv"), place.options())
                    .await
                    .unwrap()
                    .files()
                    .len(),
                1
            );
        }
    }
}

#[tokio::test]
async fn folder_names_give_columns_and_null_is_null_among_numbers() {
    for root in ROOTS {
        let place = Place::new();
        place.write(&format!("{root}/shop=7/city=a%2Fb/1.csv"), "id\n1\n").await;
        place.write(&format!("{root}/shop=NULL/city=NULL/2.csv"), "id,city\n2,\n").await;
        for source in [root.to_owned(), format!("{root}/*/*/*.csv")] {
            let table = place.create(&source, place.options()).await.unwrap();
            assert_eq!(table.schema().to_string(), "id long, city string, shop long");
            assert_eq!(rows(&table).await, ["1,a/b,7", "2,,"]);
        }
    }
}

/// About 6 MB that hardly compress, so that a file in a store is read in several parts.
fn large_batch() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    let texts = (0..6000).map(|_| {
        Some(std::iter::repeat_with(|| random.alphabetic()).take(1000).collect::<String>())
    });
    let texts: ArrayRef = Arc::new(texts.collect::<StringArray>());
    RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..6000)) as ArrayRef),
        ("text", texts),
    ])
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_format_is_saved_and_loaded_in_parts() {
    let place = Place::new();
    let batch = large_batch();
    place.write("mem://b/groups.parquet", parquet(&batch, 2500)).await;
    let names =
        ["a.csv", "a.CSV.gz", "a.jsonl.zst", "a.parquet", "a.arrow", "a.arrows.zst", "a.arrow.zst"];
    let names = names.map(|name| format!("mem://b/{name}"));
    for name in &names {
        let options = OutputOptions { storage: place.storage(), ..Default::default() };
        let mut output = Output::create(name, batch.schema(), options).unwrap();
        for start in (0..6000).step_by(1000) {
            output.write(batch.slice(start, 1000)).await.unwrap();
        }
        assert_fails(place.input(name, place.options()).await, &["no Parquet"]);
        output.finish().await.unwrap();
    }
    for name in names.iter().map(String::as_str).chain(["mem://b/groups.parquet"]) {
        let table = place.table("id long, text string").await;
        place
            .append(&table, name, ReadOptions { memory: Some(16 << 20), ..place.options() })
            .await
            .unwrap();
        let found = concat_batches(&table.arrow_schema().unwrap(), &batches(&table).await).unwrap();
        assert!(found.columns() == batch.columns(), "{name}");
    }
}

#[tokio::test]
async fn an_object_that_is_replaced_while_it_is_read_is_never_mixed() {
    let place = Place::new();
    let text = format!("id,text\n{}", format!("1,{}\n", "a".repeat(999)).repeat(2000));
    for (name, bytes) in
        [("mem://b/a.csv", text.into_bytes()), ("mem://b/a.parquet", parquet(&large_batch(), 6000))]
    {
        place.write(name, &bytes).await;
        let input = place.input(name, place.options()).await.unwrap();
        input.row_count().await.unwrap();
        place.write(name, &bytes).await;
        let error =
            input.load().append(&place.table("id long, text string").await).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.message()),
            (ErrorKind::Io, "it changed while it was being read")
        );
    }
}

#[tokio::test]
async fn zstd_is_read_to_its_last_frame_and_refused_if_cut_short() {
    let place = Place::new();
    let frames =
        ["id\n1\n", "2\n"].map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap()).concat();
    place.write("whole.csv.zst", &frames).await;
    assert_eq!(
        rows(&place.create("whole.csv.zst", place.options()).await.unwrap()).await,
        ["1", "2"]
    );
    place.write("cut.csv.zst", &frames[..frames.len() - 1]).await;
    assert_fails(place.create("cut.csv.zst", place.options()).await, &["cut.csv.zst", "cut short"]);
}

#[tokio::test]
async fn a_url_that_no_store_serves_is_not_repeated() {
    let error =
        Input::open(["https://host/a.csv?token=secret"], ReadOptions::default()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().contains("secret")),
        (ErrorKind::Unsupported, false)
    );
}

#[tokio::test]
async fn a_signed_url_and_a_pattern_with_choices_are_refused_by_name() {
    let place = Place::new();
    let error =
        place.input("mem://b/a.csv?sig=secret", place.options()).await.unwrap_err().to_string();
    assert!(error.contains("with a query") && !error.contains("secret"), "{error}");
    assert_fails(place.input("mem://b/*.{csv,tsv}", place.options()).await, &["`{a,b}`"]);
}

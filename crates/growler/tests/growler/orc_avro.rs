//! Damaged and odd ORC and Avro files. `spark` reads the usual ones.

use std::fs;
use std::path::Path;

use arrow::array::{AsArray, StringArray};
use bytes::Bytes;
use growler::{ErrorKind, FileFormat, Limits, OrcAvroFile, Result};

use crate::support::columns;

fn open(format: FileFormat, bytes: Vec<u8>) -> Result<OrcAvroFile> {
    let size = bytes.len() as u64;
    let bytes = Bytes::from(bytes);
    let fetch = move |range: std::ops::Range<u64>| {
        Ok(bytes.slice(range.start as usize..range.end as usize))
    };
    OrcAvroFile::open(format, size, &Limits::default(), fetch)
}

fn rows(format: FileFormat, bytes: Vec<u8>) -> Result<usize> {
    open(format, bytes)?.read(true).map(|batch| Ok(batch?.num_rows())).sum()
}

#[test]
fn a_run_of_long_texts_in_orc_comes_in_small_batches() {
    let lengths = [vec![1; 20_000], vec![200_000; 200]].concat();
    let texts = StringArray::from_iter_values(lengths.iter().map(|length| "x".repeat(*length)));
    let batch = columns([("text", &texts)]);
    let mut bytes = Vec::new();
    let builder = orc_rust::ArrowWriterBuilder::new(&mut bytes, batch.schema());
    let mut writer = builder.try_build().unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();

    let mut found = Vec::new();
    for batch in open(FileFormat::Orc, bytes).unwrap().read(true).map(Result::unwrap) {
        let texts = batch.column(0).as_string::<i32>();
        assert!(texts.value_data().len() <= 16 << 20);
        found.extend(texts.offsets().lengths());
    }
    assert_eq!(found, lengths);
}

#[test]
fn damage_gives_an_error_or_all_the_rows() {
    let rounds = std::env::var("GROWLER_DAMAGE_ROUNDS").map_or(300, |it| it.parse().unwrap());
    let random = &mut fastrand::Rng::with_seed(1);
    for (table, format) in [("orc_files", FileFormat::Orc), ("avro_files", FileFormat::Avro)] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../testdata/spark")
            .join(table)
            .join("data");
        let files = fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
        let sound = files.max_by_key(Vec::len).unwrap();
        let count = rows(format, sound.clone()).unwrap();
        let mut refused = 0;
        for round in 0..rounds {
            let mut bytes = sound.clone();
            match round % 10 {
                0 => bytes.truncate(random.usize(..sound.len())),
                _ => bytes[random.usize(..sound.len())] = random.u8(..),
            }
            match rows(format, bytes) {
                // An Avro file that is cut right after its header is a whole file, which only its manifest belies.
                Ok(found) => assert!(
                    found == count || (found, format, round % 10) == (0, FileFormat::Avro, 0),
                    "{table}, round {round}"
                ),
                Err(error) => {
                    assert!(
                        !matches!(error.kind(), ErrorKind::Internal | ErrorKind::Io),
                        "{table}, round {round}: {error}"
                    );
                    refused += 1;
                }
            }
        }
        assert!(refused > rounds / 10, "{table}");
    }
}

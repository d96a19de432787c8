//! Decodes or encodes one manifest, for each request on standard input.
//!
//! Both libraries work on one thread and on deflated Avro, with the entries in their own ordinary
//! form. What one library encodes, the other reads back for the answer.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, DeflateSettings, Reader, Writer};
use growler_format::manifest::{ManifestEntry, ManifestFile, ManifestReader, write_manifest};
use growler_format::{Limits, TableMetadata};
use serde::Deserialize;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
struct Request {
    op: Op,
    metadata: PathBuf,
    manifest: PathBuf,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    GrowlerVisit,
    GrowlerDecode,
    GrowlerEncode,
    ApacheVisit,
    ApacheDecode,
    ApacheEncode,
}

fn main() -> Result<()> {
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let metadata = std::fs::read(&request.metadata)?;
        let metadata = TableMetadata::from_bytes(&metadata, &Limits::default())?;
        println!("{}", run(request.op, &metadata, &std::fs::read(&request.manifest)?)?);
    }
    Ok(())
}

fn run(op: Op, metadata: &TableMetadata, bytes: &[u8]) -> Result<Value> {
    let (limits, manifest) = (Limits::default(), ManifestFile::default());
    let reader = ManifestReader::new(metadata, &limits);
    let growler_rows =
        |entries: &[ManifestEntry]| entries.iter().map(|it| it.file.record_count).collect();

    let (seconds, rows): (f64, Vec<i64>) = match op {
        Op::GrowlerVisit => timed(|| {
            let mut rows = Vec::new();
            reader.for_each(&manifest, bytes, |entry| {
                rows.push(black_box(entry).record_count);
                Ok(())
            })?;
            Ok(rows)
        })?,
        Op::GrowlerDecode => {
            let (seconds, entries) = timed(|| Ok(reader.entries(&manifest, bytes)?))?;
            (seconds, growler_rows(&entries))
        }
        Op::GrowlerEncode => {
            let entries = reader.entries(&manifest, bytes)?;
            let (seconds, (_, written)) =
                timed(|| Ok(write_manifest(metadata, String::new(), 1, &entries)?))?;
            (seconds, apache_visit(&written)?)
        }
        Op::ApacheVisit => timed(|| apache_visit(bytes))?,
        Op::ApacheDecode => {
            let (seconds, entries) = timed(|| apache_decode(bytes))?;
            (seconds, entries.iter().map(record_count).collect::<Result<_>>()?)
        }
        Op::ApacheEncode => {
            let schema = Reader::new(bytes)?.writer_schema().clone();
            let entries = apache_decode(bytes)?;
            let (seconds, written) = timed(|| {
                let deflate = Codec::Deflate(DeflateSettings::default());
                let mut writer = Writer::with_codec(&schema, Vec::new(), deflate)?;
                for entry in &entries {
                    writer.unvalidated_append_value_ref(entry)?;
                }
                Ok(writer.into_inner()?)
            })?;
            (seconds, growler_rows(&reader.entries(&manifest, &written)?))
        }
    };
    let answer = json!({"entries": rows.len(), "rows": rows.iter().sum::<i64>()});
    Ok(json!({"seconds": seconds, "answer": answer}))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let result = work()?;
    Ok((start.elapsed().as_secs_f64(), result))
}

fn apache_visit(bytes: &[u8]) -> Result<Vec<i64>> {
    Reader::new(bytes)?.map(|entry| record_count(&entry?)).collect()
}

fn apache_decode(bytes: &[u8]) -> Result<Vec<Avro>> {
    Reader::new(bytes)?.map(|entry| Ok(entry?)).collect()
}

fn record_count(entry: &Avro) -> Result<i64> {
    match field(entry, "data_file").and_then(|file| field(file, "record_count")) {
        Some(Avro::Long(count)) => Ok(*count),
        _ => Err("an entry has no record count".into()),
    }
}

fn field<'a>(record: &'a Avro, name: &str) -> Option<&'a Avro> {
    let Avro::Record(fields) = record else { return None };
    fields.iter().find_map(|(key, value)| (key == name).then_some(value))
}

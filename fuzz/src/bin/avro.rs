//! Manifests and manifest lists, read and planned.
//!
//! An input is a whole Avro file, or else a schema, a NUL, a number of records and one block, which
//! are put in a sound container here. `M` and `L` stand for the schemas that Growler writes.

#![no_main]

use std::sync::LazyLock;

use growler_format::manifest::{
    ManifestContent, ManifestFile, ManifestReader, read_manifest_list, write_manifest,
    write_manifest_list,
};
use growler_format::{Snapshot, TableMetadata};
use growler_fuzz::{TABLE, entry, limits, seed, with_codec};
use growler_plan::{DeleteIndex, Filter, Planner, ScanMetrics};

const SYNC: [u8; 16] = [7; 16];

static PLANNER: LazyLock<Planner> = LazyLock::new(|| {
    let filter = "i < 5 OR m > 1 OR s LIKE 'g%' OR isnan(f) OR tz > '2026-01-01' OR x IS NULL \
        OR l = 4 OR year(ns) = 2026 OR u IS NULL";
    Planner::new(TABLE.clone(), TABLE.schema().clone(), &Filter::from(filter), limits()).unwrap()
});

/// The schema and the block of a manifest, and those of a list.
static PARTS: LazyLock<[(Vec<u8>, Vec<u8>); 2]> =
    LazyLock::new(|| files(&TABLE).map(|file| schema_and_block(&file)));

libfuzzer_sys::fuzz_target!(init: seed(seeds()), |input: &[u8]| {
    match input.iter().position(|byte| *byte == 0).map(|at| input.split_at(at)) {
        _ if input.starts_with(b"Obj") => read(input),
        Some((b"M", [_, records, block @ ..])) => read(&contain(&PARTS[0].0, *records, block)),
        Some((b"L", [_, records, block @ ..])) => read(&contain(&PARTS[1].0, *records, block)),
        Some((schema, [_, records, block @ ..])) => read(&contain(schema, *records, block)),
        _ => {}
    }
});

fn read(file: &[u8]) {
    let mut metrics = ScanMetrics::default();
    if let Ok(list) = read_manifest_list(file, &limits()) {
        let _ = PLANNER.manifests(&Snapshot::default(), list, &mut metrics);
        return;
    }
    let mut manifest = ManifestFile::default();
    manifest.first_row_id = Some(0);
    if ManifestReader::new(&TABLE, &limits()).describe("m", 1, file).is_ok() {
        let none = DeleteIndex::new(&TABLE, Vec::new()).unwrap();
        let _ = PLANNER.tasks(&manifest, file, &none, &mut metrics);
        return;
    }
    manifest.content = ManifestContent::Deletes;
    if let Ok(deletes) = PLANNER.deletes(&manifest, file, &mut metrics) {
        let _ = DeleteIndex::new(&TABLE, deletes);
    }
}

fn files(table: &TableMetadata) -> [Vec<u8>; 2] {
    let (mut manifest, bytes) = write_manifest(table, "m".into(), 1, &[entry()]).unwrap();
    manifest.assign_sequence_number(1);
    [bytes, write_manifest_list(table, &Snapshot::default(), &[manifest]).unwrap()]
}

fn seeds() -> Vec<Vec<u8>> {
    let codecs = ["null", "deflate", "snappy", "zstandard"];
    let whole = codecs.map(|codec| files(&with_codec(TableMetadata::clone(&TABLE), codec)));
    let parts = PARTS.iter().zip([b"M", b"L"]).flat_map(|((schema, block), letter)| {
        [schema.as_slice(), letter].map(|schema| [schema, &[0, 1], block].concat())
    });
    whole.into_iter().flatten().chain(parts).collect()
}

fn contain(schema: &[u8], records: u8, block: &[u8]) -> Vec<u8> {
    let header = [&b"Obj\x01\x02\x16avro.schema"[..], &length(schema.len()), schema, &[0], &SYNC];
    [&header.concat(), &length(records.into()), &length(block.len()), block, &SYNC].concat()
}

fn length(number: usize) -> Vec<u8> {
    let (mut bits, mut bytes) = (number << 1, Vec::new());
    while bits >= 0x80 {
        bytes.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    bytes.push(bits as u8);
    bytes
}

fn schema_and_block(file: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let after = |mark: &[u8]| {
        &file[file.windows(mark.len()).position(|it| it == mark).unwrap() + mark.len()..]
    };
    let counted = |bytes: &[u8]| {
        let (head, rest) = bytes.split_at(bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1);
        let bits = head.iter().rev().fold(0, |bits, byte| bits << 7 | usize::from(byte & 0x7f));
        rest[..bits >> 1].to_vec()
    };
    (counted(after(b"avro.schema")), counted(&after(&file[file.len() - 16..])[1..]))
}

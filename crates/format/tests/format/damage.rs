//! Damaged files give errors: never a panic, and never fewer records without a word.

use fastrand::Rng;
use growler_format::manifest::{Counts, ManifestReader, read_manifest_list};
use growler_format::puffin::{Footer, read_bitmap, read_deletion_vector};
use growler_format::{ErrorKind, FormatVersion, Limits, Result, TableMetadata};

use crate::avro_model::Layout;
use crate::avro_peer::Case;
use crate::support::{CODECS, added, gzip, puffin, read, table, vector_blob, with_codec, write};

/// Every cut must be refused. A changed byte may go unseen, since not every format has a checksum.
fn damage<T>(file: &[u8], first_byte: usize, read: impl Fn(&[u8]) -> Result<T>) {
    assert!(read(file).is_ok());
    let mut random = Rng::with_seed(file.len() as u64);
    for _ in 0..40 {
        let length = random.usize(..file.len());
        assert!(read(&file[..length]).is_err(), "cut to {length} of {} bytes", file.len());
    }
    let refused = (0..150).filter(|round| {
        let mut changed = file.to_vec();
        let at = random.usize(if round % 4 == 0 { 0 } else { first_byte }..file.len());
        changed[at] ^= if random.bool() { 1 << random.u8(..8) } else { random.u8(1..) };
        read(&changed).is_err()
    });
    assert!(refused.count() > 0);
}

/// The ends of an Avro file's header and blocks, each of which is its sync marker.
fn block_ends(file: &[u8]) -> Vec<usize> {
    (16..=file.len()).filter(|end| file[..*end].ends_with(&file[file.len() - 16..])).collect()
}

#[test]
fn damaged_manifests_never_panic() {
    for case in (0..8).map(Case::new) {
        let (manifest, file) = write(&case.table, &case.entries);
        damage(&file, block_ends(&file)[0], |bytes| read(&case.table, &manifest, bytes));
    }
}

#[test]
fn damaged_manifest_lists_never_panic() {
    for file in (0..8).map(|seed| Case::new(seed).written_list()) {
        damage(&file, block_ends(&file)[0], |bytes| read_manifest_list(bytes, &Limits::default()));
    }
}

#[test]
fn damaged_metadata_never_panics() {
    let file =
        table(FormatVersion::V2, "a decimal(9,2), m map<int, list<fixed[2]>>", "bucket(4, a)")
            .to_bytes()
            .unwrap();
    for file in [gzip(&file), file] {
        damage(&file, 0, |bytes| {
            TableMetadata::from_bytes(bytes, &Limits::default())
                .map(|it| it.partition_types(it.spec()))
        });
    }
}

#[test]
fn damaged_puffin_files_never_panic() {
    let limits = Limits::default();
    let positions = [1, 70_000, 1 << 40];
    for file in [puffin(&[&positions], false), puffin(&[&positions], true)] {
        damage(&file, 0, |bytes| {
            Footer::read(bytes, &limits)?
                .blobs
                .iter()
                .try_for_each(|blob| read_deletion_vector(&blob.read(bytes, &limits)?).map(drop))
        });
    }
    let blob = vector_blob(&positions);
    damage(&blob[8..blob.len() - 4], 0, read_bitmap);
}

#[test]
fn any_changed_bit_of_a_deletion_vector_is_seen() {
    let blob = vector_blob(&[0, 2, 3]);
    for bit in 0..blob.len() * 8 {
        let mut changed = blob.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(read_deletion_vector(&changed).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_manifest_cut_between_blocks_is_an_error() {
    let table = table(FormatVersion::V2, "a int", "");
    let mut entries = vec![added(Vec::new(), 1); 7];
    entries.iter_mut().for_each(|entry| entry.file.path = "x".repeat(30_000));
    let (mut manifest, own) = write(&table, &entries);
    let foreign = Layout(None).manifest(FormatVersion::V2, &[], &entries).written_by_peer("null");
    for counts in [manifest.files, Counts::default()] {
        for file in [&own, &foreign] {
            (manifest.length, manifest.files) = (file.len() as i64, counts);
            let ends = block_ends(file);
            assert!(ends.len() > 3);
            for end in &ends[..ends.len() - 1] {
                let error = read(&table, &manifest, &file[..*end]).unwrap_err();
                assert!(
                    error.message().contains("cut short") && error.file() == Some("/t/m.avro"),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn a_manifest_list_cut_after_its_header_is_an_error() {
    let file = Case::new(1).written_list();
    let error = read_manifest_list(&file[..block_ends(&file)[0]], &Limits::default()).unwrap_err();
    assert!(error.message().contains("cut short"), "{error}");
}

#[test]
fn a_manifest_and_a_list_are_not_taken_for_each_other() {
    let case = Case::new(1);
    let (manifest, file) = write(&case.table, &case.entries);
    assert!(
        read_manifest_list(&file, &Limits::default())
            .unwrap_err()
            .message()
            .starts_with("not a manifest list")
    );
    assert!(
        read(&case.table, &manifest, &case.written_list())
            .unwrap_err()
            .message()
            .starts_with("not a manifest:")
    );
}

#[test]
fn a_block_that_inflates_past_the_limit_is_refused_by_name() {
    let mut entry = added(Vec::new(), 1);
    let mut limits = Limits::default();
    (entry.file.path, limits.avro_block_bytes) = ("x".repeat(20_000), 10_000);
    for codec in &CODECS[1..] {
        let table = with_codec(table(FormatVersion::V2, "a int", ""), codec);
        let (manifest, file) = write(&table, std::slice::from_ref(&entry));
        let error = ManifestReader::new(&table, &limits).entries(&manifest, &file).unwrap_err();
        assert!(error.to_string().contains("`Limits::avro_block_bytes`"), "{codec}: {error}");
    }
}

#[test]
fn no_changed_bit_of_a_manifest_written_here_changes_its_entries() {
    for codec in CODECS {
        let table = with_codec(table(FormatVersion::V2, "a int", ""), codec);
        let (manifest, file) = write(&table, &[added(Vec::new(), 1), added(Vec::new(), 2)]);
        let entries = read(&table, &manifest, &file).unwrap();
        for bit in (block_ends(&file)[0] - 16) * 8..file.len() * 8 {
            let mut changed = file.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            let found = read(&table, &manifest, &changed);
            assert!(found.ok().is_none_or(|found| found == entries), "{codec}, bit {bit}");
        }
    }
}

#[test]
fn a_manifest_that_another_tool_rewrote_keeps_its_header_and_is_read() {
    let table = with_codec(table(FormatVersion::V2, "a int", ""), "null");
    let (manifest, mut file) = write(&table, &[added(Vec::new(), 1)]);
    let path = file.windows(9).position(|it| it == b"f.parquet").unwrap();
    file[path] = b'g';
    assert!(read(&table, &manifest, &file).unwrap_err().message().contains("checksum"));
    for end in block_ends(&file) {
        file[end - 16..end].fill(7);
    }
    assert_eq!(read(&table, &manifest, &file).unwrap()[0].file.path, "/t/data/g.parquet");
}

#[test]
fn an_array_of_items_that_take_no_bytes_is_refused() {
    for item in [r#""null""#, r#"{"type":"record","fields":[]}"#, r#"{"type":"fixed","size":0}"#] {
        let schema = format!(r#"{{"type":"array","items":{item}}}"#);
        let length = [schema.len() as u8 * 2];
        let file = [&b"Obj\x01\x02\x16avro.schema"[..], &length, schema.as_bytes(), &[0; 17]];
        let error = read_manifest_list(&file.concat(), &Limits::default()).unwrap_err();
        assert!(error.message().starts_with("the Avro schema is not valid"), "{error}");
    }
}

#[test]
fn large_gzipped_metadata_is_read_up_to_the_limit_exactly() {
    let table = table(FormatVersion::V2, "a int", "");
    let json = table.to_bytes().unwrap();
    let file = [gzip(&[b' '; 1 << 20]).repeat(33), gzip(&json)].concat();
    let mut limits = Limits::default();
    limits.metadata_bytes = (33 << 20) + json.len();
    assert_eq!(TableMetadata::from_bytes(&file, &limits).unwrap().schema(), table.schema());
    limits.metadata_bytes -= 1;
    let error = TableMetadata::from_bytes(&file, &limits).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
}

//! Iceberg Java's sample files, with the contents that Java's own tests give them.
//!
//! They are in `format-files` under `$GROWLER_SHARED`, or under `shared` beside the checkout.
//! `cargo test --test format -- --ignored` runs these tests.

use std::path::PathBuf;

use growler_format::puffin::{Footer, read_bitmap, read_deletion_vector};
use growler_format::{ErrorKind, Limits, Result, TableMetadata};
use roaring::RoaringTreemap;
use serde_json::Value as Json;

use crate::support::{json_of, load};

struct Samples(PathBuf);

impl Samples {
    fn find() -> Self {
        let beside = || concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared").into();
        let folder = std::env::var_os("GROWLER_SHARED")
            .map_or_else(beside, PathBuf::from)
            .join("format-files");
        assert!(folder.is_dir(), "{} is missing: set GROWLER_SHARED", folder.display());
        Self(folder)
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.join(name)).unwrap()
    }

    fn metadata(&self, name: &str) -> Result<TableMetadata> {
        TableMetadata::from_bytes(
            &self.bytes(&format!("TableMetadata{name}.json")),
            &Limits::default(),
        )
    }
}

#[test]
#[ignore = "needs ../shared"]
fn valid_metadata_is_written_back_with_all_that_it_held() {
    fn holds(written: &Json, original: &Json) -> bool {
        match (written, original) {
            (_, Json::Object(keys)) => keys.iter().all(|(key, value)| holds(&written[key], value)),
            (Json::Array(items), Json::Array(originals)) => {
                originals.iter().all(|it| items.iter().any(|item| holds(item, it)))
            }
            // A sequence number of 0 is left out.
            _ => written == original || (written.is_null() && *original == 0),
        }
    }
    let samples = Samples::find();
    for name in [
        "V1Valid",
        "V2Valid",
        "V2ValidMinimal",
        "V3ValidMinimal",
        "StatisticsFiles",
        "PartitionStatisticsFiles",
    ] {
        let table = samples.metadata(name).unwrap();
        let original =
            serde_json::from_slice(&samples.bytes(&format!("TableMetadata{name}.json"))).unwrap();
        assert!(holds(&json_of(&table), &original), "{name}");
        assert_eq!(load(&json_of(&table)).unwrap(), table);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn valid_metadata_names_its_current_parts() {
    let samples = Samples::find();
    let table = samples.metadata("V2Valid").unwrap();
    assert_eq!(table.schema().to_string(), "x long not null, y long not null, z long not null");
    assert_eq!(table.schema().identifier_field_ids(), [1, 2]);
    assert_eq!(table.sort_order().describe(table.schema()), "y, bucket(4, z) desc");
    let ancestry = table.ancestry(table.current_snapshot().unwrap()).map(|it| it.snapshot_id);
    assert_eq!(
        ancestry.collect::<Vec<_>>(),
        [3_055_729_675_574_597_004, 3_051_729_675_574_597_004]
    );
    assert_eq!(table.next_sequence_number(), 35);
}

#[test]
#[ignore = "needs ../shared"]
fn invalid_metadata_is_refused_with_its_cause() {
    let samples = Samples::find();
    for (name, kind, cause) in [
        ("UnsupportedVersion", ErrorKind::Unsupported, "format version"),
        ("V1MissingSchemaType", ErrorKind::Corrupt, "`type`"),
        // The sample lacks this key as well as its schema.
        ("V2CurrentSchemaNotFound", ErrorKind::Corrupt, "`last-partition-id`"),
        ("V2MissingLastPartitionId", ErrorKind::Corrupt, "`last-partition-id`"),
        ("V2MissingPartitionSpecs", ErrorKind::Corrupt, "`partition-specs`"),
        ("V2MissingSchemas", ErrorKind::Corrupt, "`schemas`"),
        ("V2MissingSortOrder", ErrorKind::Corrupt, "`sort-orders`"),
    ] {
        let error = samples.metadata(name).unwrap_err();
        assert!(error.kind() == kind && error.message().contains(cause), "{name}: {error:?}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn puffin_files_give_their_blobs() {
    let samples = Samples::find();
    let limits = Limits::default();
    assert_eq!(
        Footer::read(&samples.bytes("empty-puffin-uncompressed.bin"), &limits).unwrap(),
        Footer::default()
    );
    for (name, codec) in [("uncompressed", None), ("compressed-zstd", Some("zstd"))] {
        let file = samples.bytes(&format!("sample-metric-data-{name}.bin"));
        let footer = Footer::read(&file, &limits).unwrap();
        assert_eq!(footer.properties["created-by"], "Test 1234");
        let blobs: Vec<_> = footer
            .blobs
            .iter()
            .map(|it| (it.kind.as_str(), it.fields[0], it.compression_codec.as_deref()))
            .collect();
        assert_eq!(blobs, [("some-blob", 1, codec), ("some-other-blob", 2, codec)]);
        assert_eq!(&*footer.blobs[0].read(&file, &limits).unwrap(), b"abcdefghi");
        let second = footer.blobs[1].read(&file, &limits).unwrap();
        assert!(
            second.len() == 83
                && second.starts_with(b"some blob \0")
                && second.ends_with(b"is it?")
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn deletion_vectors_give_their_positions() {
    const CONTAINER: u64 = 1 << 16;
    let samples = Samples::find();
    let in_bitmap = |bitmap: u64, pair: [u64; 2], run: std::ops::Range<u64>| {
        let dense = 2 * CONTAINER + 1..3 * CONTAINER - 1;
        pair.into_iter()
            .chain(run.map(|it| CONTAINER + it))
            .chain(dense)
            .map(move |it| (bitmap << 32) + it)
    };
    let every_kind = in_bitmap(0, [5, 7], 1..1000).chain(in_bitmap(1, [10, 20], 10..500));
    for (name, expected) in [
        ("empty", RoaringTreemap::new()),
        ("small-alternating-values", [1, 3, 5, 7, 9].into()),
        ("small-and-large-values", [100, 101, 2_147_483_747, 2_147_483_748].into()),
        ("all-container-types", every_kind.collect()),
    ] {
        assert_eq!(
            read_deletion_vector(&samples.bytes(&format!("{name}-position-index.bin"))).unwrap(),
            expected
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn portable_bitmaps_read_unless_a_position_is_negative() {
    let samples = Samples::find();
    for (name, bitmaps) in [("empty", 0), ("32bitvals", 1), ("spreadvals", 10_u64)] {
        let expected: RoaringTreemap =
            (0..bitmaps).flat_map(|high| (0..10).map(move |low| (high << 32) + low)).collect();
        assert_eq!(read_bitmap(&samples.bytes(&format!("64map{name}.bin"))).unwrap(), expected);
    }
    assert_eq!(
        read_bitmap(&samples.bytes("64maphighvals.bin")).unwrap_err().kind(),
        ErrorKind::Corrupt
    );
}

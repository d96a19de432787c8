//! Typed table properties, and the remedies that errors carry.

use growler_format::properties::{self, MetricsMode, ParquetCodec, check_key};
use growler_format::{Error, ErrorKind, FormatVersion, Limits, Remedy, TableMetadata, Update};

use crate::support::table;

fn table_with(key: &str, value: &str) -> TableMetadata {
    let mut table = table(FormatVersion::V2, "id long", "");
    let updates = [(key.to_owned(), value.to_owned())].into();
    table.apply(&Update::SetProperties { updates }, 0).unwrap();
    table
}

#[test]
fn a_property_has_its_default_until_it_is_set() {
    let table = table_with("write.parquet.compression-codec", " ZSTD ");
    assert_eq!(table.get(properties::PARQUET_CODEC).unwrap(), ParquetCodec::Zstd);
    assert_eq!(table.get(properties::TARGET_FILE_SIZE).unwrap(), 512 << 20);

    let table = table_with("write.metadata.metrics.column.id", "truncate(4)");
    let mode = |column| table.get(properties::METRICS_COLUMN.of(column)).unwrap();
    assert_eq!((mode("id"), mode("other")), (Some(MetricsMode::Bounds(4)), None));

    let table = table_with("write.data.path", "s3://Bucket/Data");
    assert_eq!(table.get(properties::DATA_PATH).unwrap().as_deref(), Some("s3://Bucket/Data"));
}

#[test]
fn a_bad_value_fails_the_check_of_all_but_not_the_reading_of_others() {
    for (key, value, cause) in [
        ("write.target-file-size-bytes", "0", "cannot be `0`"),
        ("write.delete.mode", "lazy", "copy-on-write or merge-on-read"),
        ("write.metadata.metrics.column.id", "truncate(0)", "truncate(N)"),
        ("write.parquet.bloom-filter-fpp.column.id", "NaN", "between 0 and 1"),
        ("growler.cluster-by", "id", "`Alter::cluster_by`"),
        ("schema.name-mapping.default", "[", "EOF"),
    ] {
        let table = table_with(key, value);
        let message = table.check_properties().unwrap_err().to_string();
        assert!(message.contains(key) && message.contains(cause), "{message}");
        assert!(table.get(properties::GC_ENABLED).unwrap());
    }
    table_with("owner", "anything").check_properties().unwrap();
}

#[test]
fn only_a_near_miss_of_a_setting_is_refused_as_a_key() {
    for key in ["gc.enabled", "write.delete.parquet.page-version", "growler.created-by", "owner"] {
        check_key(key).unwrap();
    }
    for (key, meant) in [
        ("write.target-file-size", "write.target-file-size-bytes"),
        ("write.metadata.metric.column.id", "write.metadata.metrics.column.id"),
        ("write.wap.enable", "write.wap.enabled"),
    ] {
        assert!(check_key(key).unwrap_err().message().ends_with(&format!("`{meant}`?")));
    }
}

#[test]
fn a_remedy_outlasts_added_context_and_can_be_reworded() {
    let error: Error = Limits::exceeded("the depth", "filter-depth", 3)
        .map_message(|cause| format!("in the filter: {cause}"));
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert_eq!(error.remedy(), Some(&Remedy::RaiseLimit { name: "filter-depth" }));
    let text = |remedy: &str| format!("in the filter: the depth is over the limit of 3; {remedy}");
    assert_eq!(error.to_string(), text("raise it with `Limits::filter_depth`"));
    assert_eq!(error.to_string_with(|_| "ask for more".to_owned()), text("ask for more"));
}

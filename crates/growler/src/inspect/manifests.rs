//! The `manifests` and `all_manifests` metadata tables, which list snapshots' manifests.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use growler_format::manifest::{ManifestContent, ManifestFile};
use growler_format::{TableMetadata, ValueRef};

use super::columns::{batch, binaries, booleans, ints, longs, structs, texts};
use crate::Result;
use crate::io::failure::WithKind;

pub(super) fn manifests(metadata: &TableMetadata, rows: &[ManifestFile]) -> Result<RecordBatch> {
    batch(columns(metadata, rows)?)
}

/// Builds the rows of `all_manifests` for one snapshot.
pub(super) fn all_manifests(
    metadata: &TableMetadata,
    snapshot_id: i64,
    rows: &[ManifestFile],
) -> Result<RecordBatch> {
    batch(columns(metadata, rows)?.into_iter().chain([
        ("reference_snapshot_id", longs(rows, |_| snapshot_id)),
        ("key_metadata", binaries(rows, |it| it.key_metadata.as_deref())),
    ]))
}

fn columns(
    metadata: &TableMetadata,
    rows: &[ManifestFile],
) -> Result<Vec<(&'static str, ArrayRef)>> {
    use ManifestContent::{Data, Deletes};

    // As in Java, a data manifest has 0 in the `*_delete_files_count` columns, and a delete
    // manifest has 0 in the `*_data_files_count` columns.
    let count = |content, count: fn(&ManifestFile) -> Option<i64>| {
        longs(rows, |manifest| if manifest.content == content { count(manifest) } else { Some(0) })
    };
    Ok(vec![
        ("content", ints(rows, |it| it.content as i32)),
        ("path", texts(rows, |it| Some(&it.path))),
        ("length", longs(rows, |it| it.length)),
        ("partition_spec_id", ints(rows, |it| it.spec_id)),
        ("added_snapshot_id", longs(rows, |it| it.added_snapshot_id)),
        ("added_data_files_count", count(Data, |it| it.files.added)),
        ("existing_data_files_count", count(Data, |it| it.files.existing)),
        ("deleted_data_files_count", count(Data, |it| it.files.deleted)),
        ("added_delete_files_count", count(Deletes, |it| it.files.added)),
        ("existing_delete_files_count", count(Deletes, |it| it.files.existing)),
        ("deleted_delete_files_count", count(Deletes, |it| it.files.deleted)),
        ("partition_summaries", partition_summaries(metadata, rows)?),
    ])
}

/// Builds the `partition_summaries` column: for each manifest, a list with the range of each
/// partition field. Bounds are shown as readable text.
fn partition_summaries(metadata: &TableMetadata, manifests: &[ManifestFile]) -> Result<ArrayRef> {
    let mut summaries = Vec::new();
    let mut bounds = Vec::new();
    let mut lengths = Vec::new();
    for manifest in manifests {
        let spec = metadata.spec_by_id(manifest.spec_id)?;
        let fields = spec.fields.iter().zip(metadata.partition_types(spec));
        let earlier = summaries.len();
        for ((field, ty), summary) in fields.zip(manifest.partitions.iter().flatten()) {
            summaries.push(summary);
            bounds.push([&summary.lower_bound, &summary.upper_bound].map(|bytes| {
                Some(field.display(&ty, Some(ValueRef::from_bytes(&ty, bytes.as_ref()?)?)))
            }));
        }
        lengths.push(summaries.len() - earlier);
    }
    let items = structs([
        ("contains_null", booleans(&summaries, |it| Some(it.contains_null))),
        ("contains_nan", booleans(&summaries, |it| it.contains_nan)),
        ("lower_bound", texts(&bounds, |[lower, _]| lower.as_ref())),
        ("upper_bound", texts(&bounds, |[_, upper]| upper.as_ref())),
    ])?;
    let element = Field::new("element", items.data_type().clone(), true);
    let lists =
        ListArray::try_new(element.into(), OffsetBuffer::from_lengths(lengths), items, None);
    Ok(Arc::new(lists.or_corrupt()?))
}

//! The metadata table of the source files that a table has loaded.

use arrow::array::RecordBatch;

use super::columns::{batch, booleans, longs, texts, times};
use crate::Result;
use crate::ledger::LoadedFile;

pub(super) fn loads(rows: &[LoadedFile]) -> Result<RecordBatch> {
    batch([
        ("loaded_at", times(rows, |it| it.loaded_at_ms)),
        ("snapshot_id", longs(rows, |it| it.snapshot_id)),
        ("file_path", texts(rows, |it| Some(&it.source.location))),
        ("file_size_in_bytes", longs(rows, |it| it.source.size as i64)),
        ("is_read", booleans(rows, |it| Some(it.is_read))),
    ])
}

//! Opening a *part*: one Parquet file of the plan index. The plan index is a columnar copy of
//! manifest entries that speeds up scan planning. A part has one row for each entry.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use growler_format::{Error, FormatVersion, PrimitiveType, Result, TableMetadata};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::columns::Column;
use super::envelope::{Body, PartName};
use crate::io::Context;
use crate::io::failure::WithKind;
use crate::parquet_file::decode::footer_value;

/// The key in the Parquet footer's key-value metadata that holds the [`Directory`], as JSON.
pub(super) const DIRECTORY_KEY: &str = "growler.index";

/// A part's table of contents: the table, field types and manifests that its rows come from.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Directory {
    pub(super) table_uuid: Option<Uuid>,
    /// Field types by field id, as they were when the part was written. It covers the fields that
    /// have metrics, and the source fields of partition fields.
    pub(super) types: BTreeMap<i32, PrimitiveType>,
    /// The memory that the rows took before they were encoded. Merging this part with another would
    /// take that memory again.
    pub(super) decoded_bytes: u64,
    pub(super) manifests: Vec<HeldManifest>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct HeldManifest {
    pub(super) path: String,
    pub(super) length: i64,
    pub(super) spec_id: i32,
    /// The rows of the part that hold the manifest's live entries.
    ///
    /// It is `None` if the entries could not be stored exactly. Scans then read the manifest
    /// itself. The manifest is listed anyway, so that later updates do not try to index it again.
    pub(super) rows: Option<Range<usize>>,
}

pub(super) struct Part {
    pub(super) name: PartName,
    pub(super) body: Body,
    pub(super) directory: Directory,
    pub(super) footer: ParquetMetaData,
    /// The position of each column in the footer, by name.
    positions: HashMap<String, usize>,
}

impl Part {
    pub(super) async fn open(
        context: &Context,
        location: String,
        name: PartName,
    ) -> Result<Arc<Self>> {
        let decode = move |body, footer: &[u8]| {
            let footer = ParquetMetaDataReader::decode_metadata(footer).or_corrupt()?;
            let directory = footer_value(&footer, DIRECTORY_KEY).unwrap_or_default();
            let directory = serde_json::from_str(directory).or_corrupt()?;
            let columns = footer.file_metadata().schema_descr().columns().iter();
            let positions = columns.map(|column| column.name().to_owned()).zip(0..).collect();
            Ok(Arc::new(Self { name, body, directory, footer, positions }))
        };
        Body::open(context, location, name, decode).await
    }

    /// Fails if the part has another table's UUID, or if a field's type has since changed by more
    /// than a promotion. A replaced table keeps its folder, and may reuse a field id for a column
    /// of another type.
    pub(super) fn check_fits(&self, metadata: &TableMetadata) -> Result<()> {
        let still_fits = |(id, then): (&i32, &PrimitiveType)| {
            let now = type_of(metadata, *id);
            now == PrimitiveType::Unknown || then.promotes_to(&now, FormatVersion::V3)
        };
        let Directory { table_uuid, types, .. } = &self.directory;
        match *table_uuid == metadata.table_uuid() && types.iter().all(still_fits) {
            true => Ok(()),
            false => Err(Error::corrupt("this part of the plan index is for another table")),
        }
    }

    /// Returns the Parquet metadata of `column`. Returns `None` if all of the column's rows are
    /// null, since a part leaves such a column out.
    pub(super) fn chunk(&self, column: Column) -> Option<&ColumnChunkMetaData> {
        let position = self.positions.get(&column.to_string())?;
        self.footer.row_groups().first()?.columns().get(*position)
    }
}

/// The latest type of a field, or `unknown` if no schema has it as a primitive.
pub(super) fn type_of(metadata: &TableMetadata, field_id: i32) -> PrimitiveType {
    let column = metadata.column_by_id(field_id);
    match column.and_then(|it| it.field.ty.as_primitive()) {
        None | Some(PrimitiveType::Unsupported(_)) => PrimitiveType::Unknown,
        Some(ty) => ty.clone(),
    }
}

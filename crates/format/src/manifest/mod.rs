//! Manifests, which list a snapshot's files, and manifest lists, which list its manifests.

mod avro_schema;
mod entry;
mod list;
mod list_reader;
mod program;
mod reader;
mod view;
mod writer;

pub use entry::{ColumnMetrics, Content, DataFile, FileFormat, ManifestEntry, Status};
pub use list::{Counts, FieldSummary, ManifestContent, ManifestFile};
pub use list_reader::{ManifestList, read_manifest_list};
pub use reader::ManifestReader;
pub use view::{ColumnView, EntryView, MetricsView};
pub use writer::{write_manifest, write_manifest_list};

pub use crate::avro::Codec;

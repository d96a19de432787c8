//! The changes that take input rows, whether as Arrow batches, dictionaries or files.

use growler::{ChangeFeed, Error, IntoRows, Result, WrittenFiles};
use pyo3::prelude::*;

use crate::settings::Settings;

/// A change that takes rows.
pub(crate) enum Step {
    Append,
    Overwrite(String),
    OverwritePartitions(Option<String>),
    Upsert(Box<ChangeFeed>),
}

impl Step {
    pub(crate) fn new(settings: &Settings<'_>) -> PyResult<Self> {
        let feed = match &*settings.required::<String>("step")? {
            "append" => return Ok(Self::Append),
            "overwrite" => return settings.required("where").map(Self::Overwrite),
            "overwrite_partitions" => return settings.get("by").map(Self::OverwritePartitions),
            "delete_keys" => ChangeFeed::of_deleted_keys(),
            _ => ChangeFeed::new(),
        };
        settings
            .on(feed)
            .names("on", |it, keys| it.on(keys))
            .text("latest_by", |it, column| it.latest_by(column))
            .text("delete_when", |it, filter| it.delete_when(filter))
            .text("tombstone", |it, column| it.tombstone(column))
            .names("ignore_columns", |it, columns| it.ignore_columns(columns))
            .done()
            .map(|feed| Self::Upsert(feed.into()))
    }

    pub(crate) async fn take<Form>(
        self,
        transaction: &mut growler::Transaction,
        rows: impl IntoRows<'static, Form>,
    ) -> Result<()> {
        match self {
            Self::Append => transaction.append(rows).await,
            Self::Overwrite(filter) => transaction.overwrite(filter, rows).await,
            Self::OverwritePartitions(None) => transaction.overwrite_partitions(rows).await,
            Self::OverwritePartitions(Some(grain)) => transaction.overwrite_by(grain, rows).await,
            Self::Upsert(feed) => transaction.apply_feed(*feed, rows).await,
        }
    }

    pub(crate) async fn take_written(
        self,
        transaction: &mut growler::Transaction,
        files: Vec<WrittenFiles>,
    ) -> Result<()> {
        match self {
            Self::Append => files.into_iter().try_for_each(|it| transaction.append_files(it)),
            Self::Overwrite(filter) => transaction.overwrite_with_files(filter, files).await,
            Self::OverwritePartitions(None) => {
                transaction.overwrite_partitions_with_files(files).await
            }
            Self::OverwritePartitions(Some(grain)) => {
                transaction.overwrite_by_with_files(grain, files).await
            }
            Self::Upsert(_) => {
                Err(Error::invalid("written files can be appended, or overwrite rows"))
            }
        }
    }
}

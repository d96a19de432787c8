//! CSV input.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream::BoxStream;
use growler::arrow::array::{ArrayRef, RecordBatch, StringArray};
use growler::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use growler::{Error, Result};

use super::in_background;

#[derive(Clone)]
pub(super) struct CsvFile {
    path: PathBuf,
    header: Vec<String>,
}

impl CsvFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut reader = csv::Reader::from_path(path).map_err(Error::invalid)?;
        Ok(Self {
            path: path.to_owned(),
            header: reader.headers().map_err(Error::invalid)?.iter().map(Into::into).collect(),
        })
    }

    pub(super) fn infer_schema(&self) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(
            self.header
                .iter()
                .map(|name| Field::new(name, DataType::Utf8, true))
                .collect::<Vec<_>>(),
        )))
    }

    pub(super) fn batches(self) -> BoxStream<'static, Result<RecordBatch>> {
        in_background(2, move || {
            let mut records = csv::Reader::from_path(&self.path)
                .map_err(Error::invalid)?
                .into_records()
                .peekable();
            Ok(std::iter::from_fn(move || {
                records.peek()?;
                Some(
                    records
                        .by_ref()
                        .take(8192)
                        .collect::<Result<Vec<_>, _>>()
                        .map_err(Error::invalid)
                        .and_then(|rows| {
                            let column = |index| {
                                Arc::new(
                                    rows.iter()
                                        .map(|row| row.get(index).filter(|it| !it.is_empty()))
                                        .collect::<StringArray>(),
                                ) as ArrayRef
                            };
                            RecordBatch::try_from_iter(
                                self.header
                                    .iter()
                                    .enumerate()
                                    .map(|(index, name)| (name, column(index))),
                            )
                            .map_err(Error::invalid)
                        }),
                )
            }))
        })
    }
}

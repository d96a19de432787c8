//! Adapting the batches of a Parquet, Arrow, ORC or Avro file to a table: matching column names,
//! converting times, and setting bad rows aside.

use std::sync::Arc;

use growler::arrow::array::{RecordBatch, RecordBatchOptions};
use growler::arrow::compute::concat_batches;
use growler::arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use growler::{Error, Field, Result, Schema, conform};

use super::retime::retimed;
use crate::output::json_lines;
use crate::source::Source;
use crate::target::{BadRows, Piece, Reject, Target};

pub(super) struct Adapter {
    pub(super) source: Arc<Source>,
    pub(super) target: Target,
}

impl Adapter {
    /// Adapts consecutive batches of the file. `rows_before` is the number of rows before the
    /// first.
    pub(super) fn pieces<I: Iterator<Item = Result<RecordBatch>>>(
        self: Arc<Self>,
        batches: I,
        mut rows_before: u64,
    ) -> impl Iterator<Item = Result<Piece>> + use<I> {
        batches.map(move |batch| {
            let batch = self.with_known_names(batch?)?;
            let mut piece = Piece::default();
            self.sort_out(&batch, rows_before, &mut piece)?;
            rows_before += batch.num_rows() as u64;
            if let [first, _, ..] = &piece.batches[..] {
                piece.batches = vec![
                    concat_batches(first.schema_ref(), &piece.batches).map_err(Error::invalid)?,
                ];
            }
            let batches = piece.batches.into_iter().map(|batch| self.target.with_constants(batch));
            Ok(Piece { batches: batches.collect::<Result<_>>()?, ..piece })
        })
    }

    fn with_known_names(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            match as_known(field, self.target.fields()) {
                _ if self.target.ignores(field.name()) => {}
                Some(field) => columns.push((field, array.clone())),
                None => self.source.note(&format!(
                    "left out `{}`, the frame's unnamed index; name it to keep it",
                    field.name()
                )),
            }
        }
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::new(ArrowSchema::new(fields)), arrays, &options)
            .map_err(Error::invalid)
    }

    /// Adds the good rows of `batch` to `piece`. If the batch has a bad row, splits the batch in
    /// half repeatedly to find it.
    fn sort_out(&self, batch: &RecordBatch, rows_before: u64, piece: &mut Piece) -> Result<()> {
        let error = match self.adapt(batch) {
            Ok(batch) => {
                piece.batches.push(batch);
                return Ok(());
            }
            Err(error) => error,
        };
        match batch.num_rows() {
            // An error that names no value is about a whole column, so there is no bad row to find.
            _ if error.value().is_none() => Err(error),
            rows @ 2.. => {
                let half = rows / 2;
                self.sort_out(&batch.slice(0, half), rows_before, piece)?;
                self.sort_out(&batch.slice(half, rows - half), rows_before + half as u64, piece)
            }
            _ if self.target.reading.bad_rows != BadRows::Rejected => {
                Err(error.in_row(rows_before + 1))
            }
            _ => {
                let text = String::from_utf8_lossy(&json_lines(batch)?).trim_end().to_owned();
                piece.rejects.push(Reject { line: rows_before + 1, error, text });
                Ok(())
            }
        }
    }

    fn adapt(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let context = &self.source.context;
        let batch = retimed(batch, self.target.fields(), &context.times)?;
        if self.target.reading.bad_rows == BadRows::LeftToWrite {
            return Ok(batch);
        }
        // Check only the values here. The write decides later whether a column may be absent.
        let fields = self.target.fields();
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        let given =
            names.filter_map(|name| Some(fields[Schema::position(fields, name).ok()??].clone()));
        match conform(&batch, &Schema::new(given.collect()).into(), context.options.truncate_nanos)
        {
            Err(error) if error.value().is_some() => Err(error),
            _ => Ok(batch),
        }
    }
}

/// Adapts a file's column to the table's `known` columns. Spaces around its name are dropped if the
/// table has only the trimmed name. Returns `None` for `__index_level_0__`, the row numbers that
/// pandas saves for a filtered or sorted frame, unless the table has that column too.
pub(super) fn as_known(field: &FieldRef, known: &[Field]) -> Option<FieldRef> {
    let is_known = |name: &str| !matches!(Schema::position(known, name), Ok(None));
    let name = field.name();
    if name == "__index_level_0__" && field.data_type().is_integer() && !is_known(name) {
        return None;
    }
    Some(match name.trim() != name && !is_known(name) && is_known(name.trim()) {
        true => Arc::new(field.as_ref().clone().with_name(name.trim())),
        false => field.clone(),
    })
}

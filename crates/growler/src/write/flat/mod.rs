//! Growler's own Parquet encoder for flat columns: top-level columns of numbers, times, text and
//! bytes, which make up most of a typical table.
//!
//! The `parquet` crate's writer handles every nesting and codec, which makes it slower per value.
//! It also creates new zstd contexts for each column of each row group. This encoder writes the
//! same kinds of pages, but takes a whole slice of values at a time. It supports only zstd with
//! version 1 pages.

mod byte_array_column;
mod byte_array_dictionary;
mod hybrid;
mod number;
mod number_column;
mod number_dictionary;
mod pages;

use arrow::array::Array;
use arrow::datatypes::DataType as A;
use bytes::Bytes;
use growler_format::Result;
use parquet::basic::{Compression, LogicalType, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::ColumnDescPtr;

use byte_array_column::ByteArrayColumn;
use number_column::NumberColumn;

/// Encodes one column of one row group.
pub(super) trait FlatWriter: Send {
    /// Adds an array, of a type that [`is_flat`] accepts for the column.
    fn write(&mut self, array: &dyn Array) -> Result<()>;

    /// Estimates the column's size if it were closed now.
    fn estimated_bytes(&self) -> usize;

    fn close(self: Box<Self>) -> Result<(Bytes, ColumnCloseResult)>;
}

/// Whether [`flat_writer`] can encode `column` from arrays of type `ty`.
pub(super) fn is_flat(column: &ColumnDescPtr, ty: &A, properties: &WriterProperties) -> bool {
    let is_stored_alike = match ty {
        A::Int32 | A::Int64 | A::Float32 | A::Float64 => true,
        A::Date32 | A::Time64(_) | A::Timestamp(..) => true,
        // Other logical types, such as geometry, have statistics of their own.
        A::Utf8 => column.logical_type_ref() == Some(&LogicalType::String),
        A::Binary => column.logical_type_ref().is_none(),
        _ => false,
    };
    is_stored_alike
        && column.path().parts().len() == 1
        && matches!(properties.compression(column.path()), Compression::ZSTD(_))
        && properties.writer_version() == WriterVersion::PARQUET_1_0
        && properties.bloom_filter_properties(column.path()).is_none()
}

pub(super) fn flat_writer(
    column: ColumnDescPtr,
    properties: &WriterProperties,
) -> Box<dyn FlatWriter> {
    match column.physical_type() {
        Physical::BYTE_ARRAY => Box::new(ByteArrayColumn::new(column, properties)),
        Physical::INT32 => Box::new(NumberColumn::<i32>::new(column, properties)),
        Physical::FLOAT => Box::new(NumberColumn::<f32>::new(column, properties)),
        Physical::DOUBLE => Box::new(NumberColumn::<f64>::new(column, properties)),
        _ => Box::new(NumberColumn::<i64>::new(column, properties)),
    }
}

#[cfg(test)]
mod tests;

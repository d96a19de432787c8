//! CSV and JSON Lines input.
//!
//! One thread decodes a file and cuts it into blocks of whole rows. The pool's threads split each
//! block into rows of cells, and turn the cells into values of the table's types. An extra pass over
//! the file, the survey, runs only when needed: to infer the type of a column that the table lacks, or
//! to settle an ambiguous value such as 03/04/2025.

mod batches;
mod column;
mod csv;
mod digits;
mod evidence;
mod file;
mod footer;
mod json;
mod json_lines;
mod layout;
mod lines;
mod names;
mod null_words;
mod passes;
mod plain;
mod reader;
mod records;
mod row;
mod rows;
mod shape;
mod spelling;
mod survey;
mod values;

pub(crate) use file::TextFile;
pub use lines::read_lines;
pub(crate) use null_words::is_null_word;

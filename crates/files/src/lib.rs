//! Reading data files as Arrow batches, and saving batches as files, on a local disk or in any
//! store that Growler supports. Parquet, CSV, JSON Lines and Arrow can be read and written; ORC and
//! Avro can only be read.
//!
//! ```
//! use growler::{Table, TryStreamExt};
//! use growler_files::{Input, Output, OutputOptions, ReadOptions};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! std::fs::write("march.csv", "id;day;total\n1;14.03.2026;1.234,5\n")?;
//! let input = Input::open(["*.csv"], ReadOptions::default()).await?;
//! let table = Table::create("orders", input.schema().await?).await?;
//! input.load().append(&table).await?;
//!
//! let mut output = Output::create("orders.jsonl", table.arrow_schema()?, OutputOptions::default())?;
//! let mut batches = table.scan().read();
//! while let Some(batch) = batches.try_next().await? {
//!     output.write(batch).await?;
//! }
//! output.finish().await?;
//! let saved = std::fs::read_to_string("orders.jsonl")?;
//! assert_eq!(saved, "{\"id\":1,\"day\":\"2026-03-14\",\"total\":1234.5}\n");
//! # Ok(())
//! # }
//! ```
//!
//! [`Input`] finds and reads files, [`Load`] puts them into a table, and [`Output`] saves batches. A
//! value is stored without loss or refused. Await this crate's futures within a Tokio runtime.
//!
//! # For contributors
//!
//! A module imports only from the modules listed above it.
//!
//! | Module | Job |
//! |---|---|
//! | `options`, `temporary`, `merge` | Settings, temporary files, and the union of files' columns |
//! | `times` | Times given as numbers, or without a zone |
//! | `context` | What all the files of one input share: stores, threads and the memory budget |
//! | `source` | Finding files, and reading their bytes |
//! | `target` | The columns that a file is read into, and what reading yields |
//! | `text` | CSV and JSON Lines into batches |
//! | `output` | Batches into files |
//! | `binary` | Parquet, Arrow, ORC and Avro into batches |
//! | `file`, `input` | One file of any format; all the files together |
//! | `load` | Committing an input's rows, each file once, with the bad rows set aside |

mod binary;
mod context;
mod file;
mod input;
mod load;
mod merge;
mod options;
mod output;
mod source;
mod target;
mod temporary;
mod text;
mod times;

pub use encoding_rs::Encoding;
pub use growler_plan::TimeZone;
pub use input::Input;
pub use load::{Load, Loaded};
pub use options::{
    Changed, DateOrder, DecimalMark, Epoch, Format, NewOnly, OnNote, ReadOptions, Wording,
};
pub use output::{CsvEncoder, Output, OutputOptions, Saved, json_lines, save, texts};
pub use temporary::remove_temporary_files;
pub use text::read_lines;

#[cfg(doctest)]
#[doc = include_str!("../docs/loading.md")]
struct ManualExamples;

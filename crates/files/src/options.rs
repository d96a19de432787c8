//! The settings for reading files. Most override something that is otherwise detected.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use growler::Options;
use growler_plan::TimeZone;

/// How files are read. Each field has the name and meaning of an option of the `growler` command.
///
/// End a struct literal with `..Default::default()`, so that it still compiles when fields are
/// added:
///
/// ```
/// use growler_files::{DateOrder, ReadOptions};
///
/// let options =
///     ReadOptions { separator: Some(b';'), date_order: Some(DateOrder::Dmy), ..Default::default() };
/// ```
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format of every file, whatever its name and first bytes suggest.
    pub input_format: Option<Format>,
    /// The encoding of text that has no byte-order mark. The default is UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// The ASCII character between the fields of CSV.
    pub separator: Option<u8>,
    /// The number of lines above the header.
    pub skip_lines: Option<u64>,
    /// Treats the first row of a CSV file as the header, even if it looks like data.
    pub header: bool,
    /// Reads CSV as having no header. Its fields are then the table's columns, in order.
    pub no_header: bool,
    /// The number of rows to leave out at the end of each CSV file. Set it to 0 to load a last row
    /// that looks like a total, which is otherwise an error.
    pub skip_footer: Option<usize>,
    /// The mark before a number's fraction.
    pub decimal: Option<DecimalMark>,
    /// Whether 03/04/2025 has the day or the month first.
    pub date_order: Option<DateOrder>,
    /// Reads numbers in date and timestamp columns as counts of this unit since 1970.
    pub epoch: Option<Epoch>,
    /// The time zone of wall-clock times. It applies when a time without a zone is stored in a
    /// `timestamptz` column, and when an instant is stored in a column without a zone. The default
    /// is UTC.
    pub timezone: Option<TimeZone>,
    /// Floors times that are finer than microseconds, instead of refusing them.
    pub truncate_nanos: bool,
    /// The unquoted values that mean null in every column. They replace the default list of `NA`,
    /// `NULL` and the like.
    pub null: Vec<String>,
    /// Keeps `NA`, `NULL` and the like as text in a text column, never reading them as null.
    pub keep_null_words: bool,
    /// Whether to drop the spaces around unquoted text.
    pub trim: Option<bool>,
    /// Whether to load a row of empty fields as a row of nulls, or else skip it.
    pub keep_empty_rows: Option<bool>,
    /// Reads quotation marks as ordinary characters.
    pub no_quotes: bool,
    /// Derives no columns from Hive-style folder names such as `month=1`.
    pub ignore_folder_names: bool,
    /// The types of some new columns, as in `"zip string, at timestamptz"`. Others are inferred.
    pub types: Option<String>,
    /// Accepts columns and struct fields that the table lacks, instead of refusing them. A
    /// [`Load`](crate::Load) adds them to the table.
    pub add_columns: bool,
    /// Makes a [`Load`](crate::Load) take only the files that the table has not loaded.
    pub new_only: Option<NewOnly>,
    /// The `.csv` or `.jsonl` file to which a [`Load`](crate::Load) appends the bad rows, instead
    /// of failing. For a URL, each load writes a new file, with the time added to this name.
    pub rejects: Option<PathBuf>,
    /// The most bad rows that a load may set aside before it fails.
    pub max_rejects: Option<u64>,
    /// The memory budget in bytes, shared between reading the files and writing to the table. If it
    /// is not set, reading plans for 1 GiB and the write keeps its own budget.
    pub memory: Option<usize>,
    /// The stores, credentials and threads to use.
    pub storage: Options,
    /// Receives remarks on what was detected or left out.
    pub on_note: OnNote,
    /// How errors and notes name these options.
    pub wording: Wording,
}

/// The settings for loading each file once.
#[derive(Clone, Copy, Debug)]
pub struct NewOnly {
    /// How long a local file must have stayed unchanged before it is loaded. The default is 2
    /// seconds.
    pub min_age: Duration,
    /// What to do with a loaded file that has changed or moved. By default, the load fails.
    pub changed: Option<Changed>,
    /// Records the files as loaded without loading their rows. Use it for files whose rows the
    /// table already has.
    pub mark_loaded: bool,
}

impl Default for NewOnly {
    fn default() -> Self {
        Self { min_age: Duration::from_secs(2), changed: None, mark_loaded: false }
    }
}

/// What to do with a file that has changed, or has another name, since it was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Changed {
    /// Keep the rows already loaded, and do not read the file again
    Skip,
    /// Load the whole file again, in addition to the rows already loaded
    Load,
}

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// Apache Parquet
    Parquet,
    /// Text with a separator between fields
    #[cfg_attr(feature = "clap", value(alias = "tsv"))]
    Csv,
    /// A JSON object on each line
    Jsonl,
    /// An Arrow IPC file or stream
    Arrow,
    /// Apache ORC
    Orc,
    /// An Apache Avro container file
    Avro,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum DecimalMark {
    /// As in 1,234.5
    #[cfg_attr(feature = "clap", value(alias = "."))]
    Point,
    /// As in 1.234,5
    #[cfg_attr(feature = "clap", value(alias = ","))]
    Comma,
}

/// The order of the parts of a date such as 03/04/2025.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum DateOrder {
    /// The day is first
    Dmy,
    /// The month is first
    Mdy,
}

/// The unit of a time that is given as a number since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Epoch {
    /// Seconds
    S,
    /// Milliseconds
    Ms,
    /// Microseconds
    Us,
    /// Nanoseconds
    Ns,
}

/// The receiver of notes, such as "fields are separated by `;`". By default they are dropped.
#[derive(Clone)]
pub struct OnNote(pub(crate) Arc<dyn Fn(&str) + Send + Sync>);

impl OnNote {
    /// Calls `receive` with each note, from any thread.
    pub fn new(receive: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }
}

impl Default for OnNote {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl fmt::Debug for OnNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnNote").finish_non_exhaustive()
    }
}

/// How a front end spells an option in messages, given the field's name and an optional value. The
/// default writes `skip_lines = 3`, and the `growler` command writes `--skip-lines 3`.
#[derive(Clone, Copy, Debug)]
pub struct Wording(pub fn(&str, Option<&str>) -> String);

impl Default for Wording {
    fn default() -> Self {
        Self(|name, value| value.map_or(name.to_owned(), |value| format!("{name} = {value}")))
    }
}

impl Wording {
    /// Lists options in parentheses for the end of a note, as in `(null, types)`.
    pub(crate) fn see(self, names: &[&str]) -> String {
        format!("({})", Vec::from_iter(names.iter().map(|name| self.0(name, None))).join(", "))
    }

    /// Names an option in backticks.
    pub(crate) fn of(self, name: &str) -> String {
        format!("`{}`", self.0(name, None))
    }

    /// Names an option with a value, in backticks.
    pub(crate) fn set(self, name: &str, value: impl Display) -> String {
        format!("`{}`", self.0(name, Some(&value.to_string())))
    }
}

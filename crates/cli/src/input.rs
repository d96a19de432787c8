//! The command-line options for reading input files. Most override a setting that is otherwise
//! detected, such as a CSV file's separator.

use std::time::Duration;

use clap::{Args, ValueEnum};
use growler::Options;
use growler_files::{
    Changed, DateOrder, DecimalMark, Encoding, Epoch, Format, NewOnly, OnNote, ReadOptions,
    TimeZone, Wording,
};
use growler_shell::parse;

use crate::output::Console;

/// Makes messages from `growler_files` name each option by its flag, such as `--no-header`.
pub(crate) const FLAGS: Wording = Wording(|name, value| {
    let flag = format!("--{}", name.replace('_', "-"));
    value.map_or(flag.clone(), |value| format!("{flag} {value}"))
});

/// How input files are read.
#[derive(Args, Clone)]
#[command(next_help_heading = "Input files (detected unless given)")]
pub(crate) struct InputOptions {
    /// The kind of file
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    /// The encoding of text without a byte-order mark, as windows-1252 or shift_jis [default:
    /// utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse::encoding)]
    encoding: Option<&'static Encoding>,
    /// The character between fields, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = parse::separator)]
    separator: Option<u8>,
    /// Skip this many lines above the header
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// The first row of a CSV file names its columns, even if it looks like data
    #[arg(long)]
    header: bool,
    /// A CSV file has no header, and its fields are the table's columns in order
    #[arg(long, conflicts_with = "header")]
    no_header: bool,
    /// Skip this many rows at the end of a CSV file, such as totals; give 0 to load a last row that
    /// is labelled Total
    #[arg(long, value_name = "N")]
    skip_footer: Option<usize>,
    /// The mark before a number's fraction
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// Whether 03/04/2025 has the day or the month first
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// Read numbers in date and time columns as a count of this unit since 1970
    #[arg(long, value_name = "UNIT")]
    epoch: Option<Epoch>,
    /// The zone of times that have none, as Europe/Oslo or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// An unquoted field that means null in every column, in place of NA, NULL and the like
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// Never take NA, NULL and the like for null in a text column
    #[arg(long, conflicts_with = "null")]
    keep_null_words: bool,
    /// Whether to drop the spaces around unquoted text
    #[arg(long, value_name = "BOOL")]
    trim: Option<bool>,
    /// Whether a row of empty fields is a row of nulls
    #[arg(long, value_name = "BOOL")]
    keep_empty_rows: Option<bool>,
    /// Read quotation marks as ordinary characters
    #[arg(long)]
    no_quotes: bool,
    /// Do not make columns from folder names such as month=1
    #[arg(long)]
    ignore_folder_names: bool,
    /// The types of some new columns, as 'zip string, at timestamptz'; the others are inferred
    #[arg(long, value_name = "COLUMNS")]
    types: Option<String>,
}

impl InputOptions {
    /// Converts these options to `ReadOptions`, which use the stores and threads of `storage`.
    pub(crate) fn with(&self, storage: &Options) -> ReadOptions {
        ReadOptions {
            input_format: self.input_format,
            encoding: self.encoding,
            separator: self.separator,
            skip_lines: self.skip_lines,
            header: self.header,
            no_header: self.no_header,
            skip_footer: self.skip_footer,
            decimal: self.decimal,
            date_order: self.date_order,
            epoch: self.epoch,
            timezone: self.timezone,
            null: self.null.clone(),
            keep_null_words: self.keep_null_words,
            trim: self.trim,
            keep_empty_rows: self.keep_empty_rows,
            no_quotes: self.no_quotes,
            ignore_folder_names: self.ignore_folder_names,
            types: self.types.clone(),
            storage: storage.clone(),
            on_note: OnNote::new(|text| Console { json: false }.note(text)),
            wording: FLAGS,
            ..ReadOptions::default()
        }
    }

    /// Returns these options as command-line arguments, so that a suggested command reads the files
    /// in the same way.
    pub(crate) fn arguments(&self) -> Vec<String> {
        fn name(value: Option<impl ValueEnum>) -> Option<String> {
            Some(value?.to_possible_value()?.get_name().to_owned())
        }
        let separator = |byte| if byte == b'\t' { "tab".into() } else { char::from(byte).into() };
        let values = [
            ("--input-format", name(self.input_format)),
            ("--encoding", self.encoding.map(|it| it.name().to_lowercase())),
            ("--separator", self.separator.map(separator)),
            ("--skip-lines", self.skip_lines.map(|it| it.to_string())),
            ("--skip-footer", self.skip_footer.map(|it| it.to_string())),
            ("--decimal", name(self.decimal)),
            ("--date-order", name(self.date_order)),
            ("--epoch", name(self.epoch)),
            ("--timezone", self.timezone.map(|it| it.to_string())),
            ("--types", self.types.clone()),
            ("--trim", self.trim.map(|it| it.to_string())),
            ("--keep-empty-rows", self.keep_empty_rows.map(|it| it.to_string())),
        ];
        let values =
            values.into_iter().chain(self.null.iter().map(|it| ("--null", Some(it.clone()))));
        let switches = [
            ("--header", self.header),
            ("--no-header", self.no_header),
            ("--keep-null-words", self.keep_null_words),
            ("--no-quotes", self.no_quotes),
            ("--ignore-folder-names", self.ignore_folder_names),
        ];
        let switches =
            switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into());
        let values = values.filter_map(|(flag, value)| Some([flag.into(), value?]));
        values.flatten().chain(switches).collect()
    }
}

/// The options for loading each file only once.
#[derive(Args)]
#[command(next_help_heading = "Loading each file once")]
pub(crate) struct NewFiles {
    /// Load only the files that the table has not loaded, and record them in the same commit
    #[arg(long)]
    new_only: bool,
    /// Leave a local file for a later run until it has stayed unchanged this long [default: 2s]
    #[arg(long, value_name = "TIME", requires = "new_only", value_parser = parse::duration)]
    min_age: Option<Duration>,
    /// What to do with a loaded file that has changed or moved [default: stop]
    #[arg(long, value_name = "WHAT", requires = "new_only")]
    changed: Option<Changed>,
    /// Record the files as loaded without reading them, for a table that already has their rows
    #[arg(long, requires = "new_only", conflicts_with = "changed")]
    mark_loaded: bool,
}

impl NewFiles {
    pub(crate) fn settings(&self) -> Option<NewOnly> {
        let Self { new_only, min_age, changed, mark_loaded } = *self;
        let min_age = min_age.unwrap_or(NewOnly::default().min_age);
        new_only.then_some(NewOnly { min_age, changed, mark_loaded })
    }
}

//! The command-line options for reading input files. Most override a setting that is otherwise
//! detected, such as a CSV file's separator.

use std::sync::Arc;

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;

use super::text::SkippedFooters;

/// How input files are read.
#[derive(Args, Clone)]
#[command(next_help_heading = "Input files (detected unless given)")]
pub(crate) struct InputOptions {
    /// The kind of file
    #[arg(long, value_name = "FORMAT")]
    pub(super) input_format: Option<Format>,
    /// The encoding of text without a byte-order mark, as windows-1252 or shift_jis [default:
    /// utf-8]
    #[arg(long, value_name = "NAME", value_parser = growler_shell::parse::encoding)]
    pub(super) encoding: Option<&'static Encoding>,
    /// The character between fields, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = parse_separator)]
    pub(super) separator: Option<u8>,
    /// Skip this many lines above the header
    #[arg(long, value_name = "N")]
    pub(super) skip_lines: Option<u64>,
    /// The first row of a CSV file names its columns, even if it looks like data
    #[arg(long)]
    pub(super) header: bool,
    /// A CSV file has no header, and its fields are the table's columns in order
    #[arg(long, conflicts_with = "header")]
    pub(super) no_header: bool,
    /// Skip this many rows at the end of a CSV file, such as totals; 0 stores a row labelled Total
    #[arg(long, value_name = "N")]
    pub(super) skip_footer: Option<usize>,
    #[arg(skip)]
    pub(super) skipped_footers: Arc<SkippedFooters>,
    /// The mark before a number's fraction
    #[arg(long, value_name = "MARK")]
    pub(super) decimal: Option<DecimalMark>,
    /// Whether 03/04/2025 has the day or the month first
    #[arg(long, value_name = "ORDER")]
    pub(super) date_order: Option<DateOrder>,
    /// An unquoted field that means null in every column, in place of NA, NULL and the like
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) null: Vec<String>,
    /// Never take NA, NULL and the like for null in a text column
    #[arg(long, conflicts_with = "null")]
    pub(super) keep_null_words: bool,
    /// Whether to drop the spaces around unquoted text
    #[arg(long, value_name = "BOOL")]
    pub(super) trim: Option<bool>,
    /// Whether a row of empty fields is a row of nulls
    #[arg(long, value_name = "BOOL")]
    pub(super) keep_empty_rows: Option<bool>,
    /// Read quotation marks as ordinary characters
    #[arg(long)]
    pub(super) no_quotes: bool,
    /// Take no column from folders named as month=1
    #[arg(long)]
    pub(super) ignore_folder_names: bool,
    #[arg(from_global)]
    pub(super) threads: Option<std::num::NonZeroUsize>,
}

impl InputOptions {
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Parquet,
    #[value(alias = "tsv")]
    Csv,
    Jsonl,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum DateOrder {
    #[value(name = "dmy")]
    DayFirst,
    #[value(name = "mdy")]
    MonthFirst,
}

fn parse_separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, or `tab`"),
    }
}

//! Parsing a cell of a CSV or JSON Lines file as a value of its column's type.

use std::borrow::Cow;
use std::sync::Arc;

use growler::{Error, PrimitiveType as T, Result, Value};
use growler_shell::csv::is_null_word;

use super::TextFile;
use super::row::{Cell, Form};
use super::spelling::{self, Readings};
use super::survey::Marks;

/// `POINT` and `COMMA` are indexes into a number's [`Readings`]: the number as read with a decimal
/// point, and as read with a decimal comma.
pub(super) const POINT: usize = 0;
pub(super) const COMMA: usize = 1;

const NUMBER_NOTES: [&str; 2] = [
    "numbers are read with a decimal point, as 1,234.5 (--decimal)",
    "numbers are read with a decimal comma, as 1.234,5 (--decimal)",
];
const DATE_NOTES: [&str; 2] = [
    "dates are read with the day first (--date-order)",
    "dates are read with the month first (--date-order)",
];

/// Reads the cells of one column of a file.
pub(super) struct ValueReader {
    file: Arc<TextFile>,
    column: usize,
    name: String,
    /// The indexes of the file's columns whose type in the table is `string`.
    texts: Arc<[usize]>,
    truncate_nanos: bool,
    marks: Option<Marks>,
    /// The last note printed. Remembering it saves checking, for every value, whether the file has
    /// already printed that note.
    last_note: &'static str,
    has_noted_null_word: bool,
    words_in_text_are_null: Option<bool>,
}

impl ValueReader {
    pub(super) fn new(
        file: Arc<TextFile>,
        column: usize,
        name: &str,
        texts: Arc<[usize]>,
        truncate_nanos: bool,
    ) -> Self {
        let name = name.to_owned();
        Self {
            file,
            column,
            name,
            texts,
            truncate_nanos,
            marks: None,
            last_note: "",
            has_noted_null_word: false,
            words_in_text_are_null: None,
        }
    }

    /// Whether the cell is null. Outside string columns, a word such as `NA` counts as null. So
    /// does blank text, except in string and binary columns.
    pub(super) fn is_null(&mut self, ty: Option<&T>, cell: Cell) -> bool {
        let text = cell.text.trim();
        let is_word = || self.file.options.null.is_empty() && is_null_word(text);
        match (cell.form, ty) {
            (Form::Absent | Form::Null, _) => true,
            (Form::Bare, Some(T::String)) if is_word() && !self.file.options.keep_null_words => {
                self.is_null_in_text(text)
            }
            (_, Some(T::String)) => false,
            _ if text.is_empty() => ty != Some(&T::Binary),
            _ if is_word() => {
                if !std::mem::replace(&mut self.has_noted_null_word, true) {
                    let note = format!("`{text}` is null in columns that are not text (--null)");
                    self.file.source.note(&note);
                }
                true
            }
            _ => self.file.options.null.iter().any(|word| word == text),
        }
    }

    fn is_null_in_text(&mut self, word: &str) -> bool {
        *self.words_in_text_are_null.get_or_insert_with(|| {
            // `survey` makes an extra pass over the whole file. Ignore an error from that pass,
            // since the main read of the file will report the same error.
            let is_null = self.file.survey().is_ok_and(|it| it.words_mean_null(self.column));
            let (verdict, fix) = match is_null {
                true => ("is null", "`--keep-null-words` keeps it".to_owned()),
                false => ("stays text", format!("`--null '{word}'` makes it null")),
            };
            self.file.source.note(&format!("`{word}` {verdict} in column `{}`; {fix}", self.name));
            is_null
        })
    }

    pub(super) fn read(&mut self, ty: &T, cell: Cell) -> Result<Value> {
        let text = cell.text.trim();
        let plain = match ty {
            _ if cell.form == Form::Json && *ty != T::Boolean => None,
            T::Int | T::Long | T::Float | T::Double | T::Decimal { .. } => self.number(cell)?,
            T::Date | T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs => {
                // Most values are already in ISO 8601, so try that before the other date formats.
                match Value::parse(ty, text) {
                    Ok(value) => return Ok(value),
                    Err(_) => self.instant(text)?,
                }
            }
            T::Time => spelling::clock_of_24_hours(text),
            T::Boolean => match text.to_ascii_lowercase().as_str() {
                "1" | "t" | "y" | "yes" => Some("true".into()),
                "0" | "f" | "n" | "no" => Some("false".into()),
                _ => None,
            },
            _ => None,
        };
        let plain = plain.as_deref().unwrap_or(text);
        Value::parse(ty, plain).or_else(|error| {
            let mut cause = error.message().replacen(plain, &super::shortened(text), 1);
            if let (T::Time | T::Timestamp | T::Timestamptz, Ok((floor, false))) =
                (ty, Value::parse_floor(ty, plain))
            {
                match Value::from_integer(ty, floor).filter(|_| self.truncate_nanos) {
                    Some(value) => return Ok(value),
                    None => cause += "; `--truncate-nanos` floors times to microseconds",
                }
            }
            if matches!(ty, T::Date | T::Timestamp | T::Timestamptz)
                && spelling::has_short_year(text)
            {
                cause += "; years need four digits";
            }
            Err(Error::invalid(cause))
        })
    }

    fn number<'a>(&mut self, cell: Cell<'a>) -> Result<Option<Cow<'a, str>>> {
        let (text, given, separator) =
            (cell.text.trim(), self.file.options.decimal, self.file.separator());
        let is_plain = |reading: &Option<Cow<str>>| reading.as_deref() == Some(text);
        let mut readings = spelling::numbers(text, given);
        let mark = match &readings {
            [None, None] if given.is_some() && text.contains(['.', ',']) => {
                let cause =
                    format!("`{text}` is not a number with the mark that `--decimal` gives");
                return Err(Error::invalid(cause));
            }
            [point, comma] if point == comma => return Ok(readings[POINT].take()),
            [_, None] => POINT,
            [None, _] => COMMA,
            // A value such as 1.234 is valid with either decimal mark. Assume a decimal point if
            // the value is in JSON, or is unquoted in a comma-separated file.
            [point, _] if is_plain(point) && cell.form == Form::JsonString => POINT,
            [point, _] if is_plain(point) && cell.form == Form::Bare && separator == Some(b',') => {
                POINT
            }
            [point, _] => {
                let usual = (is_plain(point) && separator != Some(b';')).then_some(POINT);
                let survey = self.file.survey()?;
                let marks = self
                    .marks
                    .get_or_insert_with(|| survey.decimal_marks(self.column, &self.texts));
                marks.settle(usual).ok_or_else(|| {
                    ambiguous(text, &readings, ["--decimal point", "--decimal comma"])
                })?
            }
        };
        // In comma-separated and JSON files, accept a decimal comma only with `--decimal comma`.
        // The match above reads 1.234 in those files with a decimal point, so one column could
        // otherwise mix both marks.
        if mark == COMMA && given.is_none() && matches!(separator, None | Some(b',')) {
            let cause = format!("`{text}` is a number only with `--decimal comma`");
            return Err(Error::invalid(cause));
        }
        if given.is_none() && !is_plain(&readings[mark]) {
            self.note(NUMBER_NOTES[mark]);
        }
        Ok(readings[mark].take())
    }

    fn instant<'a>(&mut self, text: &'a str) -> Result<Option<Cow<'a, str>>> {
        let given = self.file.options.date_order;
        let mut readings = spelling::instants(text, given);
        let order = match &readings {
            [Some(_), Some(_)] if given.is_none() && spelling::has_day_before_dot(text) => 0,
            [Some(a), Some(b)] if a == b => return Ok(readings[0].take()),
            [None, None] => return Ok(None),
            [_, None] => 0,
            [None, _] => 1,
            _ => self.file.survey()?.date_order(self.column).ok_or_else(|| {
                ambiguous(text, &readings, ["--date-order dmy", "--date-order mdy"])
            })?,
        };
        if given.is_none() {
            self.note(DATE_NOTES[order]);
        }
        Ok(readings[order].take())
    }

    fn note(&mut self, text: &'static str) {
        if std::mem::replace(&mut self.last_note, text) != text {
            self.file.source.note(text);
        }
    }
}

fn ambiguous(text: &str, readings: &Readings, [first, second]: [&str; 2]) -> Error {
    let [a, b] = readings.each_ref().map(|reading| reading.as_deref().unwrap_or(""));
    Error::invalid(format!("`{text}` is ambiguous: give `{first}` for {a}, or `{second}` for {b}"))
}

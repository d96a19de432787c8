//! Parsing a cell of a CSV or JSON Lines file as a value of its column's type.

use std::borrow::Cow;
use std::sync::Arc;

use growler::{Error, PrimitiveType as T, Remedy, Result, Value};

use super::names::text_columns;
use super::null_words::is_null_word;
use super::plain::Plain;
use super::reader::FileReader;
use super::row::{Cell, Fault, Form, shortened};
use super::spelling::{self, COMMA, POINT, Readings};
use super::survey::{Marks, Survey};
use crate::options::{DecimalMark, ReadOptions};
use crate::times::{Time, has_dates};

const NUMBER_NOTES: [&str; 2] = [
    "numbers are read with a decimal point, as 1,234.5",
    "numbers are read with a decimal comma, as 1.234,5",
];
const DATE_NOTES: [&str; 2] =
    ["dates are read with the day first", "dates are read with the month first"];

/// Reads the cells of one column of one block.
pub(super) struct ValueReader {
    reader: Arc<FileReader>,
    /// The column's index and name in the file.
    index: usize,
    key: String,
    /// The column's name in the table.
    name: String,
    // These settings are copied here because every value needs them, and a copy saves following
    // pointers.
    has_own_nulls: bool,
    has_zone: bool,
    decimal: Option<DecimalMark>,
    separator: Option<u8>,
    // The survey's findings for this column. Each is cached when it is first needed.
    marks: Option<Marks>,
    date_order: Option<Option<usize>>,
    words_in_text_are_null: Option<bool>,
    /// The last note sent. Remembering it saves checking, for every value, whether the file has
    /// already sent that note.
    last_note: &'static str,
    has_noted_null_word: bool,
}

impl ValueReader {
    pub(super) fn new(reader: Arc<FileReader>, index: usize, key: &str, name: &str) -> Self {
        let options = &reader.file.source().context.options;
        Self {
            index,
            key: key.to_owned(),
            name: name.to_owned(),
            has_own_nulls: !options.null.is_empty(),
            has_zone: options.timezone.is_some(),
            decimal: options.decimal,
            separator: reader.file.separator(),
            marks: None,
            date_order: None,
            words_in_text_are_null: None,
            last_note: "",
            has_noted_null_word: false,
            reader,
        }
    }

    fn options(&self) -> &ReadOptions {
        &self.reader.file.source().context.options
    }

    /// Parses the cell as a plain number. Returns `None` if it is not one, or if its meaning may
    /// depend on the options or on the rest of the file.
    #[inline(always)]
    pub(super) fn plain_number(&self, cell: Cell) -> Option<Plain> {
        let number = Plain::parse(cell.text)?;
        let has_point = number.after_point == 0
            || cell.form == Form::Json
            || match self.decimal {
                Some(mark) => mark == DecimalMark::Point,
                None => !number.could_be_grouped() || self.assumes_point(cell),
            };
        (has_point && !self.could_be_own_null(cell)).then_some(number)
    }

    /// Returns the cell as a date or time of type `ty`, if it is in ISO 8601 and needs no option.
    #[inline]
    pub(super) fn plain_time(&self, ty: &T, cell: Cell) -> Option<i64> {
        let is_plain = cell.text.as_bytes().get(4) == Some(&b'-') && !self.has_zone;
        let value =
            (is_plain && !self.could_be_own_null(cell)).then(|| Value::parse(ty, cell.text))?;
        value.ok()?.as_ref().as_integer()?.try_into().ok()
    }

    /// Whether the cell still has to be compared with the user's words for null. An unquoted CSV
    /// field has been compared already.
    #[inline]
    fn could_be_own_null(&self, cell: Cell) -> bool {
        self.has_own_nulls && cell.form != Form::Bare
    }

    /// Whether to assume a decimal point in a value such as 1.234, which is valid with either
    /// decimal mark. True for a JSON string, and for an unquoted field of a comma-separated file.
    #[inline]
    fn assumes_point(&self, cell: Cell) -> bool {
        cell.form == Form::JsonString || (cell.form == Form::Bare && self.separator == Some(b','))
    }

    /// Returns the file's survey, and the position of this column in it.
    fn survey(&self) -> Result<(Arc<Survey>, usize), Fault> {
        let survey = self.reader.file.known_survey().ok_or(Fault::NeedsSurvey)?;
        let changed = || Fault::BadFile(Error::invalid("it changed while it was being read"));
        let position = survey.position(self.index, &self.key).ok_or_else(changed)?;
        Ok((survey, position))
    }

    /// Whether the cell is null. Outside string columns, a word such as `NA` counts as null. So
    /// does blank text, except in string and binary columns.
    pub(super) fn is_null(&mut self, ty: Option<&T>, cell: Cell) -> Result<bool, Fault> {
        let text = cell.text.trim();
        let is_word = || !self.has_own_nulls && is_null_word(text);
        Ok(match (cell.form, ty) {
            (Form::Absent | Form::Null, _) => true,
            (Form::Bare, Some(T::String)) if is_word() && !self.options().keep_null_words => {
                self.is_null_in_text(text)?
            }
            (_, Some(T::String)) | (Form::JsonString, Some(T::Variant)) => false,
            (Form::Quoted, Some(T::Variant)) if text == "null" => false,
            _ if text.is_empty() => ty != Some(&T::Binary),
            _ if is_word() => {
                if !std::mem::replace(&mut self.has_noted_null_word, true) {
                    self.note(&format!("`{text}` is null in columns that are not text"), "null");
                }
                true
            }
            _ => self.options().null.iter().any(|word| word == text),
        })
    }

    fn is_null_in_text(&mut self, word: &str) -> Result<bool, Fault> {
        if let Some(is_null) = self.words_in_text_are_null {
            return Ok(is_null);
        }
        let (survey, position) = self.survey()?;
        let is_null = survey.null_words.mean_null(position);
        let wording = self.options().wording;
        let (verdict, fix) = match is_null {
            true => ("is null", format!("{} keeps it", wording.of("keep_null_words"))),
            false => (
                "stays text",
                format!("{} makes it null", wording.set("null", format!("'{word}'"))),
            ),
        };
        self.reader
            .file
            .source()
            .note(&format!("`{word}` {verdict} in column `{}`; {fix}", self.name));
        Ok(*self.words_in_text_are_null.insert(is_null))
    }

    pub(super) fn read(&mut self, ty: &T, cell: Cell) -> Result<Value, Fault> {
        let text = cell.text.trim();
        let plain = match ty {
            _ if cell.form == Form::Json && *ty != T::Boolean => None,
            T::Int | T::Long | T::Float | T::Double | T::Decimal { .. } => self.number(cell)?,
            _ if has_dates(ty) => self.instant(text)?,
            T::Time => spelling::clock_of_24_hours(text),
            T::Boolean => match text.to_ascii_lowercase().as_str() {
                "1" | "t" | "y" | "yes" => Some("true".into()),
                "0" | "f" | "n" | "no" => Some("false".into()),
                _ => None,
            },
            _ => None,
        };
        let times = &self.reader.file.source().context.times;
        if has_dates(ty)
            && plain.is_none()
            && let Some(value) = times.number(ty, text)
        {
            return Ok(value?);
        }
        let plain = plain.as_deref().unwrap_or(text);
        if has_dates(ty)
            && self.has_zone
            && let Some(time) = Time::of_iso(plain)
        {
            return Ok(times.store(ty, time, || shortened(text))?);
        }
        Value::parse(ty, plain).or_else(|error| {
            let mut cause = error.message().replacen(plain, &shortened(text), 1);
            if has_dates(ty) && spelling::has_short_year(text) {
                cause += "; years need four digits";
            }
            let error = Error::invalid(cause);
            match (ty, Value::parse_floor(ty, plain)) {
                (T::Time | T::Timestamp | T::Timestamptz, Ok((floor, false))) => {
                    let value =
                        Value::from_integer(ty, floor).filter(|_| self.options().truncate_nanos);
                    value.ok_or_else(|| error.with_remedy(Remedy::TruncateNanos).into())
                }
                _ => Err(error.into()),
            }
        })
    }

    fn number<'a>(&mut self, cell: Cell<'a>) -> Result<Option<Cow<'a, str>>, Fault> {
        let text = cell.text.trim();
        let given = self.decimal;
        let wording = self.options().wording;
        let is_plain = |reading: &Option<Cow<str>>| reading.as_deref() == Some(text);
        let mut readings = spelling::numbers(text, given);
        let mark = match &readings {
            [None, None] if given.is_some() && text.contains(['.', ',']) => {
                let option = wording.of("decimal");
                let cause = format!("`{text}` is not a number with the mark that {option} gives");
                return Err(Error::invalid(cause).into());
            }
            [point, comma] if point == comma => return Ok(readings[POINT].take()),
            [_, None] => POINT,
            [None, _] => COMMA,
            [point, _] if is_plain(point) && self.assumes_point(cell) => POINT,
            [point, _] => {
                let usual = (is_plain(point) && self.separator != Some(b';')).then_some(POINT);
                let options = || ["point", "comma"].map(|mark| wording.set("decimal", mark));
                self.marks()?.settle(usual).ok_or_else(|| ambiguous(text, &readings, options()))?
            }
        };
        // In comma-separated and JSON files, accept a decimal comma only if the user gave it. The
        // match above reads 1.234 in those files with a decimal point, so one column could
        // otherwise mix both marks.
        if mark == COMMA && given.is_none() && matches!(self.separator, None | Some(b',')) {
            let cause =
                format!("`{text}` is a number only with {}", wording.set("decimal", "comma"));
            return Err(Error::invalid(cause).into());
        }
        if given.is_none() && !is_plain(&readings[mark]) {
            self.note_once(NUMBER_NOTES[mark], "decimal");
        }
        Ok(readings[mark].take())
    }

    fn marks(&mut self) -> Result<Marks, Fault> {
        if let Some(marks) = self.marks {
            return Ok(marks);
        }
        let (survey, position) = self.survey()?;
        let names = if self.separator.is_some() { &self.reader.names } else { &survey.names };
        let of_file = || survey.file_marks(&text_columns(self.reader.target.fields(), names));
        let of_file = *self.reader.marks.get_or_init(of_file);
        Ok(*self.marks.insert(survey.decimal_marks(position, of_file)))
    }

    fn instant<'a>(&mut self, text: &'a str) -> Result<Option<Cow<'a, str>>, Fault> {
        let given = self.options().date_order;
        let mut readings = spelling::instants(text, given);
        let order = match &readings {
            [Some(_), Some(_)] if given.is_none() && spelling::has_day_before_dot(text) => 0,
            [Some(a), Some(b)] if a == b => return Ok(readings[0].take()),
            [None, None] => return Ok(None),
            [_, None] => 0,
            [None, _] => 1,
            _ => {
                let wording = self.options().wording;
                let options = || ["dmy", "mdy"].map(|order| wording.set("date_order", order));
                self.date_order()?.ok_or_else(|| ambiguous(text, &readings, options()))?
            }
        };
        if given.is_none() {
            self.note_once(DATE_NOTES[order], "date_order");
        }
        Ok(readings[order].take())
    }

    fn date_order(&mut self) -> Result<Option<usize>, Fault> {
        if let Some(order) = self.date_order {
            return Ok(order);
        }
        let (survey, position) = self.survey()?;
        Ok(*self.date_order.insert(survey.date_order(position)))
    }

    fn note_once(&mut self, text: &'static str, option: &str) {
        if std::mem::replace(&mut self.last_note, text) != text {
            self.note(text, option);
        }
    }

    fn note(&self, text: &str, option: &str) {
        self.reader
            .file
            .source()
            .note(&format!("{text} {}", self.options().wording.see(&[option])));
    }
}

fn ambiguous(text: &str, readings: &Readings, [first, second]: [String; 2]) -> Fault {
    let [a, b] = readings.each_ref().map(|reading| reading.as_deref().unwrap_or(""));
    let cause = format!("`{text}` is ambiguous: give {first} for {a}, or {second} for {b}");
    Fault::BadFile(Error::invalid(cause))
}

//! Inferring a column's type from its values in a CSV or JSON Lines file. The values also show the
//! decimal mark (point or comma) and the date order (day first or month first).

use growler::{Field, PrimitiveType as T, Result, Type, Value};

use super::digits::Digits;
use super::json;
use super::null_words::is_null_word;
use super::plain::Plain;
use super::row::{Cell, Form, shortened};
use super::spelling::{self, POINT, Readings};
use crate::options::{DecimalMark, ReadOptions};
use crate::times::has_zone;

/// JSON that nests deeper than `MAX_DEPTH` is stored as text. So are objects that have more than
/// `MAX_FIELDS` different keys between them.
const MAX_DEPTH: usize = 32;
const MAX_FIELDS: usize = 1000;

/// One flag for each of two rival formats, such as day first and month first. A format's flag is
/// set once a value fits that format and not the other.
#[derive(Clone, Copy, Default)]
pub(super) struct Votes([bool; 2]);

impl Votes {
    pub(super) fn only(convention: usize) -> Self {
        Self([convention == 0, convention == 1])
    }

    fn count(&mut self, [first, second]: &Readings) {
        self.add(Self([second.is_none(), first.is_none()]));
    }

    pub(super) fn add(&mut self, other: Self) {
        self.0 = [self.0[0] || other.0[0], self.0[1] || other.0[1]];
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == [false; 2]
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self.is_empty() { other } else { self }
    }

    pub(super) fn winner(self) -> Option<usize> {
        (self.0[0] != self.0[1]).then_some(self.0[1].into())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Evidence {
    /// The digit counts of the column's numbers: first as read with a decimal point, then as read
    /// with a decimal comma.
    numbers: Option<[Digits; 2]>,
    instants: Option<Instants>,
    has_booleans: bool,
    has_times: bool,
    element: Option<Box<Evidence>>,
    fields: Option<Vec<(String, Evidence)>>,
    /// The evidence from cells whose text is JSON, such as the cells of a struct column in a CSV
    /// file. It is gathered only if the load may add fields to structs.
    in_json: Option<Box<Evidence>>,
    pub(super) typed_values: u64,
    pub(super) texts: u64,
    /// The line number and text of the first value that can only be a string.
    pub(super) first_text: Option<(u64, String)>,
    pub(super) decimal_marks: Votes,
    /// Whether a value has dots between groups of digits, like 192.168.100.200. The value may be an
    /// address or a code, so it does not count as evidence that other columns use a decimal comma.
    pub(super) has_dotted_groups: bool,
    pub(super) date_orders: Votes,
}

#[derive(Clone, Copy, Default)]
struct Instants {
    has_clock: bool,
    has_zone: bool,
    has_nanos: bool,
}

impl Instants {
    fn of(iso: &str) -> Option<Self> {
        let (_, is_exact) = Value::parse_floor(&T::Timestamp, iso).ok()?;
        let has_clock = iso.bytes().any(|byte| byte == b':');
        Some(Self { has_clock, has_zone: has_zone(iso), has_nanos: !is_exact })
    }

    fn add(&mut self, other: Self) {
        self.has_clock |= other.has_clock;
        self.has_zone |= other.has_zone;
        self.has_nanos |= other.has_nanos;
    }

    fn ty(self) -> T {
        match (self.has_zone, self.has_nanos) {
            _ if !self.has_clock => T::Date,
            (false, false) => T::Timestamp,
            (false, true) => T::TimestampNs,
            (true, false) => T::Timestamptz,
            (true, true) => T::TimestamptzNs,
        }
    }
}

/// A value's line number and JSON nesting depth, and the options for parsing its file.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) options: &'a ReadOptions,
    pub(super) line: u64,
    pub(super) depth: usize,
}

impl Evidence {
    /// Adds one value to the evidence. Returns true if the value is a null word, such as `NA`.
    #[inline]
    pub(super) fn see(&mut self, cell: Cell, place: Place) -> Result<bool> {
        if matches!(cell.form, Form::Absent | Form::Null) {
            return Ok(false);
        } else if self.see_plain(cell, place).is_some() {
            self.typed_values += 1;
            return Ok(false);
        }
        self.see_any(cell, place).map(|()| is_null_word(cell.text.trim()))
    }

    /// The fast path: records a plain number or an ISO 8601 date, as most values are. Returns
    /// `None` for any other value.
    #[inline]
    fn see_plain(&mut self, cell: Cell, place: Place) -> Option<()> {
        if cell.text.as_bytes().get(4) == Some(&b'-') && cell.form != Form::Json {
            let instants = Instants::of(cell.text)?;
            self.instants.get_or_insert_default().add(instants);
            return Some(());
        }
        let number = Plain::parse(cell.text).filter(|it| !it.is_padded())?;
        let digits = Digits::of_plain(number)?;
        let mark = place.options.decimal;
        let mut with_comma = digits;
        match cell.form {
            Form::JsonString => return None,
            _ if cell.form == Form::Json || number.after_point == 0 => {}
            _ if mark == Some(DecimalMark::Comma) => return None,
            _ if mark.is_none() && number.could_be_grouped() => with_comma = digits.as_grouped(),
            _ => self.decimal_marks.add(Votes::only(POINT)),
        }
        self.add_numbers([digits, with_comma]);
        Some(())
    }

    fn see_any(&mut self, cell: Cell, place: Place) -> Result<()> {
        let text = cell.text.trim();
        if place.options.add_columns && cell.form != Form::Json && text.starts_with(['[', '{']) {
            // Ignore a parse error: the column may be ordinary text, and then `in_json` is unused.
            _ = self.in_json.get_or_insert_default().see(Cell { form: Form::Json, text }, place);
        }
        let is_typed = match cell.form {
            Form::Absent | Form::Null => return Ok(()),
            Form::Json => self.see_json(text, place)?,
            Form::JsonString => self.see_non_finite(text) || self.see_time(text, place),
            _ if text.is_empty() => return Ok(()),
            _ if place.options.null.is_empty() && is_null_word(text) => {
                return Ok(());
            }
            _ => {
                self.see_number(text, place)
                    || self.see_boolean(text)
                    || self.see_non_finite(text)
                    || self.see_time(text, place)
            }
        };
        if is_typed {
            self.typed_values += 1;
        } else {
            self.texts += 1;
            self.first_text.get_or_insert_with(|| (place.line, shortened(text)));
        }
        Ok(())
    }

    fn see_json(&mut self, text: &str, place: Place) -> Result<bool> {
        let inside = Place { depth: place.depth + 1, ..place };
        if !text.starts_with(['[', '{']) {
            if !self.see_boolean(text) {
                self.add_numbers([Digits::of(text); 2]);
            }
        } else if place.depth == MAX_DEPTH || self.texts > 0 {
            return Ok(false);
        } else if text.starts_with('[') {
            let element = self.element.get_or_insert_default();
            for item in json::parts(text)? {
                element.see(item.cell(), inside)?;
            }
            self.date_orders.add(element.date_orders);
        } else {
            let fields = self.fields.get_or_insert_default();
            for (index, [key, value]) in json::parts(text)?.as_chunks().0.iter().enumerate() {
                let Some(field) = entry(fields, &key.text, index) else { return Ok(false) };
                field.see(value.cell(), inside)?;
                self.date_orders.add(field.date_orders);
            }
        }
        Ok(true)
    }

    fn see_boolean(&mut self, text: &str) -> bool {
        let is_boolean = text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        self.has_booleans |= is_boolean;
        is_boolean
    }

    fn see_non_finite(&mut self, text: &str) -> bool {
        let is_non_finite = spelling::is_non_finite(text);
        if is_non_finite {
            self.add_numbers([Digits::non_finite(); 2]);
        }
        is_non_finite
    }

    fn see_number(&mut self, text: &str, place: Place) -> bool {
        if !text.ends_with(|c: char| c.is_ascii_digit()) {
            return false;
        }
        let readings = spelling::numbers(text, place.options.decimal);
        let Some(number) = readings.iter().flatten().next() else { return false };
        match readings[0].is_none() && !text.contains(',') && place.options.decimal.is_none() {
            true => self.has_dotted_groups = true,
            false => self.decimal_marks.count(&readings),
        }
        // Values such as 007, +4790000000 and 900 100 200 are probably codes or phone numbers.
        // Treat them as text, since a number would lose the leading 0, the + or the spaces.
        let is_whole = || !number.contains('.');
        let is_code = matches!(number.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
            || (text.starts_with('+') && is_whole())
            || (number.len() > 6 && text.contains(' ') && is_whole());
        if !is_code {
            let first = Digits::of(number.trim_start_matches('+'));
            let second = readings[1].as_ref().filter(|second| *second != number);
            self.add_numbers([first, second.map_or(first, |it| Digits::of(it))]);
        }
        !is_code
    }

    #[inline]
    fn add_numbers(&mut self, [point, comma]: [Digits; 2]) {
        let numbers = self.numbers.get_or_insert_default();
        numbers[0].add(point);
        numbers[1].add(comma);
    }

    fn see_time(&mut self, text: &str, place: Place) -> bool {
        if text.len() < 8 || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return false;
        }
        let readings = spelling::instants(text, place.options.date_order);
        if let Some(instants) = readings.iter().flatten().find_map(|iso| Instants::of(iso)) {
            self.date_orders.count(&readings);
            self.instants.get_or_insert_default().add(instants);
            return true;
        }
        let is_time = text.as_bytes()[2] == b':' && Value::parse(&T::Time, text).is_ok();
        self.has_times |= is_time;
        is_time
    }

    /// Keeps only the digit counts for the file's decimal `mark`: 0 for a point, or 1 for a comma.
    /// Call this before merging with another file's evidence, since that file may use the other
    /// mark.
    pub(super) fn settle_decimal_mark(&mut self, mark: Option<usize>) {
        if let (Some(numbers), Some(mark)) = (&mut self.numbers, mark) {
            *numbers = [numbers[mark]; 2];
        }
    }

    /// Adds the evidence of later values.
    pub(crate) fn merge(&mut self, other: &Self) {
        other.numbers.into_iter().for_each(|numbers| self.add_numbers(numbers));
        other.instants.into_iter().for_each(|it| self.instants.get_or_insert_default().add(it));
        self.has_booleans |= other.has_booleans;
        self.has_times |= other.has_times;
        self.texts += other.texts;
        self.typed_values += other.typed_values;
        self.first_text = self.first_text.take().or_else(|| other.first_text.clone());
        self.decimal_marks.add(other.decimal_marks);
        self.has_dotted_groups |= other.has_dotted_groups;
        self.date_orders.add(other.date_orders);
        if let Some(in_json) = &other.in_json {
            self.in_json.get_or_insert_default().merge(in_json);
        }
        if let Some(element) = &other.element {
            self.element.get_or_insert_default().merge(element);
        }
        if let Some(others) = &other.fields {
            let fields = self.fields.get_or_insert_default();
            for (index, (name, other)) in others.iter().enumerate() {
                match entry(fields, name, index) {
                    Some(field) => field.merge(other),
                    None => self.texts += 1,
                }
            }
        }
    }

    /// Returns the evidence for a column that is known to hold JSON, even if it is in a CSV file.
    pub(super) fn as_json(&self) -> &Self {
        self.in_json.as_deref().unwrap_or(self)
    }

    pub(crate) fn has_values(&self) -> bool {
        self.typed_values + self.texts > 0
    }

    /// Whether the column has values, and all are numbers, dates or the like.
    pub(super) fn is_typed(&self) -> bool {
        self.typed_values > 0 && self.texts == 0
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.numbers.is_some()
    }

    pub(super) fn is_text(&self) -> bool {
        self.ty() == T::String.into()
    }

    pub(super) fn is_whole_but_double(&self) -> bool {
        self.ty() == T::Double.into()
            && self.numbers.is_some_and(|it| it.into_iter().all(Digits::are_whole))
    }

    /// Returns the type that holds every value without loss, or `string` if the values are of
    /// different kinds, such as numbers and dates.
    pub(crate) fn ty(&self) -> Type {
        let field = |(name, it): &(String, Self)| Field::new(0, name, it.ty(), false);
        let number = |[mut point, comma]: [Digits; 2]| {
            point.add(comma);
            point.ty().into()
        };
        let kinds = [
            self.numbers.map(number),
            self.instants.map(|instants| instants.ty().into()),
            self.has_booleans.then(|| T::Boolean.into()),
            self.has_times.then(|| T::Time.into()),
            self.element.as_ref().map(|element| Type::list(0, element.ty(), false)),
            self.fields.as_ref().map(|fields| match fields.is_empty() {
                true => T::String.into(),
                false => Type::Struct(fields.iter().map(field).collect()),
            }),
        ];
        let mut kinds = kinds.into_iter().flatten();
        match (kinds.next(), kinds.next()) {
            (Some(only), None) if self.texts == 0 => only,
            _ => T::String.into(),
        }
    }
}

/// Finds or adds the field `name`, which is probably at position `guess`. Returns `None` if there
/// would be too many fields.
fn entry<'a>(
    fields: &'a mut Vec<(String, Evidence)>,
    name: &str,
    guess: usize,
) -> Option<&'a mut Evidence> {
    let guess = fields.get(guess).filter(|(known, _)| known == name).map(|_| guess);
    let position = guess.or_else(|| fields.iter().position(|(known, _)| known == name));
    if position.is_none() && fields.len() < MAX_FIELDS {
        fields.push((name.to_owned(), Evidence::default()));
        return fields.last_mut().map(|(_, field)| field);
    }
    Some(&mut fields[position?].1)
}

//! Converting formulas to the types that a filter's functions and comparisons need. A formula is a
//! typed expression: a column, a constant, or a function of other formulas.

use growler_format::{Error, PrimitiveType as T, Result, Value};

use crate::formula::{
    DatePart, Formula, Function, Interval, NANOS_PER_DAY, Node, Zone, exact_type,
};

/// Converts two formulas to one type that can hold both.
pub(super) fn to_common_type(left: Formula, right: Formula) -> Result<[Formula; 2]> {
    let can_be_time = |side: &Formula| side.is_time() || side.ty == T::String;
    let is_bytes = |side: &Formula| matches!(side.ty, T::Binary | T::Fixed(_));
    Ok(match (&left.ty, &right.ty) {
        (T::Decimal { scale: a, .. }, T::Decimal { scale: b, .. }) => {
            let scale = *a.max(b);
            [left.at_scale(scale)?, right.at_scale(scale)?]
        }
        (a, b) if a == b || (is_bytes(&left) && is_bytes(&right)) => [left, right],
        _ if left.is_number() && right.is_number() => {
            [left.into_double("")?, right.into_double("")?]
        }
        (T::Date, T::String) | (T::String, T::Date) => [left.into_date("")?, right.into_date("")?],
        _ if can_be_time(&left) && can_be_time(&right) => {
            [left.into_timestamp("")?, right.into_timestamp("")?]
        }
        _ => {
            let [left, right] = [left.described(), right.described()];
            return Err(Error::invalid(format!("{left}, cannot be compared with {right}")));
        }
    })
}

/// In these conversions, `caller` names the SQL function or operator that needs the conversion. It
/// appears only in error messages.
impl Formula {
    pub(super) fn is_time(&self) -> bool {
        matches!(self.ty, T::Date | T::TimestampNs | T::TimestamptzNs)
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self.ty, T::Decimal { .. } | T::Float | T::Double)
    }

    fn described(&self) -> String {
        let kind = match &self.ty {
            _ if self.is_number() => "number".to_owned(),
            T::TimestampNs | T::TimestamptzNs => "timestamp".to_owned(),
            other => other.to_string(),
        };
        format!("`{self}`, a {kind}")
    }

    pub(super) fn wrong_type(&self, caller: &str, needed: &str) -> Error {
        let hint = match self.is_time() && matches!(caller, "+" | "-") {
            true => "; a time moves by an interval, as in ts - INTERVAL '7 days'",
            false => "",
        };
        Error::invalid(format!("`{caller}` needs {needed}, but has {}{hint}", self.described()))
    }

    /// Wraps this string formula in `function`, which parses the string as type `ty`. A literal
    /// that fails to parse is an error now. A column value that fails to parse becomes null when
    /// the filter runs.
    pub(super) fn parsed(self, ty: T, function: Function) -> Result<Self> {
        let written = self.to_string();
        match Self::call(ty, function, [self])? {
            Self { node: Node::Constant(None), ty } => {
                let what =
                    if ty == T::TimestampNs { "time, such as '2026-03-14'" } else { "number" };
                Err(Error::invalid(format!("{written} is not a valid {what}")))
            }
            read => Ok(read),
        }
    }

    fn at_scale(mut self, wanted: u8) -> Result<Self> {
        while let T::Decimal { scale, .. } = self.ty
            && scale < wanted
        {
            let places = (wanted - scale).min(18);
            let rescale = Function::Rescale(10_i64.pow(places.into()));
            self = Self::call(exact_type(scale + places), rescale, [self])?;
        }
        Ok(self)
    }

    pub(super) fn into_double(self, caller: &str) -> Result<Self> {
        match self.ty {
            T::Decimal { scale, .. } => Self::call(T::Double, Function::ToDouble(scale), [self]),
            T::Float => Self::call(T::Double, Function::ToDouble(0), [self]),
            T::Double => Ok(self),
            _ => Err(self.wrong_type(caller, "a number")),
        }
    }

    pub(super) fn into_timestamp(self, caller: &str) -> Result<Self> {
        match (&self.ty, &self.node) {
            (T::TimestampNs | T::TimestamptzNs, _) => Ok(self),
            (T::Date, _) => {
                Self::call(T::TimestampNs, Function::Rescale(NANOS_PER_DAY as i64), [self])
            }
            (T::String, node) => {
                let is_zoned = matches!(node, Node::Constant(Some(text)) if has_zone(text));
                let time = self.parsed(T::TimestampNs, Function::ReadTime)?;
                Ok(if is_zoned { Self { ty: T::TimestamptzNs, ..time } } else { time })
            }
            _ => Err(self.wrong_type(caller, "a date or timestamp")),
        }
    }

    pub(super) fn into_date(self, caller: &str) -> Result<Self> {
        match self.ty {
            T::Date => Ok(self),
            _ => Self::call(T::Date, Function::Date, [self.into_timestamp(caller)?]),
        }
    }

    pub(super) fn part(self, part: DatePart, caller: &str) -> Result<Self> {
        let time = match (&self.ty, part) {
            (T::Time, DatePart::Hour | DatePart::Minute | DatePart::Second) => {
                Self::call(T::TimestampNs, Function::Rescale(1000), [self])?
            }
            _ => self.into_timestamp(caller)?,
        };
        let scale = if part == DatePart::Epoch { 9 } else { 0 };
        Self::call(exact_type(scale), Function::Extract(part), [time])
    }

    pub(super) fn shifted(self, interval: Interval) -> Result<Self> {
        let time = self.into_timestamp("INTERVAL")?;
        Self::call(time.ty.clone(), Function::Shift(interval), [time])
    }

    pub(super) fn at_zone(self, zone: Zone) -> Result<Self> {
        let time = self.into_timestamp("AT TIME ZONE")?;
        let is_local = |part: &&Self| matches!(part.node, Node::Call(Function::Local(_), _));
        match (&time.ty, &time.node) {
            (T::TimestampNs, &Node::Constant(Some(Value::Decimal(local)))) => {
                Ok(Self::constant(T::TimestamptzNs, Value::Decimal(zone.instant_of(local))))
            }
            _ if time.parts().iter().any(is_local) => {
                Err(Error::invalid(format!("`{time}` is already the time in a zone")))
            }
            _ if zone.is_utc() => Ok(Self { ty: T::TimestampNs, ..time }),
            _ => Self::call(T::TimestampNs, Function::Local(zone), [time]),
        }
    }
}

/// Whether the timestamp string `time` includes a zone. The check appends `Z` and parses the
/// result, which fails if the string already had a zone.
fn has_zone(time: &Value) -> bool {
    let text = time.as_ref().to_text(&T::String);
    text.contains(':') && Value::parse_floor(&T::TimestampNs, &(text + "Z")).is_err()
}

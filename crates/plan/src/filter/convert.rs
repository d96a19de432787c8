//! Bringing formulas to the types that functions and comparisons need.

use growler_format::{Error, PrimitiveType as T, Result, Value};

use crate::formula::{Formula, Function, Interval, NANOS_PER_DAY, Node, Part, Zone, exact};

/// Two formulas in the one type that holds both.
pub(super) fn alike(left: Formula, right: Formula) -> Result<[Formula; 2]> {
    let is_timely = |it: &Formula| it.is_time() || it.ty == T::String;
    let is_bytes = |it: &Formula| matches!(it.ty, T::Binary | T::Fixed(_));
    Ok(match (&left.ty, &right.ty) {
        (T::Decimal { scale: a, .. }, T::Decimal { scale: b, .. }) => {
            let scale = *a.max(b);
            [left.at_scale(scale)?, right.at_scale(scale)?]
        }
        (a, b) if a == b || (is_bytes(&left) && is_bytes(&right)) => [left, right],
        _ if left.is_number() && right.is_number() => [left.double("")?, right.double("")?],
        (T::Date, T::String) | (T::String, T::Date) => [left.date("")?, right.date("")?],
        _ if is_timely(&left) && is_timely(&right) => [left.time("")?, right.time("")?],
        _ => {
            let (left, right) = (left.described(), right.described());
            return Err(Error::invalid(format!("{left}, cannot be compared with {right}")));
        }
    })
}

/// Conversions. `user` names the function that needs one, for its error.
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

    pub(super) fn is_not(&self, user: &str, needed: &str) -> Error {
        let hint = match self.is_time() && matches!(user, "+" | "-") {
            true => "; a time moves by an interval, as in ts - INTERVAL '7 days'",
            false => "",
        };
        Error::invalid(format!("`{user}` needs {needed}, but has {}{hint}", self.described()))
    }

    /// A literal that cannot be read is a mistake, while such a value in a row is null.
    pub(super) fn read(self, ty: T, function: Function) -> Result<Self> {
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
            self = Self::call(exact(scale + places), rescale, [self])?;
        }
        Ok(self)
    }

    pub(super) fn double(self, user: &str) -> Result<Self> {
        match self.ty {
            T::Decimal { scale, .. } => Self::call(T::Double, Function::ToDouble(scale), [self]),
            T::Float => Self::call(T::Double, Function::ToDouble(0), [self]),
            T::Double => Ok(self),
            _ => Err(self.is_not(user, "a number")),
        }
    }

    pub(super) fn time(self, user: &str) -> Result<Self> {
        match (&self.ty, &self.node) {
            (T::TimestampNs | T::TimestamptzNs, _) => Ok(self),
            (T::Date, _) => {
                Self::call(T::TimestampNs, Function::Rescale(NANOS_PER_DAY as i64), [self])
            }
            (T::String, node) => {
                let is_zoned = matches!(node, Node::Constant(Some(text)) if has_zone(text));
                let time = self.read(T::TimestampNs, Function::ReadTime)?;
                Ok(if is_zoned { Self { ty: T::TimestamptzNs, ..time } } else { time })
            }
            _ => Err(self.is_not(user, "a date or timestamp")),
        }
    }

    pub(super) fn date(self, user: &str) -> Result<Self> {
        match self.ty {
            T::Date => Ok(self),
            _ => Self::call(T::Date, Function::Date, [self.time(user)?]),
        }
    }

    pub(super) fn part(self, part: Part, user: &str) -> Result<Self> {
        let time = match (&self.ty, part) {
            (T::Time, Part::Hour | Part::Minute | Part::Second) => {
                Self::call(T::TimestampNs, Function::Rescale(1000), [self])?
            }
            _ => self.time(user)?,
        };
        Self::call(exact(if part == Part::Epoch { 9 } else { 0 }), Function::Extract(part), [time])
    }

    pub(super) fn shifted(self, interval: Interval) -> Result<Self> {
        let time = self.time("INTERVAL")?;
        Self::call(time.ty.clone(), Function::Shift(interval), [time])
    }

    pub(super) fn at_zone(self, zone: Zone) -> Result<Self> {
        let time = self.time("AT TIME ZONE")?;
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

/// A time that names its zone no longer reads with another after it.
fn has_zone(time: &Value) -> bool {
    let text = time.as_ref().to_text(&T::String);
    text.contains(':') && Value::parse_floor(&T::TimestampNs, &(text + "Z")).is_err()
}

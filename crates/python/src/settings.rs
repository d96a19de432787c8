//! Keyword arguments, and how they set the library's builders. `None` leaves a default alone.

use std::fmt::Display;
use std::time::Duration;

use growler::{Error, WriteOptions};
use growler_shell::parse;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::call::Call;
use crate::errors::exception;

/// The keyword arguments of one call.
pub(crate) struct Settings<'py>(Bound<'py, PyDict>);

impl<'py> FromPyObject<'_, 'py> for Settings<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast::<PyDict>()?.to_owned()))
    }
}

impl<'py> Settings<'py> {
    pub(crate) fn py(&self) -> Python<'py> {
        self.0.py()
    }

    pub(crate) fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let Some(value) = self.0.get_item(name)?.filter(|it| !it.is_none()) else {
            return Ok(None);
        };
        value.extract().map(Some).map_err(|error: T::Error| {
            let error: PyErr = error.into();
            let cause = error.value(self.py());
            match error.is_instance_of::<PyTypeError>(self.py()) {
                true => PyTypeError::new_err(format!("{name}: {cause}")),
                false => misfit(name, cause),
            }
        })
    }

    pub(crate) fn required<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.get(name)?.ok_or_else(|| PyTypeError::new_err(format!("{name}: it cannot be None")))
    }

    pub(crate) fn is(&self, name: &str) -> PyResult<bool> {
        Ok(self.get(name)?.unwrap_or(false))
    }

    pub(crate) fn parsed<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> PyResult<Option<T>> {
        self.get::<String>(name)?
            .map(|text| parse(&text).map_err(|cause| misfit(name, cause)))
            .transpose()
    }

    /// Starts to apply the settings to `builder`.
    pub(crate) fn on<B>(&self, builder: B) -> Applying<'_, 'py, B> {
        Applying { settings: self, builder: Ok(builder) }
    }

    pub(crate) fn write_options(&self, call: &Call) -> PyResult<WriteOptions> {
        let missing = self.missing()?;
        self.on(missing.into_iter().fold(call.watch(WriteOptions::new()), WriteOptions::missing))
            .set("memory", |it, Memory(bytes)| it.memory(bytes))
            .set("add_columns", WriteOptions::add_columns)
            .set("truncate_nanos", WriteOptions::truncate_nanos)
            .done()
    }

    pub(crate) fn missing(&self) -> PyResult<Option<growler::Missing>> {
        self.parsed("missing", |text| match text {
            "keep" => Ok(growler::Missing::Keep),
            "null" => Ok(growler::Missing::Null),
            _ => Err("expected \"keep\" or \"null\""),
        })
    }
}

fn misfit(name: &str, cause: impl Display) -> PyErr {
    exception(Error::invalid(format!("{name}: {cause}")))
}

#[must_use]
pub(crate) struct Applying<'a, 'py, B> {
    settings: &'a Settings<'py>,
    builder: PyResult<B>,
}

impl<'py, B> Applying<'_, 'py, B> {
    pub(crate) fn set<T: FromPyObjectOwned<'py>>(
        self,
        name: &str,
        set: impl FnOnce(B, T) -> B,
    ) -> Self {
        let builder = self.builder.and_then(|builder| {
            Ok(match self.settings.get(name)? {
                Some(value) => set(builder, value),
                None => builder,
            })
        });
        Self { builder, ..self }
    }

    pub(crate) fn text(self, name: &str, set: impl FnOnce(B, String) -> B) -> Self {
        self.set(name, set)
    }

    pub(crate) fn names(self, name: &str, set: impl FnOnce(B, Vec<String>) -> B) -> Self {
        self.set(name, |builder, Names(names)| set(builder, names))
    }

    pub(crate) fn each(self, name: &str, set: impl FnMut(B, String) -> B) -> Self {
        self.names(name, |builder, names| names.into_iter().fold(builder, set))
    }

    pub(crate) fn pairs(self, name: &str, set: impl Fn(B, String, String) -> B) -> Self {
        self.set(name, |builder, Pairs(pairs)| {
            pairs.into_iter().fold(builder, |it, (key, value)| set(it, key, value))
        })
    }

    pub(crate) fn flag(self, name: &str, set: impl FnOnce(B) -> B) -> Self {
        self.set(name, |builder, is_on| if is_on { set(builder) } else { builder })
    }

    pub(crate) fn done(self) -> PyResult<B> {
        self.builder
    }
}

/// Declares a newtype that is extracted from a Python value by the given conversion.
macro_rules! argument {
    ($(#[$doc:meta])* $name:ident($inner:ty), |$object:ident| $convert:expr) => {
        $(#[$doc])*
        pub(crate) struct $name(pub(crate) $inner);

        impl FromPyObject<'_, '_> for $name {
            type Error = PyErr;

            fn extract($object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
                $convert.map(Self)
            }
        }
    };
}

argument!(
    /// A number of bytes, or text such as `256MiB`.
    Size(u64),
    |object| by_text(object, parse::size).map(|bytes| bytes as u64)
);
argument!(Memory(usize), |object| by_text(object, parse::memory));
argument!(
    /// A `timedelta`, or text such as `5d`.
    Age(Duration),
    |object| if object.is_instance_of::<PyString>() {
        by_text(object, parse::duration)
    } else {
        object.extract().map_err(|_| invalid("expected a timedelta of zero or more, or text such as 5d"))
    }
);
argument!(
    /// A `datetime`, a `date` or their text, as milliseconds since 1970.
    Time(i64),
    |object| by_text(object, parse::time)
);
argument!(Version(growler::FormatVersion), |object| object
    .extract::<u8>()?
    .try_into()
    .map_err(invalid));
argument!(Curve(growler::Curve), |object| by_text(object, str::parse));
argument!(
    /// One name, or a sequence of them.
    Names(Vec<String>),
    |object| object.extract().map(|name| vec![name]).or_else(|_: PyErr| object.extract())
);
argument!(
    /// A mapping, with its values converted to the text of Iceberg properties: `True` becomes
    /// `true`.
    Pairs(Vec<(String, String)>),
    |object| {
        let pair = |item: PyResult<Bound<'_, PyAny>>| {
            let (key, value): (String, Bound<'_, PyAny>) = item?.extract()?;
            if value.is_none() {
                return Err(invalid(format!("`{key}` cannot be None")));
            }
            Ok((key, value.extract::<bool>().map_or(value.to_string(), |it| it.to_string())))
        };
        object.call_method0("items")?.try_iter()?.map(pair).collect::<PyResult<_>>()
    }
);

fn by_text<T, E: Display>(
    object: Borrowed<'_, '_, PyAny>,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> PyResult<T> {
    parse(object.str()?.to_str()?).map_err(invalid)
}

fn invalid(cause: impl Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

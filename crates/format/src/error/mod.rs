//! The one error type of every Growler crate.

mod remedy;

use std::fmt;

pub use remedy::Remedy;

/// A result whose error is Growler's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms a program can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A filter, schema, option or row given by the caller is wrong.
    InvalidInput,
    /// A file of the table is damaged or breaks the Iceberg spec.
    Corrupt,
    /// A table, snapshot, ref or file does not exist.
    NotFound,
    /// The table or ref to be created exists already.
    AlreadyExists,
    /// The table can be read through this handle, but not changed.
    ReadOnly,
    /// A store or catalog rejected the credentials, or they do not permit the request.
    AccessDenied,
    /// The table uses a feature that Growler lacks.
    Unsupported,
    /// A size limit was exceeded. The error's [`Remedy`] names the limit.
    LimitExceeded,
    /// The commit conflicts with another writer's commit, and was not applied. Repeating the call
    /// plans it afresh, and may succeed.
    Conflict,
    /// An earlier commit has done this work, so nothing was changed.
    AlreadyDone,
    /// The table is not in the state that the call needs, as when a branch has diverged. Repeating
    /// the call will fail again.
    PreconditionFailed,
    /// It is not known whether the commit succeeded. None of its files were deleted.
    CommitUnknown,
    /// Storage or a catalog failed.
    Io,
    /// There was a panic in Growler, or in code that it called. This is a bug, and does not mean
    /// that the table is damaged.
    Internal,
}

/// A failure, with its [kind](Error::kind) and the file, row, column or value at fault.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    row: Option<u64>,
    column: Option<String>,
    value: Option<String>,
    remedy: Option<Remedy>,
    is_unknown_column: bool,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details {
            kind,
            message,
            file: None,
            row: None,
            column: None,
            value: None,
            remedy: None,
            is_unknown_column: false,
            source: None,
        }))
    }

    /// An [`ErrorKind::InvalidInput`] error.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// An [`ErrorKind::Corrupt`] error.
    pub fn corrupt(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An [`ErrorKind::Unsupported`] error.
    pub fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn unknown_column(name: &str, message: impl fmt::Display) -> Self {
        let mut error = Self::invalid(message).in_column(name);
        error.0.is_unknown_column = true;
        error
    }

    /// Names the file at fault, unless one is named already.
    #[must_use]
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// Names the row at fault, counted from 1.
    #[must_use]
    pub fn in_row(mut self, row: u64) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Names the column at fault. If the error already names a column, `column` is added as its
    /// parent: `zip` becomes `address.zip`.
    #[must_use]
    pub fn in_column(mut self, column: impl fmt::Display) -> Self {
        self.0.column = Some(match &self.0.column {
            Some(child) => format!("{column}.{child}"),
            None => column.to_string(),
        });
        self
    }

    /// Records the value at fault, which the message should mention too.
    #[must_use]
    pub fn with_value(mut self, value: impl fmt::Display) -> Self {
        self.0.value = Some(value.to_string());
        self
    }

    /// Records the underlying error, which the message should mention too.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Box::new(source));
        self
    }

    /// Records what the user can do about the error. The error then prints as `MESSAGE; REMEDY`.
    #[must_use]
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Replaces the message, for example to add context, and keeps the other details.
    #[must_use]
    pub fn map_message(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the file, row, column and remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The number of the first input row that the table cannot accept. Rows are counted from 1,
    /// across all the batches of the write.
    pub fn row(&self) -> Option<u64> {
        self.0.row
    }

    /// The column at fault, with dots between the levels of a nested one.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// Whether the cause is that the table lacks [the column](Self::column).
    pub fn is_unknown_column(&self) -> bool {
        self.0.is_unknown_column
    }

    /// The value at fault.
    pub fn value(&self) -> Option<&str> {
        self.0.value.as_deref()
    }

    /// What the user can do about the error, if an option or another operation would help.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.remedy.as_ref()
    }

    /// Formats the error as `Display` does, but lets `word_remedy` supply the text of the remedy.
    pub fn to_string_with(&self, word_remedy: impl FnOnce(&Remedy) -> String) -> String {
        let parts = [
            self.file().map(|file| format!("{file}: ")),
            self.column().map(|column| format!("column `{column}`: ")),
            // An error without a value is about the whole column, so omit the row.
            self.row().zip(self.value()).map(|(row, _)| format!("row {row}: ")),
            Some(self.0.message.clone()),
            self.remedy().map(|remedy| format!("; {}", word_remedy(remedy))),
        ];
        parts.into_iter().flatten().collect()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_string_with(Remedy::to_string))
    }
}

// When `main` returns an error, Rust prints it with `Debug`, so `Debug` must be readable too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let missing = error.kind() == std::io::ErrorKind::NotFound;
        Self::new(if missing { ErrorKind::NotFound } else { ErrorKind::Io }, &error)
            .with_source(error)
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

//! One input file of any format, which is opened when it is first needed.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use growler::{Error, ErrorKind, PrimitiveType, Result, Schema};
use tokio::sync::OnceCell;

use crate::binary::BinaryFile;
use crate::context::{FILES_AT_ONCE, Results};
use crate::merge::same_name;
use crate::options::Format;
use crate::source::{Constant, Contents, Origin, Source};
use crate::target::{Envelope, Piece, Target};
use crate::text::TextFile;

pub(crate) struct InputFile {
    pub(crate) source: Arc<Source>,
    opened: OnceCell<Opened>,
}

#[derive(Clone)]
pub(crate) enum Opened {
    Binary(Arc<BinaryFile>),
    Text(Arc<TextFile>),
}

impl InputFile {
    pub(crate) fn new(source: Source) -> Self {
        Self { source: Arc::new(source), opened: OnceCell::new() }
    }

    async fn open(self: Arc<Self>) -> Result<Opened> {
        let source = self.source.clone();
        let opening = || {
            self.source.context.io.run_blocking(move || {
                let contents = Contents::open(source)?;
                Ok(match contents.format()? {
                    Some(
                        format @ (Format::Parquet | Format::Arrow | Format::Orc | Format::Avro),
                    ) => Opened::Binary(BinaryFile::open(contents, format)?.into()),
                    format => Opened::Text(TextFile::open(contents, format)?.into()),
                })
            })
        };
        self.opened
            .get_or_try_init(opening)
            .await
            .cloned()
            .map_err(|error| error.in_file(&self.source.name))
    }
}

/// Opens several files at once, and returns them in order.
pub(crate) async fn open_all(files: &[Arc<InputFile>]) -> Result<Vec<Opened>> {
    stream::iter(files.to_vec())
        .map(InputFile::open)
        .buffered(FILES_AT_ONCE)
        .boxed()
        .try_collect()
        .await
}

impl Opened {
    pub(crate) fn source(&self) -> &Arc<Source> {
        match self {
            Self::Binary(file) => file.source(),
            Self::Text(file) => file.source(),
        }
    }

    /// Estimates the memory that the whole file would take.
    pub(crate) fn bytes(&self) -> u64 {
        match self {
            Self::Binary(file) => file.decoded_bytes(),
            Self::Text(file) => file.text_bytes(),
        }
    }

    pub(crate) async fn has_column(&self, name: &str) -> Result<bool> {
        match self {
            Self::Binary(file) => Ok(file.fields(&[]).iter().any(|it| same_name(it.name(), name))),
            Self::Text(file) => file.has_column(name).await,
        }
    }

    /// Returns a constant column for each `name=value` folder in the file's path whose name is a column
    /// in `schema`.
    pub(crate) async fn constants(
        &self,
        schema: &Schema,
        envelope: &Envelope,
    ) -> Result<Vec<Constant>> {
        let source = self.source();
        let mut constants = Vec::new();
        for column in source.folder_columns.iter().filter(|it| !envelope.ignores(&it.name)) {
            let name = &column.name;
            let Some(position) = Schema::position(schema.fields(), name)? else {
                match column.origin {
                    Origin::BelowArgument => return Err(schema.unknown(name)),
                    Origin::InArgument => {
                        source.note(&format!("the table has no column for the folder `{name}=`"))
                    }
                    Origin::Elsewhere => {}
                }
                continue;
            };
            let field = &schema.fields()[position];
            if column.is_null_word()
                && field.ty == PrimitiveType::String.into()
                && !self.has_column(name).await?
            {
                source.note(&format!(
                    "`NULL` in the folder `{name}=` stays text, as the column is text"
                ));
            }
            match column.bind(field, &source.context) {
                Ok(constant) => constants.push(constant),
                // The folder's value does not parse as the column's type, as with `day=2026-03` for a
                // date. The file has its own values for the column, so ignore the folder.
                Err(_) if self.has_column(name).await? => {}
                Err(error) => return Err(error),
            }
        }
        Ok(constants)
    }

    /// Fails if the file's columns are known not to fit `target`.
    pub(crate) fn check(&self, target: &Target) -> Result<()> {
        match self {
            Self::Binary(file) => file.check(target),
            Self::Text(file) => file.check(target),
        }
    }

    /// Streams the rows. With `new_only`, the stream ends in an error if the file has changed since
    /// it was found. Otherwise the table would record one version of the file as loaded, but hold
    /// the rows of another.
    pub(crate) fn pieces(self, target: Target) -> Results<Piece> {
        let source = self.source().clone();
        let pieces = match self {
            Self::Binary(file) => file.pieces(target),
            Self::Text(file) => file.pieces(target),
        };
        let changed = std::iter::once_with(move || {
            let has_changed =
                source.context.options.new_only.is_some() && source.stored.has_changed_locally();
            has_changed
                .then(|| Err(Error::new(ErrorKind::Io, "it changed while it was being read")))
        });
        pieces.chain(stream::iter(changed.flatten())).boxed()
    }
}

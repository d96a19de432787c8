//! Parquet, Arrow, ORC and Avro input, whose values already have types.

mod adapt;
mod ipc;
mod orc_avro;
mod parquet;
mod retime;

use std::sync::Arc;

use growler::arrow::array::RecordBatch;
use growler::arrow::datatypes::{Fields, Schema as ArrowSchema};
use growler::{Field, FileFormat, ParquetInput, Result};

use self::adapt::Adapter;
use crate::context::Results;
use crate::options::Format;
use crate::source::{Contents, Source};
use crate::target::{Piece, Target};

/// The approximate ratio of a file's decoded size to its stored size.
const COMPRESSION_RATIO: u64 = 8;

pub(crate) struct BinaryFile {
    contents: Contents,
    fields: Fields,
    encoding: Encoding,
}

enum Encoding {
    /// `footer` is read when the file is opened, and kept only if there is memory to spare.
    Parquet {
        rows: u64,
        footer: Option<ParquetInput>,
    },
    Arrow,
    /// The file is opened again to be read, so that many files need not be open at once.
    OrcAvro {
        format: FileFormat,
        rows: Option<u64>,
    },
}

impl BinaryFile {
    /// Reads the file's schema. The call blocks its thread.
    pub(crate) fn open(contents: Contents, format: Format) -> Result<Self> {
        let context = &contents.source.context;
        let (fields, encoding) = match format {
            Format::Parquet => {
                let file = parquet::read_footer(&contents)?;
                let (fields, rows) = (parquet::fields(&file), file.row_count());
                let footer = Some(file).filter(|it| context.may_keep(it.footer().memory_size()));
                (fields, Encoding::Parquet { rows, footer })
            }
            Format::Orc | Format::Avro => {
                let format = if format == Format::Orc { FileFormat::Orc } else { FileFormat::Avro };
                let file = orc_avro::open(&contents, format)?;
                (
                    file.schema().fields().clone(),
                    Encoding::OrcAvro { format, rows: file.row_count() },
                )
            }
            _ => (ipc::Batches::open(&contents)?.schema().fields().clone(), Encoding::Arrow),
        };
        for field in fields.iter().filter(|it| it.extension_type_name() == Some("pandas.period")) {
            contents.source.note(&format!(
                "column `{}` has pandas periods, stored as their ordinals; `to_timestamp()` gives times",
                field.name()
            ));
        }
        contents.forget_head();
        Ok(Self { fields: context.last_fields.share(fields), contents, encoding })
    }

    pub(crate) fn source(&self) -> &Arc<Source> {
        &self.contents.source
    }

    /// Returns the file's columns, with their names matched to the table's `known` columns.
    pub(crate) fn fields(&self, known: &[Field]) -> Fields {
        self.fields.iter().filter_map(|field| adapt::as_known(field, known)).collect()
    }

    /// The number of rows, if the file records it.
    pub(crate) fn row_count(&self) -> Option<u64> {
        match self.encoding {
            Encoding::Parquet { rows, .. } => Some(rows),
            Encoding::Arrow => None,
            Encoding::OrcAvro { rows, .. } => rows,
        }
    }

    /// Estimates the memory that the file's rows take.
    pub(crate) fn decoded_bytes(&self) -> u64 {
        self.contents.size().saturating_mul(COMPRESSION_RATIO)
    }

    /// Fails if the file's columns do not fit `target`, whatever their values.
    pub(crate) fn check(&self, target: &Target) -> Result<()> {
        let mut fields = self.fields(target.fields()).to_vec();
        fields.retain(|field| !target.ignores(field.name()));
        let schema = Arc::new(ArrowSchema::new(fields));
        growler::conform(&RecordBatch::new_empty(schema), &target.schema, false).map(drop)
    }

    /// Streams the rows in order, while later ones are decoded in the background.
    pub(crate) fn pieces(self: Arc<Self>, target: Target) -> Results<Piece> {
        let adapter = Arc::new(Adapter { source: self.source().clone(), target });
        match &self.encoding {
            Encoding::Parquet { footer, .. } => {
                parquet::pieces(self.clone(), footer.clone(), adapter)
            }
            &Encoding::OrcAvro { format, .. } => {
                self.source().context.clone().in_background(2, move || {
                    Ok(adapter.pieces(orc_avro::batches(&self.contents, format)?, 0))
                })
            }
            Encoding::Arrow => self.source().context.clone().in_background(2, move || {
                Ok(adapter.pieces(ipc::Batches::open(&self.contents)?, 0))
            }),
        }
    }
}

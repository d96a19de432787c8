//! Decoding an ORC file with `orc-rust`.
//!
//! That crate allocates whatever lengths a file claims, and recurses through the file's types even
//! if they form a cycle. Neither running out of memory nor a stack overflow can be caught, so the
//! footers and the streams of lengths are checked here first.

mod footer;
mod lengths;
mod sizes;
mod stripe;
mod types;

use std::sync::Arc;

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use growler_format::{Error, Result};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::stripe::Stripe;

use self::footer::Footer;
use self::types::{as_decoded, convert_leaf, with_nanos};
use super::decoder::{Batches, Decoder, Reading, Section, Source, cut_short};
use super::retype::retyped;
use crate::batch::BatchLimit;
use crate::io::failure::WithKind;

const BATCHES: BatchLimit = BatchLimit { rows: lengths::BATCH_ROWS, bytes: 4 << 20 };
/// The columns of a file in one of Hive's transactional tables.
const ACID_COLUMNS: [&str; 6] =
    ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"];

pub(super) struct OrcFile {
    source: Source,
    footer: Footer,
    schema: SchemaRef,
    stripes: Vec<Section>,
}

impl OrcFile {
    pub(super) fn open(source: Source) -> Result<Self> {
        let footer = Footer::read(&source)?;
        let schema = Arc::new(ArrowSchema::new(types::fields(&footer.types)?));
        if schema.fields().iter().map(|it| it.name()).eq(ACID_COLUMNS) {
            return Err(Error::unsupported(
                "it holds changes to a transactional Hive table, not its rows; export the table from Hive",
            ));
        }
        let mut rows = 0_u64;
        let stripes = footer.metadata.stripe_metadatas().iter().map(|stripe| {
            let first_row = rows;
            rows = rows.saturating_add(stripe.number_of_rows());
            Section { offset: stripe.offset(), first_row, rows: Some(stripe.number_of_rows()) }
        });
        let stripes = stripes.collect();
        if rows != footer.metadata.number_of_rows() {
            return Err(Error::corrupt("its stripes do not have the rows that its footer says"));
        }
        Ok(Self { source, footer, schema, stripes })
    }
}

impl Decoder for OrcFile {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn sections(&self) -> &[Section] {
        &self.stripes
    }

    fn read(&self, index: usize, columns: &[usize], reading: Reading) -> Result<Batches> {
        let metadata = &self.footer.metadata;
        let root = metadata.root_data_type();
        let wanted =
            columns.iter().map(|column| root.children()[*column].data_type().column_index());
        let projected = root.project(&ProjectionMask::roots(root, wanted));
        let info = &metadata.stripe_metadatas()[index];
        let (mut streams, sizes) = stripe::fetch(&self.source, &self.footer, info, &projected)?;
        let batch_rows = BATCHES.rows_of(&sizes, info.number_of_rows());
        let stripe = Stripe::new(&mut streams, metadata, &projected, info).or_corrupt()?;

        let schema = Arc::new(self.schema.project(columns).or_corrupt()?);
        let decoded =
            ArrowSchema::new(Vec::from_iter(schema.fields().iter().map(|it| as_decoded(it))));
        let mut batches =
            NaiveStripeDecoder::new(stripe, decoded.into(), batch_rows).or_corrupt()?;
        let in_nanos = Arc::new(ArrowSchema::new(Vec::from_iter(
            schema.fields().iter().map(|it| with_nanos(it)),
        )));
        let may_be_julian = self.footer.may_be_julian && !reading.is_in_table;
        let mut rows_left = info.number_of_rows();
        let mut next = move || {
            let batch = batches.next().transpose().or_corrupt()?;
            let rows = batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            rows_left = rows_left
                .checked_sub(rows)
                .filter(|left| rows > 0 || *left == 0)
                .ok_or_else(cut_short)?;
            let leaf = |array: &_, target: &_| {
                convert_leaf(array, target, reading.truncate_nanos, may_be_julian)
            };
            let convert = |batch| {
                retyped(&batch, &schema, &leaf).or_else(|error| match reading.keeps_nanos {
                    true => retyped(&batch, &in_nanos, &leaf).map_err(|_| error),
                    false => Err(error),
                })
            };
            batch.map(convert).transpose()
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

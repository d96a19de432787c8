//! Fetching and checking the streams of one ORC stripe.

use std::collections::BTreeMap;
use std::io::{self, Read};

use bytes::{Buf, Bytes};
use growler_format::{Error, ErrorKind, Result};
use orc_rust::compression::Decompressor;
use orc_rust::proto::{StripeFooter, column_encoding, stream, r#type};
use orc_rust::reader::ChunkReader;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::StripeMetadata;

use super::footer::{Footer, unpack};
use super::lengths::Lengths;
use super::sizes::column_sizes;
use crate::batch::ColumnSize;
use crate::io::failure::WithKind;
use crate::orc_avro::decoder::{Source, cut_short};

/// Streams with no more than this between them are fetched in one request.
const GAP_BYTES: u64 = 256 << 10;
/// The most list or map elements in one column of one stripe. `MAX_BYTES` is the most text in one
/// column of one stripe.
const MAX_ITEMS: u64 = 1 << 28;
const MAX_BYTES: u64 = 1 << 32;
/// The limit on a timestamp's encoded fraction of a second: up to a billion nanoseconds, followed
/// by three bits that count trailing zeros.
const MAX_FRACTION: u64 = 1_000_000_000 << 3;

/// The fetched parts of a file, by their offsets.
pub(super) struct Streams(BTreeMap<u64, Bytes>);

/// Fetches the stripe's footer, and the streams of the columns in `wanted`. Also returns estimates
/// of those columns' decoded sizes.
pub(super) fn fetch(
    source: &Source,
    file: &Footer,
    stripe: &StripeMetadata,
    wanted: &RootDataType,
) -> Result<(Streams, Vec<ColumnSize>)> {
    let packed = source.bytes(stripe.footer_offset(), stripe.footer_length())?;
    let footer: StripeFooter = unpack(packed.clone(), file.compression)?;
    let mut located = Vec::new();
    let mut offset = stripe.offset();
    for stream in &footer.streams {
        let start = offset;
        offset = offset.checked_add(stream.length()).ok_or_else(cut_short)?;
        located.extend(
            wanted
                .contains_column_index(stream.column() as usize)
                .then_some((stream, start..offset)),
        );
    }
    if offset != stripe.footer_offset() || footer.columns.len() != file.types.len() {
        return Err(cut_short());
    }

    let mut streams = Streams([(offset, packed)].into());
    located.retain(|(_, range)| !range.is_empty());
    for near in located.chunk_by(|(_, a), (_, b)| b.start - a.end <= GAP_BYTES) {
        let start = near[0].1.start;
        streams.0.insert(start, source.bytes(start, near[near.len() - 1].1.end - start)?);
    }

    let mut all_lengths = vec![Lengths::default(); footer.columns.len()];
    for (stream, range) in &located {
        let column = stream.column() as usize;
        let add_up = || -> Result<Option<Lengths>> {
            let packed = streams.get_bytes(range.start, range.end - range.start)?;
            let mut encoded = Vec::new();
            let mut unpacked =
                Decompressor::new(packed, file.compression, Vec::new()).take(MAX_BYTES);
            unpacked.read_to_end(&mut encoded).or_corrupt()?;
            let is_v2 = matches!(
                footer.columns[column].kind(),
                column_encoding::Kind::DirectV2 | column_encoding::Kind::DictionaryV2
            );
            Ok(Lengths::of(&encoded, is_v2))
        };
        match (stream.kind(), file.types[column].kind()) {
            (stream::Kind::Length, kind) => {
                let lengths = add_up()?.ok_or_else(cut_short)?;
                let is_nested = matches!(kind, r#type::Kind::List | r#type::Kind::Map);
                if lengths.sum > if is_nested { MAX_ITEMS } else { MAX_BYTES } {
                    let cause = "it is damaged, or a column of one ORC stripe has over 4 GiB or 268 million elements";
                    return Err(Error::new(ErrorKind::LimitExceeded, cause));
                }
                all_lengths[column] = lengths;
            }
            // Refuse a negative fraction of a second. ORC does not allow one, and `orc-rust` would
            // read it as centuries.
            (stream::Kind::Secondary, r#type::Kind::Timestamp | r#type::Kind::TimestampInstant)
                if add_up()?.is_none_or(|it| it.sum / MAX_FRACTION > it.count) =>
            {
                return Err(Error::corrupt(
                    "it is damaged, or has a time before 1970 with a negative fraction of a second, as pyarrow writes; save the rows as Parquet",
                ));
            }
            _ => {}
        }
    }
    let is_wanted = |column: &usize| wanted.contains_column_index(*column);
    let columns = Vec::from_iter((0..footer.columns.len()).filter(is_wanted));
    let entries = |column: usize| u64::from(footer.columns[column].dictionary_size());
    if columns.iter().any(|column| entries(*column) > all_lengths[*column].count) {
        return Err(cut_short());
    }
    let described = columns.into_iter().map(|it| (it, all_lengths[it], entries(it) > 0));
    Ok((streams, column_sizes(&file.types, described, stripe.number_of_rows())))
}

impl ChunkReader for Streams {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(offset, part)| offset + part.len() as u64)
    }

    fn get_read(&self, start: u64) -> io::Result<Self::T> {
        self.get_bytes(start, self.len().saturating_sub(start)).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let found = self.0.range(..=start).next_back().and_then(|(offset, part)| {
            Some(part.slice_ref(part.get((start - offset) as usize..)?.get(..length as usize)?))
        });
        found.or((length == 0).then(Bytes::new)).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

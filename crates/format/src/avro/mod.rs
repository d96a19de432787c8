//! The part of Avro that manifests need.
//!
//! General Avro libraries build a tree of values for each record, which takes many times longer
//! than the rest of scan planning. This decoder instead borrows values from the decompressed bytes,
//! and skips unwanted fields. The decoder and the encoder are tested against the `apache-avro`
//! crate, and `benches/avro` compares their speed with that crate's.

mod codec;
mod container;
mod cursor;
mod encoder;
mod rows;
mod schema;

pub use codec::Codec;
pub(crate) use container::{Container, ContainerWriter};
pub(crate) use cursor::{Cursor, Decoded, Malformed};
pub(crate) use encoder::Encoder;
pub use rows::AvroBlocks;
pub(crate) use schema::{Node, RecordField};

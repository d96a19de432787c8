//! The part of Avro that manifests need.
//!
//! General Avro libraries build a tree of values for each record, which takes many times longer
//! than the rest of scan planning. This decoder borrows from the block and skips unwanted fields.
//! The decoder and the encoder are tested against `apache-avro`, and `benches/avro` compares their
//! speed with it.

mod codec;
mod container;
mod cursor;
mod encoder;
mod schema;

pub use codec::Codec;
pub(crate) use container::{Container, ContainerWriter};
pub(crate) use cursor::{Cursor, Decoded, Malformed};
pub(crate) use encoder::Encoder;
pub(crate) use schema::{Node, RecordField};

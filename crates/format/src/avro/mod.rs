//! The part of Avro that manifests need.
//!
//! General Avro libraries build a tree for each record, which costs many times what planning does.
//! This decoder borrows from the block and skips what is not wanted. `benches/avro` compares it,
//! and the encoder, with `apache-avro`, against which both are tested.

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

//! Avro files written and read without Growler.

use std::collections::{BTreeMap, HashMap};

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Reader, Schema, Writer};
use serde_json::{Value as Json, json};

use crate::avro_model::Field;

fn codec(name: &str) -> Codec {
    match name {
        "null" => Codec::Null,
        "deflate" => Codec::Deflate(Default::default()),
        "snappy" => Codec::Snappy,
        _ => Codec::Zstandard(Default::default()),
    }
}

impl Field {
    /// The file that `apache-avro` writes, with three records to a block and no Iceberg header.
    pub(crate) fn written_by_peer(&self, codec_name: &str) -> Vec<u8> {
        let schema = Schema::parse(self.ty.clone()).unwrap();
        let mut writer = Writer::with_codec(&schema, Vec::new(), codec(codec_name)).unwrap();
        for block in self.values.chunks(3) {
            block
                .iter()
                .for_each(|record| _ = writer.unvalidated_append_value_ref(record).unwrap());
            writer.flush().unwrap();
        }
        writer.into_inner().unwrap()
    }

    /// The file with its arrays cut into blocks of two that have negative counts and a size in
    /// bytes, which Avro allows and `apache-avro` does not write for these values.
    pub(crate) fn written_with_sized_blocks(&self) -> Vec<u8> {
        let header = HashMap::from([("avro.schema".into(), self.ty.to_string().into())]);
        let marker = [7; 16];
        let block: Vec<u8> = self.values.iter().flat_map(encode).collect();
        [
            &b"Obj\x01"[..],
            &encode(&Avro::Map(header)),
            &marker,
            &long(self.values.len() as i64),
            &encode(&Avro::Bytes(block)),
            &marker,
        ]
        .concat()
    }
}

fn long(value: i64) -> Vec<u8> {
    let bits = ((value << 1) ^ (value >> 63)) as u64;
    let length = (64 - bits.leading_zeros()).div_ceil(7).max(1);
    (0..length).map(|at| (bits >> (7 * at)) as u8 & 0x7f | u8::from(at + 1 < length) << 7).collect()
}

fn encode(value: &Avro) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&long(bytes.len() as i64), bytes].concat();
    let blocks = |items: Vec<Vec<u8>>| {
        items
            .chunks(2)
            .flat_map(|it| [long(-(it.len() as i64)), sized(&it.concat())])
            .flatten()
            .chain([0])
            .collect()
    };
    match value {
        Avro::Null => Vec::new(),
        Avro::Boolean(value) => vec![(*value).into()],
        Avro::Int(value) => long((*value).into()),
        Avro::Long(value) => long(*value),
        Avro::Enum(index, _) => long((*index).into()),
        Avro::Float(value) => value.to_le_bytes().into(),
        Avro::Double(value) => value.to_le_bytes().into(),
        Avro::Bytes(bytes) => sized(bytes),
        Avro::String(text) => sized(text.as_bytes()),
        Avro::Fixed(_, bytes) => bytes.clone(),
        Avro::Decimal(value) => value.try_into().unwrap(),
        Avro::Union(branch, value) => [long((*branch).into()), encode(value)].concat(),
        Avro::Array(items) => blocks(items.iter().map(encode).collect()),
        Avro::Map(pairs) => blocks(
            pairs
                .iter()
                .map(|(key, value)| [sized(key.as_bytes()), encode(value)].concat())
                .collect(),
        ),
        Avro::Record(fields) => fields.iter().flat_map(|(_, value)| encode(value)).collect(),
        other => panic!("no manifest holds {other:?}"),
    }
}

/// The records that `apache-avro` reads from a file, in a form that ignores the order of fields.
pub(crate) fn read_by_peer(file: &[u8]) -> Vec<Json> {
    fn plain(value: Avro) -> Json {
        match value {
            Avro::Union(_, value) => plain(*value),
            Avro::Array(items) => items.into_iter().map(plain).collect(),
            Avro::Record(fields) => {
                fields.into_iter().map(|(name, value)| (name, plain(value))).collect()
            }
            other => format!("{other:?}").into(),
        }
    }
    Reader::new(file).unwrap().map(|record| plain(record.unwrap())).collect()
}

/// A file's header, which `apache-avro` reads as the map that it is.
pub(crate) fn header(file: &[u8]) -> BTreeMap<String, String> {
    let schema = Schema::parse(json!({"type": "map", "values": "string"})).unwrap();
    let reader = apache_avro::reader::datum::GenericDatumReader::builder(&schema).build().unwrap();
    serde_json::from_value(reader.read_value(&mut &file[4..]).unwrap().try_into().unwrap()).unwrap()
}

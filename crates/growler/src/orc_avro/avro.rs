//! Decoding an Avro file of rows with `arrow-avro`.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{
    DataType as A, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef,
};
use arrow_avro::reader::ReaderBuilder;
use growler_format::{AvroBlocks, Error, PrimitiveType as T, Result};
use serde_json::Value as Json;

use super::decoder::{Batches, Decoder, Reading, Section, Source, cut_short};
use super::retype::{cast_strictly, field, map_type, retyped};
use crate::batch::extension::marked;
use crate::io::failure::WithKind;

const HEADER_BYTES: usize = 64 << 10;
/// The size of one request, and of the records in one batch.
const STEP_BYTES: usize = 4 << 20;

pub(super) struct AvroFile {
    source: Source,
    schema: SchemaRef,
}

impl AvroFile {
    pub(super) fn open(source: Source) -> Result<Self> {
        let mut blocks = blocks(&source, HEADER_BYTES)?;
        let json: Json = blocks.schema().parse().or_corrupt()?;
        let (header, _) = blocks.next_file(0)?;
        let decoded = ReaderBuilder::new().build(&header[..]).or_corrupt()?.schema();
        let fields = Types::default().fields(decoded.fields(), &json)?;
        Ok(Self { source, schema: ArrowSchema::new(fields).into() })
    }
}

impl Decoder for AvroFile {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn sections(&self) -> &[Section] {
        &[Section { offset: 0, first_row: 0, rows: None }]
    }

    fn read(&self, _: usize, columns: &[usize], _: Reading) -> Result<Batches> {
        let mut blocks = blocks(&self.source, STEP_BYTES)?;
        let schema = Arc::new(self.schema.project(columns).or_corrupt()?);
        let columns = columns.to_vec();
        let mut next = move || -> Result<Option<RecordBatch>> {
            let (file, rows @ 1..) = blocks.next_file(STEP_BYTES)? else { return Ok(None) };
            let mut reader =
                ReaderBuilder::new().with_batch_size(rows).build(&file[..]).or_corrupt()?;
            let batch = reader.next().transpose().or_corrupt()?.filter(|it| it.num_rows() == rows);
            let batch = batch.ok_or_else(cut_short)?.project(&columns).or_corrupt()?;
            retyped(&batch, &schema, &cast_strictly).map(Some)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

fn blocks(source: &Source, request_bytes: usize) -> Result<AvroBlocks<impl Read + Send + use<>>> {
    let input = Sequential { source: source.clone(), offset: 0 };
    AvroBlocks::open(BufReader::with_capacity(request_bytes, input), &source.limits)
}

struct Sequential {
    source: Source,
    offset: u64,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.source.size - self.offset).min(buffer.len() as u64);
        let bytes = self.source.bytes(self.offset, length).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += length;
        Ok(bytes.len())
    }
}

/// Completes the Arrow types that `arrow-avro` gives, with details that only the Avro schema has,
/// such as field ids.
#[derive(Default)]
struct Types<'j> {
    named: HashMap<&'j str, &'j Json>,
}

impl<'j> Types<'j> {
    fn fields(&mut self, decoded: &Fields, record: &'j Json) -> Result<Vec<ArrowField>> {
        let declared = record["fields"].as_array().into_iter().flatten();
        let each = decoded.iter().zip(declared).map(|(decoded, declared)| {
            // If Avro does not allow a field's name, Iceberg's writer changes it, and stores the
            // real name in this attribute.
            let name = declared["iceberg-field-name"].as_str().unwrap_or(decoded.name());
            self.field(name, decoded.data_type(), &declared["type"], &declared["field-id"])
        });
        each.collect()
    }

    fn field(&mut self, name: &str, decoded: &A, json: &'j Json, id: &Json) -> Result<ArrowField> {
        let json = self.resolve(json);
        let logical = json["logicalType"].as_str();
        let data_type = match decoded {
            A::Struct(fields) => self.fields(fields, json).map(|it| A::Struct(it.into())),
            A::List(item) => self
                .field("element", item.data_type(), &json["items"], &json["element-id"])
                .map(|item| match item.data_type() {
                    A::Struct(pair) if let (Some("map"), [key, value]) = (logical, &pair[..]) => {
                        map_type(key.as_ref().clone(), value.as_ref().clone())
                    }
                    _ => A::List(item.into()),
                }),
            A::Map(entry, _) if let A::Struct(pair) = entry.data_type() => {
                let value =
                    self.field("value", pair[1].data_type(), &json["values"], &json["value-id"]);
                value.map(|value| map_type(field("key", A::Utf8, json["key-id"].as_i64()), value))
            }
            A::Timestamp(unit, Some(_)) => {
                Ok(A::Timestamp(*unit, (json["adjust-to-utc"] != false).then(|| "UTC".into())))
            }
            A::Dictionary(_, symbols) => Ok((**symbols).clone()),
            A::Union(..) => {
                Err(Error::unsupported("Iceberg has no type for a union of several Avro types"))
            }
            other => Ok(other.clone()),
        };
        let field = field(name, data_type.map_err(|error| error.in_column(name))?, id.as_i64());
        Ok(match logical {
            Some("uuid") => marked(field, &T::Uuid),
            Some("variant") => marked(field, &T::Variant),
            _ => field,
        })
    }

    /// Returns a type's definition, looking through a union with `null` or a reference by name.
    fn resolve(&mut self, json: &'j Json) -> &'j Json {
        let own_name = |name: &'j str| name.rsplit('.').next().unwrap_or(name);
        match json {
            Json::Array(branches) => {
                branches.iter().find(|it| *it != "null").map_or(json, |it| self.resolve(it))
            }
            Json::String(name) => self.named.get(own_name(name)).unwrap_or(&json),
            _ => {
                self.named.extend(json["name"].as_str().map(|name| (own_name(name), json)));
                json
            }
        }
    }
}

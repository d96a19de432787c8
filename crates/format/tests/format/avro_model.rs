//! Manifests and manifest lists as the spec's tables describe them, in `apache-avro` values.

use std::collections::HashMap;

use apache_avro::types::Value as Avro;
use fastrand::Rng;
use growler_format::manifest::{ColumnMetrics, DataFile, FileFormat, ManifestEntry, ManifestFile};
use growler_format::{FormatVersion, Value};
use serde_json::{Value as Json, json};

/// One field, with its value in each record.
pub(crate) struct Field {
    id: i32,
    name: String,
    pub(crate) ty: Json,
    pub(crate) values: Vec<Avro>,
}

/// Lays records out as the spec does or, given a random source, as any writer is free to.
pub(crate) struct Layout(pub(crate) Option<Rng>);

impl Layout {
    fn flip(&mut self) -> bool {
        self.0.as_mut().is_some_and(Rng::bool)
    }

    pub(crate) fn required<T>(
        &mut self,
        id: i32,
        name: &str,
        ty: impl Into<Json>,
        rows: &[T],
        get: impl Fn(&T) -> Avro,
    ) -> Field {
        Field { id, name: name.into(), ty: ty.into(), values: rows.iter().map(get).collect() }
    }

    pub(crate) fn optional<T>(
        &mut self,
        id: i32,
        name: &str,
        ty: impl Into<Json>,
        rows: &[T],
        get: impl Fn(&T) -> Option<Avro>,
    ) -> Field {
        let null_last = self.flip();
        let ty = ty.into();
        let union = if null_last { json!([ty, "null"]) } else { json!(["null", ty]) };
        self.required(id, name, union, rows, |row| {
            let value = get(row);
            Avro::Union(
                (value.is_some() != null_last).into(),
                Box::new(value.unwrap_or(Avro::Null)),
            )
        })
    }

    pub(crate) fn record(
        &mut self,
        id: i32,
        name: &str,
        rows: usize,
        mut fields: Vec<Field>,
    ) -> Field {
        if let Some(random) = &mut self.0 {
            fields.extend((0..random.i32(0..3)).map(|n| stranger(9000 + id * 3 + n, rows, random)));
            random.shuffle(&mut fields);
            fields.iter_mut().filter(|_| random.bool()).for_each(|field| field.name += "_renamed");
        }
        let types: Vec<_> = fields
            .iter()
            .map(|it| json!({"name": it.name, "type": it.ty, "field-id": it.id}))
            .collect();
        let record = |row: usize| {
            Avro::Record(
                fields.iter().map(|it| (it.name.clone(), it.values[row].clone())).collect(),
            )
        };
        Field {
            id,
            name: name.into(),
            ty: json!({"type": "record", "name": format!("r{id}"), "fields": types}),
            values: (0..rows).map(record).collect(),
        }
    }

    fn metric(
        &mut self,
        [id, key_id]: [i32; 2],
        name: &str,
        ty: &str,
        files: &[&DataFile],
        get: fn(&ColumnMetrics) -> Option<Avro>,
    ) -> Field {
        let pair = json!([{"name": "key", "type": "int", "field-id": key_id}, {"name": "value", "type": ty, "field-id": key_id + 1}]);
        let items = json!({"type": "record", "name": format!("k{key_id}"), "fields": pair});
        let backwards = self.flip();
        self.optional(id, name, json!({"type": "array", "items": items}), files, |file| {
            let pair = |it: &ColumnMetrics| {
                Some(Avro::Record(vec![
                    ("key".into(), it.field_id.into()),
                    ("value".into(), get(it)?),
                ]))
            };
            let mut pairs: Vec<_> = file.columns.iter().filter_map(pair).collect();
            if backwards {
                pairs.reverse();
            }
            array(pairs)
        })
    }

    /// `partition` has the Avro type of each partition field.
    pub(crate) fn manifest(
        &mut self,
        version: FormatVersion,
        partition: &[Json],
        entries: &[ManifestEntry],
    ) -> Field {
        let files = &entries.iter().map(|entry| &entry.file).collect::<Vec<_>>();
        let rows = entries.len();
        let tuple = partition
            .iter()
            .enumerate()
            .map(|(at, ty)| {
                self.optional(1000 + at as i32, &format!("p{at}"), ty.clone(), files, |it| {
                    Some(partition_value(it.partition[at].as_ref()?, ty))
                })
            })
            .collect();
        let list = |items: &str| json!({"type": "array", "items": items});
        let format = |it: &&DataFile| {
            if it.format == FileFormat::Puffin { "PUFFIN" } else { "PARQUET" }.into()
        };
        let mut file = vec![
            self.required(100, "file_path", "string", files, |it| it.path.as_str().into()),
            self.required(101, "file_format", "string", files, format),
            self.record(102, "partition", rows, tuple),
            self.required(103, "record_count", "long", files, |it| it.record_count.into()),
            self.required(104, "file_size_in_bytes", "long", files, |it| it.file_size.into()),
            self.metric([108, 117], "column_sizes", "long", files, |it| it.size.map(Avro::Long)),
            self.metric([109, 119], "value_counts", "long", files, |it| {
                it.value_count.map(Avro::Long)
            }),
            self.metric([110, 121], "null_value_counts", "long", files, |it| {
                it.null_count.map(Avro::Long)
            }),
            self.metric([137, 138], "nan_value_counts", "long", files, |it| {
                it.nan_count.map(Avro::Long)
            }),
            self.metric([125, 126], "lower_bounds", "bytes", files, |it| bytes(&it.lower_bound)),
            self.metric([128, 129], "upper_bounds", "bytes", files, |it| bytes(&it.upper_bound)),
            self.optional(131, "key_metadata", "bytes", files, |it| bytes(&it.key_metadata)),
            self.optional(132, "split_offsets", list("long"), files, |it| {
                array(it.split_offsets.clone())
            }),
            self.optional(140, "sort_order_id", "int", files, |it| it.sort_order_id.map(Avro::Int)),
        ];
        let mut entry =
            vec![self.required(0, "status", "int", entries, |it| Avro::Int(it.status as i32))];
        if version == FormatVersion::V1 {
            file.push(
                self.required(105, "block_size_in_bytes", "long", files, |_| Avro::Long(64 << 20)),
            );
            entry.push(
                self.required(1, "snapshot_id", "long", entries, |it| {
                    it.snapshot_id.unwrap().into()
                }),
            );
        } else {
            file.extend([
                self.required(134, "content", "int", files, |it| Avro::Int(it.content as i32)),
                self.optional(135, "equality_ids", list("int"), files, |it| {
                    array(it.equality_ids.to_vec())
                }),
                self.optional(143, "referenced_data_file", "string", files, |it| {
                    it.referenced_data_file.as_deref().map(Into::into)
                }),
            ]);
            entry.extend([
                self.optional(1, "snapshot_id", "long", entries, |it| {
                    it.snapshot_id.map(Avro::Long)
                }),
                self.optional(3, "sequence_number", "long", entries, |it| {
                    it.sequence_number.map(Avro::Long)
                }),
                self.optional(4, "file_sequence_number", "long", entries, |it| {
                    it.file_sequence_number.map(Avro::Long)
                }),
            ]);
        }
        if version == FormatVersion::V3 {
            file.extend([
                self.optional(142, "first_row_id", "long", files, |it| {
                    it.first_row_id.map(Avro::Long)
                }),
                self.optional(144, "content_offset", "long", files, |it| {
                    it.content_offset.map(Avro::Long)
                }),
                self.optional(145, "content_size_in_bytes", "long", files, |it| {
                    it.content_size.map(Avro::Long)
                }),
            ]);
        }
        entry.push(self.record(2, "data_file", rows, file));
        self.record(0, "manifest_entry", rows, entry)
    }

    pub(crate) fn list(&mut self, version: FormatVersion, list: &[ManifestFile]) -> Field {
        let ranges: &Vec<_> = &list.iter().flat_map(|it| it.partitions.iter().flatten()).collect();
        let range = vec![
            self.required(509, "contains_null", "boolean", ranges, |it| it.contains_null.into()),
            self.optional(518, "contains_nan", "boolean", ranges, |it| {
                it.contains_nan.map(Avro::Boolean)
            }),
            self.optional(510, "lower_bound", "bytes", ranges, |it| bytes(&it.lower_bound)),
            self.optional(511, "upper_bound", "bytes", ranges, |it| bytes(&it.upper_bound)),
        ];
        let range = self.record(508, "range", ranges.len(), range);
        let mut rest = range.values.into_iter();
        let grouped: Vec<_> = list
            .iter()
            .map(|it| {
                Some(Avro::Array(rest.by_ref().take(it.partitions.as_ref()?.len()).collect()))
            })
            .collect();
        let mut fields = vec![
            self.required(500, "manifest_path", "string", list, |it| it.path.as_str().into()),
            self.required(501, "manifest_length", "long", list, |it| it.length.into()),
            self.required(502, "partition_spec_id", "int", list, |it| it.spec_id.into()),
            self.required(503, "added_snapshot_id", "long", list, |it| it.added_snapshot_id.into()),
            self.optional(
                507,
                "partitions",
                json!({"type": "array", "items": range.ty}),
                &grouped,
                Clone::clone,
            ),
            self.optional(519, "key_metadata", "bytes", list, |it| bytes(&it.key_metadata)),
        ];
        for (at, status) in ["added", "existing", "deleted"].into_iter().enumerate() {
            let files = |it: &ManifestFile| {
                [it.files.added, it.files.existing, it.files.deleted][at]
                    .map(|count| Avro::Int(count as i32))
            };
            let rows = |it: &ManifestFile| {
                [it.rows.added, it.rows.existing, it.rows.deleted][at].map(Avro::Long)
            };
            fields.push(self.optional(
                504 + at as i32,
                &format!("{status}_files_count"),
                "int",
                list,
                files,
            ));
            fields.push(self.optional(
                512 + at as i32,
                &format!("{status}_rows_count"),
                "long",
                list,
                rows,
            ));
        }
        if version >= FormatVersion::V2 {
            fields.extend([
                self.required(517, "content", "int", list, |it| Avro::Int(it.content as i32)),
                self.required(515, "sequence_number", "long", list, |it| it.sequence_number.into()),
                self.required(516, "min_sequence_number", "long", list, |it| {
                    it.min_sequence_number.into()
                }),
            ]);
        }
        if version == FormatVersion::V3 {
            fields.push(
                self.optional(520, "first_row_id", "long", list, |it| {
                    it.first_row_id.map(Avro::Long)
                }),
            );
        }
        self.record(1, "manifest_file", list.len(), fields)
    }
}

fn bytes(bytes: &Option<impl AsRef<[u8]>>) -> Option<Avro> {
    Some(Avro::Bytes(bytes.as_ref()?.as_ref().to_vec()))
}

fn array(items: Vec<impl Into<Avro>>) -> Option<Avro> {
    (!items.is_empty()).then(|| Avro::Array(items.into_iter().map(Into::into).collect()))
}

fn partition_value(value: &Value, ty: &Json) -> Avro {
    match (value, ty.as_str().or(ty["type"].as_str()).unwrap()) {
        (Value::Boolean(value), _) => Avro::Boolean(*value),
        (Value::Integer(value), "int") => Avro::Int(*value as i32),
        (Value::Integer(value), _) => Avro::Long(*value),
        (Value::Float(value), "float") => Avro::Float(*value as f32),
        (Value::Float(value), _) => Avro::Double(*value),
        (Value::Decimal(value), _) => Avro::Decimal(
            apache_avro::Decimal::new(
                &value.to_be_bytes()[16 - ty["size"].as_u64().unwrap() as usize..],
            )
            .unwrap(),
        ),
        (Value::Bytes(bytes), "fixed") => Avro::Fixed(bytes.len(), bytes.clone()),
        (Value::Bytes(bytes), "string") => Avro::String(String::from_utf8(bytes.clone()).unwrap()),
        (Value::Bytes(bytes), _) => Avro::Bytes(bytes.clone()),
    }
}

/// A field that the spec does not have, which a reader must skip.
fn stranger(id: i32, rows: usize, random: &mut Rng) -> Field {
    let name = format!("stranger{id}");
    let fixed = json!({"type": "fixed", "name": name, "namespace": "other", "size": 3});
    let twice =
        json!([{"name": "a", "type": fixed}, {"name": "b", "type": format!("other.{name}")}]);
    let kinds = [
        (json!("null"), Avro::Null),
        (json!("boolean"), Avro::Boolean(true)),
        (json!("float"), Avro::Float(1.5)),
        (json!(["string", "null", "double"]), Avro::Union(2, Box::new(Avro::Double(2.5)))),
        (json!({"type": "enum", "name": name, "symbols": ["A", "B"]}), Avro::Enum(1, "B".into())),
        (
            json!({"type": "map", "values": {"type": "array", "items": "long"}}),
            Avro::Map(HashMap::from([("k".into(), array(vec![i64::MIN, 0, 300]).unwrap())])),
        ),
        (
            json!({"type": "record", "name": format!("{name}_pair"), "fields": twice}),
            Avro::Record(["a", "b"].map(|it| (it.into(), Avro::Fixed(3, vec![0xff; 3]))).into()),
        ),
    ];
    let (ty, value) = random.choice(kinds).unwrap();
    Field { id, name, ty, values: vec![value; rows] }
}

//! The decoder for manifest entries. It compiles a manifest's Avro schema into a flat list of steps
//! that fill an [`EntryView`]. Fields are recognised by their Iceberg field ids.

use uuid::Uuid;

use super::{Content, EntryView, Status};
use crate::avro::{Cursor, Decoded, Malformed, Node, RecordField};
use crate::partition::PartitionSpec;
use crate::transform::Transform;
use crate::types::PrimitiveType;
use crate::value::ValueRef;
use crate::{Error, Result};

/// The steps that decode one entry.
pub(super) struct Program {
    steps: Vec<Step>,
}

#[derive(Clone)]
struct Step {
    /// For an optional field, the encoded union index that means null.
    null_tag: Option<u8>,
    action: Action,
}

// `repr(u8)` gives the enum a plain tag, so that choosing an action is a single jump.
#[derive(Clone)]
#[repr(u8)]
enum Action {
    Status,
    SnapshotId,
    SequenceNumber,
    FileSequenceNumber,
    Content,
    Path,
    Format,
    Partition { position: usize, node: Node, ty: PrimitiveType },
    RecordCount,
    FileSize,
    Sizes,
    ValueCounts,
    NullCounts,
    NanCounts,
    LowerBounds,
    UpperBounds,
    KeyMetadata,
    SplitOffsets,
    EqualityIds,
    SortOrderId,
    FirstRowId,
    ReferencedDataFile,
    ContentOffset,
    ContentSize,
    Skip(Node),
}

/// A coarse form of a field's Avro type, which is enough to check that an action can decode it.
#[derive(PartialEq)]
enum Shape {
    Integer,
    Bytes,
    Integers,
    IntegerMap,
    BytesMap,
    Other,
}

impl Program {
    pub(super) fn compile(
        entry: &Node,
        spec: &PartitionSpec,
        types: &[PrimitiveType],
    ) -> Result<Self> {
        let mut program = Self { steps: Vec::new() };
        let mut seen = Vec::new();
        program.add_record(entry, spec, types, &mut seen)?;
        match [0, 2, 100, 101, 102, 103, 104].iter().find(|id| !seen.contains(*id)) {
            Some(id) => Err(Error::corrupt(format!("not a manifest: it lacks field {id}"))),
            None => Ok(program),
        }
    }

    /// Returns a copy that reads `fixed` partition values as length-prefixed bytes, or `None` if
    /// the program reads no `fixed` partition value.
    pub(super) fn with_lengths_before_fixed(&self) -> Option<Self> {
        let is_fixed = |step: &Step| {
            matches!(
                step.action,
                Action::Partition { node: Node::Fixed(_), ty: PrimitiveType::Fixed(_), .. }
            )
        };
        let mut steps = self.steps.iter().any(is_fixed).then(|| self.steps.clone())?;
        for step in steps.iter_mut().filter(|step| is_fixed(step)) {
            if let Action::Partition { node, .. } = &mut step.action {
                *node = Node::Bytes;
            }
        }
        Some(Self { steps })
    }

    fn add_record(
        &mut self,
        record: &Node,
        spec: &PartitionSpec,
        types: &[PrimitiveType],
        seen: &mut Vec<i32>,
    ) -> Result<()> {
        for field in record.fields() {
            seen.extend(field.id);
            match (field.id, &field.node) {
                (Some(2), Node::Record(_)) => self.add_record(&field.node, spec, types, seen)?,
                (Some(102), Node::Record(fields)) => self.add_partition(fields, spec, types)?,
                _ => self.add(field, action(field)?),
            }
        }
        Ok(())
    }

    fn add_partition(
        &mut self,
        fields: &[RecordField],
        spec: &PartitionSpec,
        types: &[PrimitiveType],
    ) -> Result<()> {
        let is_stored = |id: i32| fields.iter().any(|field| field.id == Some(id));
        let by_id =
            spec.fields.iter().all(|it| is_stored(it.field_id) || it.transform == Transform::Void);
        // Early v1 writers restarted the partition field ids in each spec, so a manifest's ids may
        // differ from the spec's. In that case, match the fields by position. The manifest and the
        // spec must then have the same number of fields.
        if !by_id && fields.len() != spec.fields.len() {
            let message = format!("its partition fields are not those of spec {}", spec.spec_id);
            return Err(Error::corrupt(message));
        }
        for (index, field) in fields.iter().enumerate() {
            let position = match by_id {
                true => spec.fields.iter().position(|it| Some(it.field_id) == field.id),
                false => Some(index),
            };
            let node = field.node.non_null().clone();
            let action = match position {
                Some(position) => Action::Partition { position, node, ty: types[position].clone() },
                None => Action::Skip(node),
            };
            self.add(field, action);
        }
        Ok(())
    }

    fn add(&mut self, field: &RecordField, action: Action) {
        let null_tag = match &field.node {
            Node::Union(branches) if field.node.non_null() != &field.node => {
                Some(if branches[0] == Node::Null { 0 } else { 2 })
            }
            _ => None,
        };
        self.steps.push(Step { null_tag, action });
    }

    /// Reads the next entry into `entry`, whose optional fields must be empty. `entry` can only
    /// borrow from the block, so it cannot hold a UUID partition value that was parsed from text.
    /// Each such UUID is pushed to `uuids` instead, with the position of its partition field.
    #[inline]
    pub(super) fn run<'a>(
        &self,
        block: &mut Cursor<'a>,
        entry: &mut EntryView<'a>,
        uuids: &mut Vec<(usize, [u8; 16])>,
    ) -> Decoded<()> {
        // Work on a local copy of the cursor, which the compiler can keep in registers.
        let mut cursor = *block;
        for step in &self.steps {
            if let Some(null_tag) = step.null_tag {
                match cursor.array()? {
                    [tag] if tag == null_tag => continue,
                    [0 | 2] => {}
                    _ => return Err(Malformed),
                }
            }
            match &step.action {
                Action::Status => {
                    let statuses = [Status::Existing, Status::Added, Status::Deleted];
                    entry.status = *statuses.get(cursor.length()?).ok_or(Malformed)?;
                }
                Action::SnapshotId => entry.snapshot_id = Some(cursor.long()?),
                Action::SequenceNumber => entry.sequence_number = Some(cursor.long()?),
                Action::FileSequenceNumber => entry.file_sequence_number = Some(cursor.long()?),
                Action::Content => {
                    let contents =
                        [Content::Data, Content::PositionDeletes, Content::EqualityDeletes];
                    entry.content = *contents.get(cursor.length()?).ok_or(Malformed)?;
                }
                Action::Path => entry.path = cursor.bytes()?,
                Action::Format => entry.format = cursor.bytes()?,
                Action::Partition { position, node, ty } => {
                    match partition_value(&mut cursor, node, ty)? {
                        // Some writers store a UUID as text and not as 16 bytes, so parse the text.
                        Some(ValueRef::Bytes(text))
                            if *ty == PrimitiveType::Uuid && text.len() != 16 =>
                        {
                            let uuid = Uuid::try_parse_ascii(text).map_err(|_| Malformed)?;
                            uuids.push((*position, uuid.into_bytes()));
                        }
                        value => entry.partition[*position] = value,
                    }
                }
                Action::RecordCount => entry.record_count = cursor.long()?,
                Action::FileSize => entry.file_size = cursor.long()?,
                Action::Sizes => entry.sizes = integers(&mut cursor, 2)?,
                Action::ValueCounts => entry.value_counts = integers(&mut cursor, 2)?,
                Action::NullCounts => entry.null_counts = integers(&mut cursor, 2)?,
                Action::NanCounts => entry.nan_counts = integers(&mut cursor, 2)?,
                Action::LowerBounds => entry.lower_bounds = bounds(&mut cursor)?,
                Action::UpperBounds => entry.upper_bounds = bounds(&mut cursor)?,
                Action::KeyMetadata => entry.key_metadata = Some(cursor.bytes()?),
                Action::SplitOffsets => entry.split_offsets = integers(&mut cursor, 1)?,
                Action::EqualityIds => entry.equality_ids = integers(&mut cursor, 1)?,
                Action::SortOrderId => entry.sort_order_id = Some(cursor.int()?),
                Action::FirstRowId => entry.first_row_id = Some(cursor.long()?),
                Action::ReferencedDataFile => entry.referenced_data_file = Some(cursor.bytes()?),
                Action::ContentOffset => entry.content_offset = Some(cursor.long()?),
                Action::ContentSize => entry.content_size = Some(cursor.long()?),
                Action::Skip(node) => cursor = skipped(cursor, node)?,
            }
        }
        *block = cursor;
        Ok(())
    }
}

fn action(field: &RecordField) -> Result<Action> {
    let node = field.node.non_null();
    let skip = || Ok(Action::Skip(node.clone()));
    let (needed, action) = match field.id.unwrap_or(-1) {
        0 => (Shape::Integer, Action::Status),
        1 => (Shape::Integer, Action::SnapshotId),
        3 => (Shape::Integer, Action::SequenceNumber),
        4 => (Shape::Integer, Action::FileSequenceNumber),
        100 => (Shape::Bytes, Action::Path),
        101 => (Shape::Bytes, Action::Format),
        103 => (Shape::Integer, Action::RecordCount),
        104 => (Shape::Integer, Action::FileSize),
        108 => (Shape::IntegerMap, Action::Sizes),
        109 => (Shape::IntegerMap, Action::ValueCounts),
        110 => (Shape::IntegerMap, Action::NullCounts),
        125 => (Shape::BytesMap, Action::LowerBounds),
        128 => (Shape::BytesMap, Action::UpperBounds),
        131 => (Shape::Bytes, Action::KeyMetadata),
        132 => (Shape::Integers, Action::SplitOffsets),
        134 => (Shape::Integer, Action::Content),
        135 => (Shape::Integers, Action::EqualityIds),
        137 => (Shape::IntegerMap, Action::NanCounts),
        140 => (Shape::Integer, Action::SortOrderId),
        142 => (Shape::Integer, Action::FirstRowId),
        143 => (Shape::Bytes, Action::ReferencedDataFile),
        144 => (Shape::Integer, Action::ContentOffset),
        145 => (Shape::Integer, Action::ContentSize),
        2 | 102 => return Err(wrong_type(field)),
        _ => return skip(),
    };
    if shape(node) == needed {
        Ok(action)
    } else if *node == Node::Null || matches!(needed, Shape::IntegerMap | Shape::BytesMap) {
        // Skip the field instead of failing the whole manifest. Either its type is null, so it has
        // no value to read, or it holds column metrics, which are optional.
        skip()
    } else {
        Err(wrong_type(field))
    }
}

fn wrong_type(field: &RecordField) -> Error {
    Error::corrupt(format!("the manifest's field `{}` has the wrong Avro type", field.name))
}

fn shape(node: &Node) -> Shape {
    match node {
        Node::Integer => Shape::Integer,
        Node::Bytes => Shape::Bytes,
        Node::Array(item) => match item.fields() {
            [] if **item == Node::Integer => Shape::Integers,
            [key, value] if key.name == "key" && key.node == Node::Integer => match value.node {
                Node::Integer => Shape::IntegerMap,
                Node::Bytes => Shape::BytesMap,
                _ => Shape::Other,
            },
            _ => Shape::Other,
        },
        _ => Shape::Other,
    }
}

// `integers` and `bounds` each skip a field and return its undecoded bytes. They avoid closures,
// because the compiler does not inline them here and would then keep the cursor in memory instead
// of in registers.
#[inline(always)]
fn integers<'a>(cursor: &mut Cursor<'a>, per_item: usize) -> Decoded<Cursor<'a>> {
    let start = *cursor;
    while let items @ 1.. = cursor.block()? {
        cursor.skip_longs(items * per_item)?;
    }
    Ok(start.up_to(*cursor))
}

#[inline(always)]
fn bounds<'a>(cursor: &mut Cursor<'a>) -> Decoded<Cursor<'a>> {
    let start = *cursor;
    while let items @ 1.. = cursor.block()? {
        for _ in 0..items {
            match *cursor.rest {
                // Each item is a field id, a length and the bound. These two arms match bounds of 8
                // and 4 bytes, whose lengths Avro encodes as 16 and 8. Each arm advances by a
                // constant, so the processor can start on the next item before it has loaded this
                // item's length.
                [..0x80, 16, ..] => cursor.take(2 + 8)?,
                [..0x80, 8, ..] => cursor.take(2 + 4)?,
                // Fast path for other short bounds, where the field id and the length take one byte
                // each. The shift undoes the length's zigzag encoding.
                [id, length, ..] if (id | length) < 0x80 => {
                    cursor.take(2 + usize::from(length >> 1))?
                }
                _ => {
                    cursor.long()?;
                    cursor.bytes()?
                }
            };
        }
    }
    Ok(start.up_to(*cursor))
}

fn skipped<'a>(mut cursor: Cursor<'a>, node: &Node) -> Decoded<Cursor<'a>> {
    cursor.skip(node).map(|()| cursor)
}

#[inline(always)]
fn partition_value<'a>(
    cursor: &mut Cursor<'a>,
    node: &Node,
    ty: &PrimitiveType,
) -> Decoded<Option<ValueRef<'a>>> {
    let bytes = match node {
        Node::Null => return Ok(None),
        Node::Integer => return Ok(Some(ValueRef::Integer(cursor.long()?))),
        Node::Boolean => return Ok(Some(ValueRef::Boolean(cursor.array()? != [0]))),
        Node::Float => {
            return Ok(Some(ValueRef::Float(f32::from_le_bytes(cursor.array()?).into())));
        }
        Node::Double => return Ok(Some(ValueRef::Float(f64::from_le_bytes(cursor.array()?)))),
        Node::Bytes => cursor.bytes()?,
        Node::Fixed(length) => cursor.take(*length)?,
        _ => return Err(Malformed),
    };
    match ty {
        PrimitiveType::Decimal { .. } => ValueRef::from_bytes(ty, bytes).ok_or(Malformed).map(Some),
        _ => Ok(Some(ValueRef::Bytes(bytes))),
    }
}

//! Variants in Arrow arrays. A scan returns them as a struct of `metadata` and `value`, under the
//! extension type `arrow.parquet.variant`.

mod from_arrow;
mod shred;
mod unshred;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, NullBufferBuilder, StructArray,
    make_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as A, Field as ArrowField, FieldRef};
use growler_format::variant::{Builder, Variant};
use growler_format::{Error, Result};

pub(super) use from_arrow::to_variants;
pub(crate) use shred::shred;

use super::extension::{METADATA, TYPED_VALUE, VALUE, is_variant, variant_fields};
use crate::io::failure::WithKind;

/// A column of variants, whose rows can be read one by one.
///
/// ```
/// use growler::{Table, TryStreamExt, Variants};
/// use serde_json::json;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let table = Table::create(&folder, "payload variant").property("format-version", 3).await?;
/// table.append_rows([json!({"payload": {"user": {"id": 7}}})]).await?;
///
/// let batch = table.scan().read().try_next().await?.ok_or("no rows")?;
/// let payloads = Variants::new(batch.column(0))?;
/// assert_eq!(payloads.get(0)?.ok_or("null")?.to_json()?, r#"{"user":{"id":7}}"#);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Variants {
    metadata: BinaryArray,
    values: BinaryArray,
    nulls: Option<NullBuffer>,
}

impl Variants {
    /// Whether `field` is marked as holding variants.
    pub fn is_marked(field: &ArrowField) -> bool {
        is_variant(field)
    }

    /// Reads a struct array that has `metadata`, and `value` or `typed_value` or both. Shredded
    /// variants are reassembled.
    pub fn new(array: &dyn Array) -> Result<Self> {
        let group = array.as_struct_opt().filter(|_| is_variant_group(array.data_type()));
        let group = group.ok_or_else(|| {
            Error::invalid(format!("Arrow's {} is no variant", array.data_type()))
        })?;
        let metadata =
            bytes_of(group, METADATA)?.unwrap_or_else(|| BinaryArray::new_null(array.len()));
        let values = match bytes_of(group, VALUE)? {
            Some(values) if group.num_columns() == 2 && is_complete(&values, array.nulls()) => {
                values
            }
            _ => unshred::values(group, &metadata)?,
        };
        match is_complete(&metadata, array.nulls()) {
            true => Ok(Self { metadata, values, nulls: array.nulls().cloned() }),
            false => Err(Error::corrupt("a variant has no metadata")),
        }
    }

    /// Builds a column from encoded variants. Each is its metadata followed by its value, the form
    /// that a [`Value`](crate::Value) holds.
    pub fn from_joined(
        rows: impl IntoIterator<Item = Result<Option<impl AsRef<[u8]>>>>,
    ) -> Result<Self> {
        let mut metadata = BinaryBuilder::new();
        let mut values = BinaryBuilder::new();
        let mut nulls = NullBufferBuilder::new(0);
        for row in rows {
            let row = row?;
            let variant =
                row.as_ref().map(|bytes| Variant::from_joined(bytes.as_ref())).transpose()?;
            push_bytes(&mut metadata, variant.map_or(&[], Variant::metadata))?;
            push_bytes(&mut values, variant.map_or(&[], Variant::value))?;
            nulls.append(variant.is_some());
        }
        Ok(Self { metadata: metadata.finish(), values: values.finish(), nulls: nulls.finish() })
    }

    /// Returns the variant in a row, or `None` if the row is null or past the end.
    pub fn get(&self, row: usize) -> Result<Option<Variant<'_>>> {
        let is_valid =
            row < self.values.len() && self.nulls.as_ref().is_none_or(|it| it.is_valid(row));
        is_valid.then(|| Variant::new(self.metadata.value(row), self.values.value(row))).transpose()
    }

    /// Each row's variant, or `None` for null.
    pub fn iter(&self) -> impl Iterator<Item = Result<Option<Variant<'_>>>> {
        (0..self.values.len()).map(|row| self.get(row))
    }

    /// Returns each variant as JSON text.
    pub fn to_json(&self) -> Result<arrow::array::StringArray> {
        self.iter().map(|variant| variant?.map(Variant::to_json).transpose()).collect()
    }

    /// Converts the column to the Arrow array that a scan would return.
    pub fn into_array(self) -> ArrayRef {
        let columns: Vec<ArrayRef> = vec![Arc::new(self.metadata), Arc::new(self.values)];
        Arc::new(StructArray::new(variant_fields(), columns, self.nulls))
    }
}

/// Whether values of this type are variants as Parquet stores them.
pub(crate) fn is_variant_group(data_type: &A) -> bool {
    fn is_bytes(data_type: &A) -> bool {
        match data_type {
            A::Dictionary(_, values) => is_bytes(values),
            _ => matches!(data_type, A::Binary | A::LargeBinary | A::BinaryView),
        }
    }
    let A::Struct(fields) = data_type else { return false };
    let belongs = |field: &FieldRef| match field.name().as_str() {
        METADATA | VALUE => is_bytes(field.data_type()),
        name => name == TYPED_VALUE,
    };
    fields.len() > 1 && fields.find(METADATA).is_some() && fields.iter().all(belongs)
}

/// Re-encodes the variants at any depth of `array`, so that equal variants have equal bytes.
pub(crate) fn with_canonical_variants(field: &ArrowField, array: &ArrayRef) -> Result<ArrayRef> {
    if is_variant(field) {
        let copy = |variant| {
            let mut builder = Builder::default();
            builder.copy(variant).and_then(|()| builder.finish())
        };
        let variants = Variants::new(array)?;
        let copies = variants.iter().map(|variant| variant?.map(copy).transpose());
        return Variants::from_joined(copies).map(Variants::into_array);
    }
    let (fields, children) = match array.data_type() {
        A::Struct(fields) => (&fields[..], array.as_struct().columns().to_vec()),
        A::List(element) => {
            (std::slice::from_ref(element), vec![array.as_list::<i32>().values().clone()])
        }
        A::Map(entry, _) => {
            (std::slice::from_ref(entry), vec![Arc::new(array.as_map().entries().clone()) as _])
        }
        _ => return Ok(array.clone()),
    };
    let canonical =
        fields.iter().zip(&children).map(|(field, child)| with_canonical_variants(field, child));
    let canonical = canonical.collect::<Result<Vec<_>>>()?;
    if canonical.iter().zip(&children).all(|(new, old)| Arc::ptr_eq(new, old)) {
        return Ok(array.clone());
    }
    let data =
        array.to_data().into_builder().child_data(canonical.iter().map(Array::to_data).collect());
    data.build().map(make_array).or_corrupt()
}

fn bytes_of(group: &StructArray, name: &str) -> Result<Option<BinaryArray>> {
    let bytes = group.column_by_name(name).map(|column| cast(column, &A::Binary).or_corrupt());
    Ok(bytes.transpose()?.map(|bytes| bytes.as_binary().clone()))
}

/// Whether `part` is null only in rows where its enclosing struct is null. `group` is that struct's
/// null buffer.
fn is_complete(part: &BinaryArray, group: Option<&NullBuffer>) -> bool {
    part.nulls()
        .is_none_or(|nulls| nulls.null_count() == 0 || group.is_some_and(|it| it.contains(nulls)))
}

fn push_bytes(column: &mut BinaryBuilder, bytes: &[u8]) -> Result<()> {
    let total = i32::try_from(column.values_slice().len() + bytes.len());
    total.map_err(|_| Error::invalid("its variants exceed the 2 GiB that one batch can hold"))?;
    column.append_value(bytes);
    Ok(())
}

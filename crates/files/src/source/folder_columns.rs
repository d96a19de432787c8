//! Input columns whose values come from Hive-style folder names, as in `month=1/origin=JFK`.

use std::path::{Component, Path};
use std::sync::Arc;

use growler::arrow::array::{
    ArrayRef, NullArray, RecordBatch, RecordBatchOptions, Scalar, StringArray, UInt32Array,
};
use growler::arrow::compute::kernels::cmp::distinct;
use growler::arrow::compute::{cast, take};
use growler::arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use growler::hive::{is_plain, key_and_value, means_null};
use growler::{Error, Field, PrimitiveType as T, Result, Schema, Value, conform};

use super::Stored;
use crate::context::Context;
use crate::merge::same_name;
use crate::options::Wording;
use crate::times::{Time, has_dates};

/// One `name=value` folder in the path of an input file.
#[derive(Clone)]
pub(crate) struct FolderColumn {
    pub(crate) name: String,
    /// The folder's value, or `None` for null.
    value: Option<String>,
    pub(crate) origin: Origin,
}

/// Where a `name=value` folder is, relative to the input path that the user gave as an argument.
/// The farther a folder is from the file, the less likely it is to describe the file's rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The folder is below the argument's path. Its column is treated like a column in the file.
    BelowArgument,
    /// The folder is part of the argument's own path. A new table gets the folder's column. If an
    /// existing table lacks the column, the folder is ignored.
    InArgument,
    /// The folder appears only in the file's canonical path, because of the working folder or a
    /// symbolic link. The folder's value is used only if the table already has the column.
    Elsewhere,
}

impl FolderColumn {
    /// Returns the `name=value` folders in the path of `file`. `argument` is the path that the user
    /// gave: either `file` itself or a folder that contains it.
    pub(super) fn above(file: &Path, argument: &Path, stored: &Stored) -> Result<Vec<Self>> {
        let folder = file.parent().unwrap_or(file);
        let is_here = argument == Path::new(".");
        let below = folder.strip_prefix(argument).ok().or(is_here.then_some(folder));
        let named = if below.is_some() { argument } else { folder };
        let mut columns = Self::in_path(named, Origin::InArgument)?;
        if let Some(below) = below {
            columns.extend(Self::in_path(below, Origin::BelowArgument)?);
        }
        let Some(real_file) = stored.version.location.strip_prefix("file://") else {
            return Ok(columns);
        };
        let mut real_folders = Vec::from_iter(Path::new(real_file).parent().map(Path::to_owned));
        if file.is_symlink() {
            real_folders.insert(0, Path::new(".").join(folder).canonicalize()?);
        }
        for path in &real_folders {
            let mut others = Self::in_path(path, Origin::Elsewhere)?;
            others.retain(|other| !columns.iter().any(|known| known.is_named(&other.name)));
            columns.extend(others);
        }
        Ok(columns)
    }

    fn in_path(path: &Path, origin: Origin) -> Result<Vec<Self>> {
        let mut folders = Vec::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => folders.push(name),
                Component::ParentDir => _ = folders.pop(),
                _ => {}
            }
        }
        let mut columns = Vec::new();
        for folder in folders.into_iter().filter(|name| name.as_encoded_bytes().contains(&b'=')) {
            let folder = folder.to_str().ok_or_else(|| {
                Error::invalid(format!("the name of the folder {} is not UTF-8", folder.display()))
            })?;
            columns.extend(key_and_value(folder).map(|(name, value)| Self { name, value, origin }));
        }
        Ok(columns)
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    /// Whether the value is `NULL`, which is text in a string column but null in any other.
    pub(crate) fn is_null_word(&self) -> bool {
        self.value.as_deref().is_some_and(|text| means_null(&T::Unknown, text))
    }

    /// Parses the folder's value as the type of `field`.
    pub(crate) fn bind(&self, field: &Field, context: &Context) -> Result<Constant> {
        let in_folder = |error: Error| {
            let cause = format!("in the name of its folder, {}", error.message());
            Error::invalid(cause).in_column(&field.name)
        };
        let text = match (&self.value, field.ty.as_primitive()) {
            (None, _) => None,
            (Some(text), Some(ty)) if means_null(ty, text) => None,
            (Some(text), Some(ty)) => Some(as_stored(ty, text, context).map_err(in_folder)?),
            (Some(text), None) => {
                return Err(in_folder(Error::invalid(format!("`{text}` is not a {}", field.ty))));
            }
        };
        let as_default = field
            .ty
            .as_primitive()
            .zip(text.as_ref())
            .and_then(|(ty, text)| Some(Value::parse(ty, text).ok()?.as_ref().to_json(ty)));
        let given: ArrayRef = match text {
            Some(text) => Arc::new(StringArray::from(vec![text])),
            None => Arc::new(NullArray::new(1)),
        };
        let given = RecordBatch::try_from_iter([(&field.name, given)]).map_err(Error::invalid)?;
        let mut optional = field.clone();
        optional.required = false;
        let batch =
            conform(&given, &Schema::new(vec![optional]).into(), false).map_err(in_folder)?;
        Ok(Constant {
            field: batch.schema_ref().fields()[0].clone(),
            value: batch.column(0).clone(),
            as_default: as_default.unwrap_or_default(),
            folder: self.clone(),
            wording: context.options.wording,
        })
    }
}

/// Rewrites a folder's value as the text of the value to store, applying the options for times,
/// such as `timezone` and `epoch`. Other values are returned unchanged.
fn as_stored(ty: &T, text: &str, context: &Context) -> Result<String> {
    let times = &context.times;
    let value = match Time::of_iso(text) {
        _ if !has_dates(ty) => None,
        Some(time) => Some(times.store(ty, time, || text.to_owned())),
        None => times.number(ty, text),
    };
    Ok(value.transpose()?.map_or(text.to_owned(), |value| value.as_ref().to_text(ty)))
}

/// Infers a field for each distinct name in `columns`. A type is chosen only if every value is
/// written in that type's usual form. So `501` makes a long column, but `00501` a string column.
pub(crate) fn infer_folder_fields<'a>(
    columns: impl Iterator<Item = &'a FolderColumn>,
) -> Vec<Field> {
    let mut groups: Vec<Vec<&FolderColumn>> = Vec::new();
    for column in columns {
        match groups.iter_mut().find(|group| group[0].is_named(&column.name)) {
            Some(group) => group.push(column),
            None => groups.push(vec![column]),
        }
    }
    let field = |group: &Vec<&FolderColumn>| {
        let values = || {
            let typed = group.iter().filter(|column| !column.is_null_word());
            typed.filter_map(|column| column.value.as_deref())
        };
        let fits = |ty: &T| values().next().is_some() && values().all(|it| is_plain(ty, it));
        let ty = [T::Long, T::Date, T::Timestamp, T::Boolean].into_iter().find(fits);
        Field::new(0, &group[0].name, ty.unwrap_or(T::String), false)
    };
    groups.iter().map(field).collect()
}

/// A column that has one value in every row of a file, taken from a `name=value` folder.
pub(crate) struct Constant {
    folder: FolderColumn,
    field: FieldRef,
    /// An array of one value.
    value: ArrayRef,
    /// The value in the JSON form of a column default. It fills in for a JSON line that lacks the
    /// column's key.
    pub(crate) as_default: serde_json::Value,
    wording: Wording,
}

impl Constant {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.folder.is_named(name)
    }

    /// Adds the column to `batch`. If the batch already has the column, checks instead that every
    /// row holds the folder's value.
    pub(crate) fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let (schema, mut arrays, _) = batch.into_parts();
        let mut fields = schema.fields().to_vec();
        let exact = fields.iter().position(|field| field.name() == self.field.name());
        match exact.or_else(|| fields.iter().position(|field| self.folder.is_named(field.name()))) {
            Some(index) => self.require_in(&arrays[index])?,
            None => {
                let firsts = UInt32Array::from_value(0, rows);
                arrays.push(take(&self.value, &firsts, None).map_err(Error::invalid)?);
                fields.push(self.field.clone());
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(ArrowSchema::new(fields).into(), arrays, &options)
            .map_err(Error::invalid)
    }

    fn require_in(&self, stored: &ArrayRef) -> Result<()> {
        if self.folder.is_null_word() && stored.logical_null_count() == stored.len() {
            return Ok(());
        }
        let differences = cast(stored, self.value.data_type())
            .and_then(|stored| distinct(&stored, &Scalar::new(&self.value)));
        // If the cast or comparison failed, the file's column has the wrong type. Return no error
        // here, since the `growler` library reports the wrong type when it writes the batch.
        if !differences.is_ok_and(|rows| rows.true_count() > 0) {
            return Ok(());
        }
        let cause = format!(
            "the name of its folder says `{}`, but not every row of the file does; \
             {} stores what the file says",
            self.folder.value.as_deref().unwrap_or("null"),
            self.wording.of("ignore_folder_names")
        );
        Err(Error::invalid(cause).in_column(self.field.name()))
    }
}

//! Input columns whose values come from Hive-style folder names, as in `month=1/origin=JFK`.

use std::path::{Component, Path};

use growler::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, Scalar, UInt32Array};
use growler::arrow::compute::kernels::cmp::distinct;
use growler::arrow::compute::{cast, take};
use growler::arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use growler::hive::{is_plain, key_and_value};
use growler::{Error, Field, PrimitiveType as T, Result, Value, arrow_field};

use super::same_name;
use super::text::single_value;

/// One `name=value` folder in the path of an input file.
#[derive(Clone)]
pub(super) struct FolderColumn {
    pub(super) name: String,
    /// The folder's value, or `None` for null.
    value: Option<String>,
    pub(super) origin: Origin,
}

/// Where a `name=value` folder is, relative to the input path that the user gave as an argument.
/// The farther a folder is from the file, the less likely it is to describe the file's rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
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
    pub(super) fn above(file: &Path, argument: &Path) -> Result<Vec<Self>> {
        let folder = file.parent().unwrap_or(file);
        let below = folder.strip_prefix(argument).ok();
        let named = if below.is_some() { argument } else { folder };
        let mut columns = Self::in_path(named, Origin::InArgument)?;
        if let Some(below) = below {
            columns.extend(Self::in_path(below, Origin::BelowArgument)?);
        }
        let real_folder = Path::new(".").join(folder).canonicalize()?;
        // A pipe such as /dev/fd/63 has no canonical path, so a failure here is not an error.
        let real_file = file.canonicalize().ok();
        for path in [&*real_folder].into_iter().chain(real_file.as_deref().and_then(Path::parent)) {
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

    pub(super) fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    /// Parses the folder's value as the type of `field`.
    pub(super) fn bind(&self, field: &Field) -> Result<Constant> {
        let in_folder = |error: Error| {
            let cause = format!("in the name of its folder, {}", error.message());
            Error::invalid(cause).in_column(&field.name)
        };
        let value = match (&self.value, field.ty.as_primitive()) {
            (None, _) => None,
            (Some(text), Some(ty)) => Some(Value::parse(ty, text).map_err(in_folder)?),
            (Some(text), None) => {
                return Err(in_folder(Error::invalid(format!("`{text}` is not a {}", field.ty))));
            }
        };
        Ok(Constant {
            field: arrow_field(field)?.with_nullable(true).into(),
            value: single_value(field, value)?,
            folder: self.clone(),
        })
    }
}

/// Infers a field for each distinct name in `columns`. A type is chosen only if every value is
/// written in that type's usual form. So `501` makes a long column, but `00501` a string column.
pub(super) fn infer<'a>(columns: impl Iterator<Item = &'a FolderColumn>) -> Vec<Field> {
    let mut groups: Vec<Vec<&FolderColumn>> = Vec::new();
    for column in columns {
        match groups.iter_mut().find(|group| group[0].is_named(&column.name)) {
            Some(group) => group.push(column),
            None => groups.push(vec![column]),
        }
    }
    let field = |group: &Vec<&FolderColumn>| {
        let values = || group.iter().filter_map(|column| column.value.as_deref());
        let fits = |ty: &T| values().next().is_some() && values().all(|it| is_plain(ty, it));
        let ty = [T::Long, T::Date, T::Timestamp, T::Boolean].into_iter().find(fits);
        Field::new(0, &group[0].name, ty.unwrap_or(T::String), false)
    };
    groups.iter().map(field).collect()
}

/// A column that has one value in every row of a file, taken from a `name=value` folder.
pub(super) struct Constant {
    folder: FolderColumn,
    field: FieldRef,
    /// An array of one value.
    value: ArrayRef,
}

impl Constant {
    /// Adds the column to `batch`. If the batch already has the column, checks instead that every
    /// row holds the folder's value.
    pub(super) fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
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
        let differences = cast(stored, self.value.data_type())
            .and_then(|stored| distinct(&stored, &Scalar::new(&self.value)));
        // If the cast or comparison failed, the file's column has the wrong type. Return no error
        // here, since the `growler` library reports the wrong type when it writes the batch.
        if !differences.is_ok_and(|rows| rows.true_count() > 0) {
            return Ok(());
        }
        let cause = format!(
            "the name of its folder says `{}`, but not every row of the file does; \
             `--ignore-folder-names` stores what the file says",
            self.folder.value.as_deref().unwrap_or("null")
        );
        Err(Error::invalid(cause).in_column(self.field.name()))
    }
}

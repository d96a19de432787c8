//! Reading a sorted table's files in an order that spares DataFusion a sort.
//!
//! Files whose bounds do not overlap can be read one after another. So if the files can be divided
//! into one such chain for each execution partition, DataFusion only has to merge the chains.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema as ArrowSchema;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use growler::{FileTask, PrimitiveType, Value};
use growler_format::manifest::DataFile;
use growler_format::{NullOrder, Schema, SortDirection, SortField, SortOrder, Transform, ValueRef};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::TasksByPartition;
use super::ends::has_sound_bounds;

/// The files of a scan, each of which is sorted by the same columns.
#[derive(Debug)]
pub(super) struct SortedFiles {
    order_id: i32,
    /// The leading fields of the table's sort order that are columns of the scan. Never empty.
    keys: Vec<Key>,
    files: Vec<SortedFile>,
}

#[derive(Debug)]
struct Key {
    field_id: i32,
    ty: PrimitiveType,
    /// The column's position in the scan's output.
    position: usize,
    options: SortOptions,
    is_required: bool,
    may_have_nulls: bool,
}

#[derive(Debug)]
struct SortedFile {
    /// Bounds on the first key in the file's first and last rows. `None` stands for null.
    first: Option<Value>,
    last: Option<Value>,
    tasks: Vec<FileTask>,
}

impl SortedFiles {
    /// Returns `None` unless `order` starts with one of the `returned` columns.
    pub(super) fn new(order: &SortOrder, table: &Schema, returned: &ArrowSchema) -> Option<Self> {
        let keys = Vec::from_iter(order.fields.iter().map_while(|it| Key::of(it, table, returned)));
        (!keys.is_empty()).then_some(Self { order_id: order.order_id, keys, files: Vec::new() })
    }

    /// Adds a task that has the metrics of the keys. Returns `None` if its file may not be sorted.
    pub(super) fn with(mut self, task: &FileTask) -> Option<Self> {
        let file = task.file();
        if task.range().start > 0 {
            let same = self.files.last_mut().filter(|it| it.tasks[0].file().path == file.path)?;
            same.tasks.push(task.clone().without_column_metrics());
            return Some(self);
        }
        if file.sort_order_id != Some(self.order_id) || !is_named_by_growler(&file.path) {
            return None;
        }
        self.keys.iter_mut().for_each(|key| key.may_have_nulls |= key.may_be_null_in(file));
        let [first, last] = self.keys[0].ends_of(file)?;
        let tasks = vec![task.clone().without_column_metrics()];
        self.files.push(SortedFile { first, last, tasks });
        Some(self)
    }

    /// Divides the tasks among `partitions`, so that the rows of each are in the `wanted` order.
    /// Returns `None` if the files have another order, or if too many of them overlap.
    pub(super) fn chains(
        &self,
        wanted: &[PhysicalSortExpr],
        partitions: usize,
    ) -> Option<TasksByPartition> {
        if !self.keys.get(..wanted.len())?.iter().zip(wanted).all(|(key, it)| key.gives(it)) {
            return None;
        }
        let key = &self.keys[0];
        let mut files = Vec::from_iter(&self.files);
        files.sort_by(|a, b| {
            key.compare(&a.first, &b.first).then_with(|| key.compare(&a.last, &b.last))
        });
        let mut chains = vec![Chain::default(); partitions];
        for file in files {
            // If two files share a value of the first key, their later keys may be in any order.
            let precedes = |last| match key.compare(last, &file.first) {
                Ordering::Equal => wanted.len() == 1,
                order => order.is_lt(),
            };
            let open = chains.iter_mut().filter(|chain| chain.last.is_none_or(precedes));
            let chain = open.min_by_key(|chain| chain.bytes)?;
            chain.bytes = chain.bytes.saturating_add(file.tasks[0].file().content_bytes());
            chain.last = Some(&file.last);
            chain.tasks.extend_from_slice(&file.tasks);
        }
        Some(Arc::new(chains.into_iter().map(|chain| chain.tasks).collect()))
    }
}

#[derive(Clone, Default)]
struct Chain<'a> {
    tasks: Vec<FileTask>,
    bytes: u64,
    last: Option<&'a Option<Value>>,
}

impl Key {
    fn of(by: &SortField, table: &Schema, returned: &ArrowSchema) -> Option<Self> {
        let id = by.source_id.filter(|_| by.transform == Transform::Identity)?;
        let field = table.fields().iter().find(|field| field.id == id)?;
        let is_descending = by.direction == SortDirection::Desc;
        Some(Self {
            field_id: id,
            ty: field.ty.as_primitive().filter(|ty| has_sound_bounds(ty))?.clone(),
            position: returned.index_of(&field.name).ok()?,
            options: SortOptions::new(is_descending, by.null_order == NullOrder::NullsFirst),
            is_required: field.required,
            may_have_nulls: false,
        })
    }

    fn gives(&self, wanted: &PhysicalSortExpr) -> bool {
        wanted.expr.downcast_ref::<Column>().is_some_and(|it| it.index() == self.position)
            && wanted.options.descending == self.options.descending
            && (wanted.options.nulls_first == self.options.nulls_first || !self.may_have_nulls)
    }

    fn may_be_null_in(&self, file: &DataFile) -> bool {
        !self.is_required && file.metrics(self.field_id).null_count != Some(0)
    }

    /// Returns bounds on the values of a sorted file's first and last rows, if its metrics have any.
    fn ends_of(&self, file: &DataFile) -> Option<[Option<Value>; 2]> {
        let metrics = file.metrics(self.field_id);
        if metrics.null_count == Some(file.record_count) {
            return Some([None, None]);
        }
        let value = |bound: Option<&[u8]>| Some(ValueRef::from_bytes(&self.ty, bound?)?.to_value());
        let mut ends = [Some(value(metrics.lower_bound)?), Some(value(metrics.upper_bound)?)];
        if self.options.descending {
            ends.reverse();
        }
        if self.may_be_null_in(file) {
            ends[usize::from(!self.options.nulls_first)] = None;
        }
        Some(ends)
    }

    fn compare(&self, a: &Option<Value>, b: &Option<Value>) -> Ordering {
        let is_null = a.is_none() || b.is_none();
        let is_reversed = if is_null { !self.options.nulls_first } else { self.options.descending };
        if is_reversed { b.cmp(a) } else { a.cmp(b) }
    }
}

/// Whether a file is named as Growler names its own: a UUID, and then a number. Other files are not
/// taken to be sorted, since some writers have recorded a sort order without sorting the whole file.
fn is_named_by_growler(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.split_at_checked(Hyphenated::LENGTH).is_some_and(|(id, rest)| {
        let number = rest.strip_prefix('-').and_then(|it| it.split(['-', '.']).next());
        Uuid::try_parse(id).is_ok() && number.is_some_and(|it| it.parse::<u64>().is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_writers_names_are_not_growlers() {
        let id = "0b6f3c52-7a51-4d0c-9f43-2f6a1c9e8d77";
        for name in [format!("{id}-00000"), format!("{id}-123456-compacted")] {
            assert!(is_named_by_growler(&format!("data/{name}.parquet")), "{name}");
        }
        for name in [format!("00000-0-{id}-00001"), id.to_owned(), format!("{id}-part"), "é".into()]
        {
            assert!(!is_named_by_growler(&format!("data/{name}.parquet")), "{name}");
        }
    }
}

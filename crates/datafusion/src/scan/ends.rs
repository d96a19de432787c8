//! Narrowing a scan to the files that can hold a column's highest or lowest values.
//!
//! Suppose that a query wants the ten highest rows. If file statistics prove that ten rows have a
//! value of at least `x`, the scan can add the ordinary filter `column >= x`. The files' bounds
//! must be correct for this, but need not be tight.

use datafusion::error::Result;
use futures::TryStreamExt;
use growler::{
    Content, Field, FileTask, Filter, Literal, Predicate, PrimitiveType as T, Scan, Value, col,
};
use growler_format::ValueRef;

use super::read::selectable;
use crate::error::External;

/// One end of a column's sort order: the `rows` rows with the highest or the lowest values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct End {
    pub(crate) column: String,
    pub(crate) is_highest: bool,
    pub(crate) nulls_first: bool,
    pub(crate) rows: usize,
}

/// What a scan's files prove about one [`End`].
struct Proof<'a> {
    end: &'a End,
    field: &'a Field,
    ty: &'a T,
    /// For each file, its bound for the column, and how many non-null values it is sure to return.
    /// The bound is the lower one if the highest values are wanted, and otherwise the upper one.
    files: Vec<(Value, u64)>,
}

/// Returns a filter that keeps each row of `scan` that may be at one of `ends`.
pub(crate) async fn near_ends(scan: Scan, ends: &[End]) -> Result<Filter> {
    let schema = scan.table_schema().external()?.clone();
    let proofs = ends.iter().map(|end| {
        let field = schema.fields().iter().find(|field| field.name == end.column)?;
        let ty = field.ty.as_primitive().filter(|ty| has_sound_bounds(ty))?;
        Some(Proof { end, field, ty, files: Vec::new() })
    });
    let Some(mut proofs) = proofs.collect::<Option<Vec<_>>>() else { return Ok(Filter::default()) };

    let ids = Vec::from_iter(proofs.iter().map(|proof| proof.field.id));
    let mut tasks = scan.split_size(u64::MAX).with_metrics_of(ids).tasks();
    while let Some(task) = tasks.try_next().await.external()? {
        proofs.iter_mut().for_each(|proof| proof.files.extend(proof.of_file(&task)));
    }
    let filters = proofs.into_iter().map(Proof::into_filter).collect::<Option<Vec<_>>>();
    Ok(filters.and_then(|filters| filters.into_iter().reduce(Filter::or)).unwrap_or_default())
}

/// Whether a type's bounds cover all its values, in DataFusion's order. The bounds of floats leave
/// out NaN, and some writers order the bounds of UUIDs wrongly.
pub(super) fn has_sound_bounds(ty: &T) -> bool {
    *ty == T::String || ty.integer_range().is_some()
}

impl Proof<'_> {
    fn of_file(&self, task: &FileTask) -> Option<(Value, u64)> {
        let metrics = task.file().metrics(self.field.id);
        let bound = if self.end.is_highest { metrics.lower_bound } else { metrics.upper_bound };
        let nulls = metrics.null_count.or(self.field.required.then_some(0))?;
        let values = fewest_rows(task)?.checked_sub(nulls.try_into().ok()?)?;
        Some((ValueRef::from_bytes(self.ty, bound?)?.to_value(), values))
    }

    /// Returns a filter that keeps the wanted rows, or `None` if the files are not known to hold
    /// enough rows.
    fn into_filter(mut self) -> Option<Filter> {
        self.files.sort_unstable();
        if self.end.is_highest {
            self.files.reverse();
        }
        let mut proven = 0_u64;
        let (bound, _) = self.files.iter().find(|(_, values)| {
            proven = proven.saturating_add(*values);
            proven >= self.end.rows as u64
        })?;
        let column = || col(selectable(&self.field.name));
        let bound = Literal::stored(self.ty, bound.as_ref());
        let near = if self.end.is_highest { column().ge(bound) } else { column().le(bound) };
        Some(if self.end.nulls_first { near | column().is_null() } else { near })
    }
}

/// Returns the fewest rows that `task`, which covers a whole file, can return. Returns `None` if no
/// minimum is known, as with a residual filter or equality deletes.
fn fewest_rows(task: &FileTask) -> Option<u64> {
    let stored = u64::try_from(task.file().record_count).ok();
    let matching = stored.filter(|_| *task.residual() == Predicate::True)?;
    task.deletes().iter().map(|delete| delete.file()).try_fold(matching, |left, deletes| {
        let positions = u64::try_from(deletes.record_count).ok();
        left.checked_sub(positions.filter(|_| deletes.content == Content::PositionDeletes)?)
    })
}

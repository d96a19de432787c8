//! The column bounds that a Parquet footer cannot give: the bounding box of a geometry, and the
//! bounds of a variant's shredded paths.

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use growler_format::geometry::BoundingBox;
use growler_format::properties::{MetricsMode, Shredding};
use growler_format::variant::{Builder, Contents, Keys, normalized_path};
use growler_format::{Error, PrimitiveType as T, Result, Value};

use super::settings::{Leaf, Settings};
use crate::batch::Scalars;
use crate::batch::extension::{METADATA, TYPED_VALUE, VALUE};

/// The bounds of the values written so far to one column of one file.
pub(super) struct InnerBounds {
    pub(super) field_id: i32,
    kind: Kind,
}

enum Kind {
    Geometry(BoundingBox),
    /// `width` is the most characters in a bound.
    Variant {
        paths: Vec<PathBounds>,
        width: usize,
    },
}

struct PathBounds {
    path: Vec<String>,
    ty: T,
    range: Option<(Value, Value)>,
    /// Whether the path has a NaN, or a value whose type is not `ty`. The spec then allows no
    /// bounds.
    is_mixed: bool,
}

impl InnerBounds {
    pub(super) fn new(leaf: &Leaf, settings: &Settings) -> Option<Self> {
        let MetricsMode::Bounds(width) = leaf.mode else { return None };
        let kind = match leaf.ty {
            _ if leaf.is_repeated => return None,
            T::Geometry { .. } => Kind::Geometry(BoundingBox::default()),
            _ => Kind::Variant { paths: paths(settings.shredded.get(leaf.field_id)?, &[]), width },
        };
        Some(Self { field_id: leaf.field_id, kind })
    }

    /// Adds values of the column, as the file stores them.
    pub(super) fn add(&mut self, column: &ArrayRef) -> Result<()> {
        match &mut self.kind {
            Kind::Geometry(bounds) => {
                column.as_binary::<i32>().iter().flatten().try_for_each(|wkb| bounds.add(wkb))
            }
            Kind::Variant { paths, .. } => {
                paths.iter_mut().try_for_each(|path| path.add(column.as_struct()))
            }
        }
    }

    /// Returns the lower and upper bound. A shredded column gets bounds even if none of its paths
    /// has any, because Spark uses them to tell that its vectorized reader cannot decode the file.
    pub(super) fn finish(self) -> Result<Option<[Vec<u8>; 2]>> {
        let (paths, width) = match self.kind {
            Kind::Geometry(bounds) => return Ok(bounds.to_bounds()),
            Kind::Variant { paths, width } => (paths, width),
        };
        let bounded =
            Vec::from_iter(paths.iter().filter_map(|it| Some((it, it.shortened(width)?))));
        let encode = |side: usize| {
            let mut builder = Builder::default();
            let mut object = builder.value.open();
            for (path, bounds) in &bounded {
                builder.field(&mut object, normalized_path(&path.path));
                match &bounds[side] {
                    Some(bound) => builder.value.scalar(&path.ty, bound.as_ref())?,
                    None => builder.value.null(),
                }
            }
            builder.value.end_object(object).and_then(|()| builder.finish())
        };
        Ok(Some([encode(0)?, encode(1)?]))
    }
}

fn paths(shredding: &Shredding, above: &[String]) -> Vec<PathBounds> {
    match shredding {
        Shredding::Scalar(ty) => {
            vec![PathBounds { path: above.into(), ty: ty.clone(), range: None, is_mixed: false }]
        }
        Shredding::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| paths(field, &[above, std::slice::from_ref(key)].concat()))
            .collect(),
    }
}

impl PathBounds {
    fn add(&mut self, variants: &StructArray) -> Result<()> {
        let metadata = child(variants, METADATA)?.as_binary::<i32>();
        let mut level = variants;
        for step in 0..=self.path.len() {
            let others = child(level, VALUE)?.as_binary::<i32>();
            for (row, other) in
                others.iter().enumerate().filter_map(|(row, other)| Some((row, other?)))
            {
                // An array anywhere along the path counts as mixed, since the spec treats the
                // values within an array of objects as values of the path too.
                self.is_mixed |= match Keys::new(metadata.value(row))?.variant(other)?.contents()? {
                    Contents::Null => false,
                    Contents::Array(_) => true,
                    _ => step == self.path.len(),
                };
            }
            if let Some(key) = self.path.get(step) {
                level = child(child(level, TYPED_VALUE)?.as_struct(), key)?.as_struct();
            }
        }
        let typed = child(level, TYPED_VALUE)?;
        let scalars = Scalars::new(typed);
        self.is_mixed |= scalars.count_nans() > 0;
        let known = self.range.iter().flat_map(|(low, high)| [low.as_ref(), high.as_ref()]);
        let values = (0..typed.len()).filter_map(|row| scalars.get(row)).chain(known);
        self.range = values
            .clone()
            .min()
            .zip(values.max())
            .map(|(low, high)| (low.to_value(), high.to_value()));
        Ok(())
    }

    /// Returns the path's bounds, truncated to `width`, or `None` if the path can have no bounds. A
    /// path without values has null for both bounds.
    fn shortened(&self, width: usize) -> Option<[Option<Value>; 2]> {
        match &self.range {
            _ if self.is_mixed => None,
            None => Some([None, None]),
            Some((low, high)) => Some([
                Some(low.as_ref().shortened_lower_bound(&self.ty, width)),
                Some(high.as_ref().shortened_upper_bound(&self.ty, width)?),
            ]),
        }
    }
}

fn child<'a>(group: &'a StructArray, name: &str) -> Result<&'a ArrayRef> {
    group
        .column_by_name(name)
        .ok_or_else(|| Error::invalid(format!("a shredded variant lacks `{name}`")))
}

//! The test of whether a geometry or geography has a point in a box.

use growler_format::Result;
use growler_format::geometry::Rectangle;
use serde::{Deserialize, Serialize};

/// `intersects_box(column, xmin, ymin, xmax, ymax)`, or its negation. Null passes neither.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct BoxTest {
    pub(crate) rectangle: Rectangle,
    pub(crate) is_on_sphere: bool,
    pub(crate) is_negated: bool,
}

impl BoxTest {
    /// Whether a value passes. Fails if `wkb` is damaged.
    pub fn passes(&self, wkb: &[u8]) -> Result<bool> {
        Ok(self.rectangle.intersects(wkb, self.is_on_sphere)? != self.is_negated)
    }

    /// Whether a row may pass in a file whose column has these `bounds`.
    pub(crate) fn may_pass(&self, bounds: [&[u8]; 2]) -> bool {
        let bounds = Rectangle::from_bounds(bounds, self.is_on_sphere);
        self.is_negated || bounds.is_none_or(|it| it.overlaps(&self.rectangle, self.is_on_sphere))
    }

    pub(super) fn to_sql(&self, column: &str) -> String {
        let Rectangle { x: [west, east], y: [south, north] } = self.rectangle;
        let not = if self.is_negated { "NOT " } else { "" };
        format!("{not}intersects_box({column}, {west}, {south}, {east}, {north})")
    }
}

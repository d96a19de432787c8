//! Values of the types `geometry` and `geography`, which are stored as ISO well-known binary (WKB).
//!
//! ```
//! use growler_format::geometry::{Rectangle, from_wkt, to_wkt};
//!
//! let road = from_wkt("LINESTRING (0 0, 10 10)")?;
//! assert_eq!(to_wkt(&road)?, "LINESTRING(0 0,10 10)");
//! assert!(Rectangle { x: [4.0, 6.0], y: [4.0, 6.0] }.intersects(&road, false)?);
//! assert!(!Rectangle { x: [7.0, 9.0], y: [1.0, 3.0] }.intersects(&road, false)?);
//! # Ok::<(), growler_format::Error>(())
//! ```

mod rectangle;
mod shapes;

pub use rectangle::Rectangle;
use shapes::{MAX_DEPTH, for_each_shape, too_deep};

use crate::{Error, Result};

/// Fails unless `wkb` is one whole geometry.
pub fn check(wkb: &[u8]) -> Result<()> {
    for_each_shape(wkb, &mut |_| {})
}

/// Converts well-known text, such as `POINT (30 10)`, to WKB.
pub fn from_wkt(text: &str) -> Result<Vec<u8>> {
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("it is not well-known text, such as POINT (30 10): {cause}"))
    };
    // Check the depth and the end of the text here, because the `wkt` parser recurses without a
    // limit and ignores what follows the geometry.
    let mut depth = 0_usize;
    for (at, letter) in text.char_indices() {
        depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        } else if letter == ')' && depth == 0 && at + 1 < text.trim_end().len() {
            return Err(refuse(&"it goes on after its end"));
        }
    }
    let geometry: wkt::Wkt<f64> = text.parse().map_err(|cause| refuse(&cause))?;
    let mut bytes = Vec::new();
    let options = wkb::writer::WriteOptions::default();
    wkb::writer::write_geometry(&mut bytes, &geometry, &options).map_err(|cause| refuse(&cause))?;
    check(&bytes).map(|()| bytes)
}

/// Converts WKB to well-known text.
pub fn to_wkt(bytes: &[u8]) -> Result<String> {
    check(bytes)?;
    let mut text = String::new();
    let geometry = wkb::reader::read_wkb(bytes).map_err(Error::corrupt)?;
    wkt::to_wkt::write_geometry(&mut text, &geometry).map_err(Error::corrupt)?;
    Ok(text)
}

/// The lowest and highest X, Y, Z and M among the geometries added so far.
#[derive(Clone, Copy, Debug)]
pub struct BoundingBox {
    /// The lower and the upper corner. NaN stands for a dimension that has no value yet.
    corners: [[f64; 4]; 2],
}

impl Default for BoundingBox {
    fn default() -> Self {
        Self { corners: [[f64::NAN; 4]; 2] }
    }
}

impl BoundingBox {
    /// Grows the box to hold a geometry.
    pub fn add(&mut self, wkb: &[u8]) -> Result<()> {
        let [lower, upper] = &mut self.corners;
        for_each_shape(wkb, &mut |shape| {
            for point in shape.lines.iter().flat_map(|line| line.points()) {
                *lower = std::array::from_fn(|axis| lower[axis].min(point[axis]));
                *upper = std::array::from_fn(|axis| upper[axis].max(point[axis]));
            }
        })
    }

    /// Returns the lower and upper bound in the spec's binary form, or `None` if X or Y has no
    /// value.
    pub fn to_bounds(&self) -> Option<[Vec<u8>; 2]> {
        let known = self.corners[0].map(|value| !value.is_nan());
        let axes = known.iter().rposition(|is_known| *is_known).filter(|_| known[0] && known[1])?;
        Some(
            self.corners
                .map(|corner| corner[..=axes].iter().flat_map(|it| it.to_le_bytes()).collect()),
        )
    }
}

//! Walking through WKB that may be damaged. The `wkb` crate is not safe for that, since it trusts
//! the counts and the nesting depth in its input.

use crate::{Error, Result};

/// The deepest that collections may nest in one geometry.
pub(super) const MAX_DEPTH: usize = 64;

const POINT: u32 = 1;
const LINE_STRING: u32 = 2;
const POLYGON: u32 = 3;
const COLLECTION: u32 = 7;

/// A point, a line string or a polygon.
pub(super) struct Shape<'s, 'a> {
    /// A polygon's rings, or else one line. A point is a line of one point.
    pub(super) lines: &'s [Line<'a>],
    pub(super) is_polygon: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    bytes: &'a [u8],
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Layout {
    is_big_endian: bool,
    /// The positions of the stored coordinates among X, Y, Z and M.
    axes: &'static [usize],
}

impl Line<'_> {
    /// Each point's X, Y, Z and M, with NaN for a coordinate that the point lacks.
    pub(super) fn points(&self) -> impl Iterator<Item = [f64; 4]> + Clone {
        let Layout { is_big_endian, axes } = self.layout;
        let decode = if is_big_endian { f64::from_be_bytes } else { f64::from_le_bytes };
        self.bytes.as_chunks().0.chunks(axes.len()).map(move |stored| {
            let mut point = [f64::NAN; 4];
            axes.iter().zip(stored).for_each(|(axis, bytes)| point[*axis] = decode(*bytes));
            point
        })
    }
}

impl Layout {
    fn number(self, rest: &mut &[u8]) -> Result<u32> {
        let (bytes, after) = rest.split_first_chunk().ok_or_else(not_wkb)?;
        *rest = after;
        Ok(if self.is_big_endian { u32::from_be_bytes(*bytes) } else { u32::from_le_bytes(*bytes) })
    }

    fn line<'a>(self, rest: &mut &'a [u8], points: u32) -> Result<Line<'a>> {
        let length = (points as usize).saturating_mul(8 * self.axes.len());
        Ok(Line { bytes: rest.split_off(..length).ok_or_else(not_wkb)?, layout: self })
    }

    fn counted_line<'a>(self, rest: &mut &'a [u8]) -> Result<Line<'a>> {
        let points = self.number(rest)?;
        self.line(rest, points)
    }
}

pub(super) fn for_each_shape(mut wkb: &[u8], visit: &mut dyn FnMut(Shape<'_, '_>)) -> Result<()> {
    walk(&mut wkb, visit, 0)?;
    if wkb.is_empty() { Ok(()) } else { Err(not_wkb()) }
}

/// Takes one geometry from `rest`, and returns its type code.
fn walk(rest: &mut &[u8], visit: &mut dyn FnMut(Shape<'_, '_>), depth: usize) -> Result<u32> {
    let order = rest.split_off_first().filter(|order| **order <= 1).ok_or_else(not_wkb)?;
    let mut layout = Layout { is_big_endian: *order == 0, axes: &[] };
    let code = layout.number(rest)?;
    layout.axes = match code / 1000 {
        0 => &[0, 1],
        1 => &[0, 1, 2],
        2 => &[0, 1, 3],
        3 => &[0, 1, 2, 3],
        _ if code >> 29 != 0 && code & 0x1fff_fff8 == 0 => {
            return Err(Error::invalid(
                "it is PostGIS's extended WKB; ST_AsBinary gives plain WKB",
            ));
        }
        _ => return Err(not_wkb()),
    };
    match code % 1000 {
        POINT => visit(Shape { lines: &[layout.line(rest, 1)?], is_polygon: false }),
        LINE_STRING => visit(Shape { lines: &[layout.counted_line(rest)?], is_polygon: false }),
        POLYGON => {
            let rings = (0..layout.number(rest)?).map(|_| layout.counted_line(rest));
            visit(Shape { lines: &rings.collect::<Result<Vec<_>>>()?, is_polygon: true })
        }
        4..=COLLECTION if depth == MAX_DEPTH => return Err(too_deep()),
        kind @ 4..=COLLECTION => {
            for _ in 0..layout.number(rest)? {
                // A multipoint's type code is that of its points plus 3, and likewise for
                // multi-line strings and multipolygons.
                if walk(rest, visit, depth + 1)? + 3 != code && kind != COLLECTION {
                    return Err(not_wkb());
                }
            }
        }
        _ => return Err(not_wkb()),
    }
    Ok(code)
}

fn not_wkb() -> Error {
    Error::invalid(
        "it is not a point, line string, polygon or collection in well-known binary (WKB)",
    )
}

pub(super) fn too_deep() -> Error {
    Error::invalid(format!("a geometry nests deeper than {MAX_DEPTH} levels"))
}

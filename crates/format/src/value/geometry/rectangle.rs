//! Testing whether a geometry, or a file's bounding box, intersects a rectangle.

use serde::{Deserialize, Serialize};

use super::shapes::{Line, Shape, for_each_shape};
use crate::Result;

/// An edge on the sphere is approximated by straight steps of at most this many degrees.
const STEP_DEGREES: f64 = 0.05;

type Point = [f64; 2];

/// A rectangle, including its border. On the sphere, X is longitude and Y is latitude, and a
/// rectangle whose first X is greater than its second crosses the antimeridian.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rectangle {
    /// The lowest and highest X. On the sphere, the western and the eastern longitude.
    pub x: [f64; 2],
    /// The lowest and highest Y.
    pub y: [f64; 2],
}

impl Rectangle {
    /// Decodes a file's lower and upper bound. Returns `None` if they do not form a valid
    /// rectangle.
    pub fn from_bounds([lower, upper]: [&[u8]; 2], is_on_sphere: bool) -> Option<Self> {
        let corner = |bytes: &[u8]| match bytes.as_chunks() {
            ([x, y, more @ ..], []) if more.len() <= 2 => Some([*x, *y].map(f64::from_le_bytes)),
            _ => None,
        };
        let ([west, south], [east, north]) = (corner(lower)?, corner(upper)?);
        Some(Self { x: [west, east], y: [south, north] }).filter(|it| it.is_valid(is_on_sphere))
    }

    /// Whether each pair of limits has its lower one first. On the sphere, the X limits may be in
    /// either order, but X must be within ±180 and Y within ±90.
    pub fn is_valid(&self, is_on_sphere: bool) -> bool {
        let is_within = |ends: [f64; 2], limit: f64| ends.iter().all(|it| it.abs() <= limit);
        self.y[0] <= self.y[1]
            && match is_on_sphere {
                true => is_within(self.x, 180.0) && is_within(self.y, 90.0),
                false => self.x[0] <= self.x[1],
            }
    }

    /// Whether the two rectangles have a point in common.
    pub fn overlaps(&self, other: &Self, is_on_sphere: bool) -> bool {
        let theirs = || other.flattened(is_on_sphere);
        self.flattened(is_on_sphere).any(|own| theirs().any(|it| own.touches_span(it.x, it.y)))
    }

    /// Whether the geometry `wkb` has a point in the rectangle. On the sphere, the geometry's edges
    /// follow great circles.
    pub fn intersects(&self, wkb: &[u8], is_on_sphere: bool) -> Result<bool> {
        let mut is_found = false;
        for_each_shape(wkb, &mut |shape| is_found = is_found || self.meets(&shape, is_on_sphere))?;
        Ok(is_found)
    }

    fn meets(&self, shape: &Shape<'_, '_>, is_on_sphere: bool) -> bool {
        let corner = [self.x[0], self.y[0]];
        let mut is_touched = false;
        let mut holds_corner = false;
        for line in shape.lines {
            let mut turn = 0.0;
            let mut latitudes = 0.0;
            for_each_step(line, is_on_sphere, &mut |from, to| {
                is_touched |= self.flattened(is_on_sphere).any(|it| it.touches_step(from, to));
                let crossings = shifts(is_on_sphere)
                    .filter(|it| passes_above(from, to, [corner[0] + it, corner[1]]));
                holds_corner ^= crossings.count() % 2 == 1;
                turn += to[0] - from[0];
                latitudes += (to[0] - from[0]) * from[1];
            });
            // The crossings are the steps that pass due north of the corner. An odd number means
            // that the ring separates the corner from the north pole, which is normally outside the
            // polygon. But a ring that goes round the globe encloses the nearer pole, so invert the
            // result if that is the north pole.
            holds_corner ^= is_on_sphere && f64::abs(turn) > 180.0 && latitudes / turn > 0.0;
        }
        // If no edge touches the rectangle, the rectangle is wholly inside the polygon or wholly
        // outside, so one corner decides.
        is_touched || (shape.is_polygon && holds_corner)
    }

    /// Returns the rectangles in the plane that represent this one. On the sphere, it is split at
    /// the antimeridian, and each part is repeated 360 degrees to the east and to the west.
    fn flattened(&self, is_on_sphere: bool) -> impl Iterator<Item = Self> {
        let Self { x: [west, east], y } = *self;
        let halves = match west > east {
            true => [Some([west, 180.0]), Some([-180.0, east])],
            false => [Some([west, east]), None],
        };
        let shifted = move |x: [f64; 2]| {
            shifts(is_on_sphere).map(move |by| Self { x: x.map(|it| it + by), y })
        };
        halves.into_iter().flatten().flat_map(shifted)
    }

    fn touches_span(&self, x: [f64; 2], y: [f64; 2]) -> bool {
        let overlap = |[low, high]: [f64; 2], [a, b]: [f64; 2]| a.min(b) <= high && a.max(b) >= low;
        overlap(self.x, x) && overlap(self.y, y)
    }

    fn touches_step(&self, from: Point, to: Point) -> bool {
        let sides = self.x.map(|x| self.y.map(|y| side(from, to, [x, y])));
        let all = |is_on_side: fn(&f64) -> bool| sides.as_flattened().iter().all(is_on_side);
        self.touches_span([from[0], to[0]], [from[1], to[1]])
            && !all(|it| *it > 0.0)
            && !all(|it| *it < 0.0)
    }
}

/// The offsets that can be added to X without moving a point: 0, and on the sphere also ±360.
fn shifts(is_on_sphere: bool) -> impl Iterator<Item = f64> {
    [0.0, -360.0, 360.0].into_iter().take(if is_on_sphere { 3 } else { 1 })
}

/// Positive if `point` is to the left of the line from `from` to `to`, and negative if to the
/// right.
fn side(from: Point, to: Point, point: Point) -> f64 {
    (to[0] - from[0]) * (point[1] - from[1]) - (to[1] - from[1]) * (point[0] - from[0])
}

fn passes_above(from: Point, to: Point, point: Point) -> bool {
    (from[0] > point[0]) != (to[0] > point[0]) && (side(from, to, point) < 0.0) == (from[0] < to[0])
}

/// Calls `visit` with the two ends of each straight step of `line`. The line's first point is
/// visited as a step of length zero.
fn for_each_step(line: &Line<'_>, is_on_sphere: bool, visit: &mut dyn FnMut(Point, Point)) {
    let mut previous: Option<Point> = None;
    let mut step_to = |to: Point| {
        let from = previous.replace(to).unwrap_or(to);
        // For a step across the antimeridian, shift the end by 360 degrees to keep the step short.
        // The shift may round, so also visit the exact end as a step of its own.
        match to[0] - from[0] {
            turn if is_on_sphere && turn.abs() > 180.0 => {
                visit(from, [to[0] - 360.0 * turn.signum(), to[1]]);
                visit(to, to);
            }
            _ => visit(from, to),
        }
    };
    let mut last_vertex = None;
    for vertex in
        line.points().map(|[x, y, ..]| [x, y]).filter(|it| !it.iter().any(|it| it.is_nan()))
    {
        if let Some(start) = last_vertex.replace(vertex).filter(|_| is_on_sphere) {
            along_great_circle(start, vertex).for_each(&mut step_to);
        }
        step_to(vertex);
    }
}

/// Returns points along the shorter great-circle arc between `from` and `to`, without those two.
fn along_great_circle(from: Point, to: Point) -> impl Iterator<Item = Point> {
    let [a, b] = [from, to].map(|point| {
        let [longitude, latitude] = point.map(f64::to_radians);
        [latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()]
    });
    let angle = (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]).clamp(-1.0, 1.0).acos();
    let steps = (angle.to_degrees() / STEP_DEGREES).ceil() as u32;
    (1..steps).map(move |step| {
        let done = angle * f64::from(step) / f64::from(steps);
        let [x, y, z] = [0, 1, 2].map(|axis| (angle - done).sin() * a[axis] + done.sin() * b[axis]);
        // An edge along a meridian must stay on it, whatever the rounding.
        let longitude = if from[0] == to[0] { from[0] } else { y.atan2(x).to_degrees() };
        [longitude, z.atan2(x.hypot(y)).to_degrees()]
    })
}

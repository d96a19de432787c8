//! What the Parquet encoder needs to know about the four physical types for numbers: `i32`, `i64`,
//! `f32` and `f64`.

use arrow::datatypes::ArrowNativeType;
use parquet::data_type::AsBytes;
use parquet::file::statistics::{Statistics, ValueStatistics};

pub(super) trait Number: ArrowNativeType + AsBytes {
    const LOWEST: Self;
    const HIGHEST: Self;
    /// The values to write when a lower bound or an upper bound is zero. For floats, Parquet asks
    /// for -0.0 as the lower bound and 0.0 as the upper, so that the bounds include both zeros.
    const ZEROS: [Self; 2];

    /// Returns the number's bits. The dictionary compares bits rather than values, so that -0.0
    /// stays distinct from 0.0 and each NaN is stored unchanged.
    fn bits(self) -> u64;

    fn statistics(statistics: ValueStatistics<Self>) -> Statistics;
}

macro_rules! number {
    ($ty:ty, $variant:ident, $lowest:expr, $highest:expr, $zero:expr, |$it:ident| $bits:expr) => {
        impl Number for $ty {
            const LOWEST: Self = $lowest;
            const HIGHEST: Self = $highest;
            const ZEROS: [Self; 2] = [-$zero, $zero];

            #[inline(always)]
            fn bits(self) -> u64 {
                let $it = self;
                $bits
            }

            fn statistics(statistics: ValueStatistics<Self>) -> Statistics {
                Statistics::$variant(statistics)
            }
        }
    };
}

number!(i32, Int32, i32::MIN, i32::MAX, 0, |it| it.cast_unsigned().into());
number!(i64, Int64, i64::MIN, i64::MAX, 0, |it| it.cast_unsigned());
number!(f32, Float, f32::NEG_INFINITY, f32::INFINITY, 0.0, |it| it.to_bits().into());
number!(f64, Double, f64::NEG_INFINITY, f64::INFINITY, 0.0, |it| it.to_bits());

/// The least and the greatest of some values, ignoring NaN.
#[derive(Clone, Copy)]
pub(super) struct Extremes<N> {
    least: N,
    greatest: N,
}

impl<N: Number> Extremes<N> {
    pub(super) const NONE: Self = Self { least: N::HIGHEST, greatest: N::LOWEST };

    /// Finds the extremes in four independent lanes, so that the loop vectorises.
    pub(super) fn of(values: &[N]) -> Self {
        let mut least = [N::HIGHEST; 4];
        let mut greatest = [N::LOWEST; 4];
        let (groups, rest) = values.as_chunks::<4>();
        for group in groups {
            for lane in 0..4 {
                least[lane] = if group[lane] < least[lane] { group[lane] } else { least[lane] };
                greatest[lane] =
                    if group[lane] > greatest[lane] { group[lane] } else { greatest[lane] };
            }
        }
        let ends = least.into_iter().zip(greatest).chain(rest.iter().map(|it| (*it, *it)));
        ends.fold(Self::NONE, |all, (least, greatest)| all.join(Self { least, greatest }))
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self {
            least: if other.least < self.least { other.least } else { self.least },
            greatest: if other.greatest > self.greatest { other.greatest } else { self.greatest },
        }
    }

    /// The lower and upper bound, or `None` if there was no value other than NaN.
    pub(super) fn bounds(self) -> Option<[N; 2]> {
        let widened = |bound: N, zero: N| if bound == zero { zero } else { bound };
        (self.least <= self.greatest)
            .then(|| [widened(self.least, N::ZEROS[0]), widened(self.greatest, N::ZEROS[1])])
    }
}

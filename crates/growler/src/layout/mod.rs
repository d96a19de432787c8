//! A table's layout: its partition spec, row order and file sizes. The module `doctor` finds
//! problems in the layout, and `advise` recommends a better one.

mod advise;
mod doctor;

pub use advise::{Advice, Advise, Layout};
pub use doctor::Checkup;
pub(crate) use doctor::{doctor, review};

/// The median of `numbers`, or zero if there are none.
fn median(numbers: impl IntoIterator<Item = u64>) -> u64 {
    let mut numbers: Vec<u64> = numbers.into_iter().collect();
    let middle = numbers.len() / 2;
    if numbers.is_empty() { 0 } else { *numbers.select_nth_unstable(middle).1 }
}

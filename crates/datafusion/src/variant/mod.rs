//! Variants in SQL.

mod comparisons;
mod functions;

pub(crate) use comparisons::refuse_compared_variants;
pub(crate) use functions::variant_functions;

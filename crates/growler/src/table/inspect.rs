//! A table's metadata as rows.

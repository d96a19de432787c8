//! Metadata tables: a table's snapshots, files and other metadata as Arrow batches.

//! Tests of the crate through its public API. They share one binary, which links once.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod adoption;
mod cache;
mod catalogs;
mod changes;
mod commits;
mod compaction;
mod copies;
mod damage;
mod erasure;
mod folders;
mod foreign;
mod geospatial;
mod index;
mod inspect;
mod large_row_groups;
mod layers;
mod layout;
mod nested;
mod orc_avro;
mod orders;
mod partition_folders;
mod random;
mod retention;
mod scans;
mod spark;
mod statistics;
mod structs;
mod support;
mod unattended;
mod variants;
mod writer;

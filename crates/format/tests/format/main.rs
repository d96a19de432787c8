//! Tests of `growler-format` through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod avro_files;
mod avro_model;
mod avro_peer;
mod damage;
mod java_samples;
mod manifests;
mod metadata;
mod properties;
mod support;
mod text;
mod values;
mod variant;
mod vectors;

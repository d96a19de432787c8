//! `growler._native`, the extension module on which the package in `python/growler` is built. It
//! converts arguments, runs the library's futures, and converts what they return.
//! `python/growler/_native.pyi` lists what it exports.

#![cfg(feature = "extension")]

mod call;
mod catalog;
mod connection;
mod dicts;
mod errors;
mod files;
mod layout;
mod log;
mod maintenance;
mod process;
mod scan;
mod settings;
mod step;
mod streams;
mod table;
mod transaction;
mod wording;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        call::finish_background_work,
        catalog::Catalog,
        connection::{Connection, check},
        files::{Files, save},
        layout::{advise, doctor, explain},
        maintenance::{adopt, clean, compact, copy, erase, expire, index, maintain, relocate},
        run_command,
        scan::{Plan, Scan},
        streams::{ArrowSchema, Batches, Reader, metadata_pairs},
        table::Table,
        transaction::{Transaction, write_files},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Runs the `growler` command, and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, words: Vec<std::ffi::OsString>) -> u8 {
    let status = py.detach(|| growler_cli::run(words));
    let _ = std::io::Write::flush(&mut std::io::stdout());
    status
}

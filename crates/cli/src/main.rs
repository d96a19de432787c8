//! The `growler` command.

use std::process::ExitCode;

/// Writing to a table allocates and frees large buffers on many threads, which mimalloc does well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    growler_cli::run(std::env::args_os().collect()).into()
}

//! Fitting the allocator to a small memory budget.
//!
//! For speed, mimalloc uses huge pages and keeps freed memory for a second. That adds about 100 MB,
//! as the upserts of `benches/run shapes` show. Turning either off takes unsafe code.

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t};

/// With a memory budget of at least this size, mimalloc keeps its faster default settings.
const ROOMY_BYTES: usize = 256 << 20;
/// The number of `mi_option_purge_delay`, for which `libmimalloc_sys` has no constant. mimalloc
/// never renumbers its options.
const PURGE_DELAY: mi_option_t = 15;
/// With a budget of at least this size, there is room to keep freed memory for a few milliseconds.
/// Without that, a load of text spends half its time getting the same pages back from the kernel.
const BRIEF_KEEPING_BYTES: usize = 128 << 20;

/// Makes the allocator return freed memory soon if `budget` is small. Call this before any
/// thread starts.
#[allow(unsafe_code)]
pub(crate) fn fit_to(budget: usize) {
    if budget >= ROOMY_BYTES {
        return;
    }
    let milliseconds = if budget >= BRIEF_KEEPING_BYTES { 10 } else { 0 };
    // SAFETY: The call only stores a number in mimalloc's options, and no other thread exists yet.
    unsafe { mi_option_set_default(PURGE_DELAY, milliseconds) };
    // Memory that was freed before now is waiting out the default delay, and would hold up the rest.
    // SAFETY: This only returns freed memory to the system, and takes no pointer.
    unsafe { mi_collect(true) };
    #[cfg(target_os = "linux")]
    {
        let [on, unused]: [libc::c_ulong; 2] = [1, 0];
        // SAFETY: This sets a flag of the process, and takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
    }
}

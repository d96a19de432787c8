//! Fitting the allocator to a small memory budget.
//!
//! For speed, mimalloc takes huge pages and keeps freed memory for a second. That adds about 100 MB,
//! as the upserts of `benches/run shapes` show, and it has no safe way to be told otherwise.

use libmimalloc_sys::{mi_option_set, mi_option_t};

/// From this budget up, what the allocator keeps is worth the speed.
const ROOMY_BYTES: usize = 256 << 20;
/// `mi_option_purge_delay`, which the crate leaves out. mimalloc never renumbers its options.
const PURGE_DELAY: mi_option_t = 15;

/// Makes the allocator give memory back at once if `budget` is small. Call it before any thread starts.
#[allow(unsafe_code)]
pub(crate) fn fit_to(budget: usize) {
    if budget >= ROOMY_BYTES {
        return;
    }
    // SAFETY: This stores a number in a table of options, which no other thread is there to read.
    unsafe { mi_option_set(PURGE_DELAY, 0) };
    #[cfg(target_os = "linux")]
    {
        let [on, unused]: [libc::c_ulong; 2] = [1, 0];
        // SAFETY: This sets a flag of the process, and takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
    }
}

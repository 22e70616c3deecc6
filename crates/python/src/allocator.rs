//! The C library's allocator.

use pyo3::prelude::*;

/// For a process that is ours alone, and long-lived. By default glibc gives each thread a heap of
/// its own, and keeps ever larger blocks once one has been freed.
#[pyfunction]
pub fn keep_less_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set limits, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

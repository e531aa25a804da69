#![allow(unsafe_code)]

/// Gives freed memory back to the system. glibc would otherwise keep what the largest job needed.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, locks each arena itself, and touches only pages that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}

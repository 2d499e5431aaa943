//! Decides when the allocator hands freed memory back to the system.

#![allow(unsafe_code)]

/// Returns the allocator's free pages to the system. glibc otherwise keeps them, and the memory
/// alarm would stay raised after the memory was freed. Does nothing with other C libraries.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature. The call is thread-safe, accepts any value and
        // touches only memory that is free.
        unsafe extern "C" {
            safe fn malloc_trim(pad_bytes: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

/// Has the allocator keep a few megabytes that it would return at once. Buffers for reads and large
/// messages come and go many times a second, and each would otherwise be faulted in afresh. This
/// concerns the whole process, so it is the program's to call. Does nothing but with glibc.
pub fn keep_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::c_int;

        const M_MXFAST: c_int = 1;
        const M_TRIM_THRESHOLD: c_int = -1;
        const M_MMAP_THRESHOLD: c_int = -3;
        // SAFETY: this is glibc's signature. The call is thread-safe, and refuses a bad value.
        unsafe extern "C" {
            safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        }
        mallopt(M_TRIM_THRESHOLD, 8 << 20);
        mallopt(M_MMAP_THRESHOLD, 4 << 20);
        // Small freed blocks would pile up unmerged. After many queues have been deleted, the one
        // allocation that merges them all would take tens of milliseconds.
        mallopt(M_MXFAST, 0);
    }
}

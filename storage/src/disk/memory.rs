//! Hands freed memory back to the system.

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

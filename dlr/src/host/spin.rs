//! Waiting for what another thread is about to do.
#![forbid(unsafe_code)]

use std::thread;

/// Spins for a few microseconds, and then lets other threads have the CPU between looks.
pub(super) fn wait_until(is_done: impl Fn() -> bool) {
    const SPINS: u32 = 400;
    let mut looks = 0;
    while !is_done() {
        if looks < SPINS {
            looks += 1;
            std::hint::spin_loop();
        } else {
            thread::yield_now();
        }
    }
}

//! Waiting for what another thread is about to do.
#![forbid(unsafe_code)]

use std::thread;
use std::time::Duration;

use dlr_sys::os;

const SPINS: u32 = 400;
const YIELDS: u32 = 100;
const NAP: Duration = Duration::from_micros(20);

/// Spins for a few microseconds, and then lets other threads have the CPU between looks.
pub(super) fn wait_until(is_done: impl Fn() -> bool) {
    for look in 0..SPINS + YIELDS {
        if is_done() {
            return;
        }
        if look < SPINS { std::hint::spin_loop() } else { thread::yield_now() }
    }
    // A real-time thread yields to none of a lower priority, and the one that it waits for may be such.
    let is_real_time = os::is_real_time();
    while !is_done() {
        if is_real_time { thread::sleep(NAP) } else { thread::yield_now() }
    }
}

//! loom's stand-ins for `dlr/src/host/sync.rs`.

pub use loom::cell::UnsafeCell;
pub use loom::sync::atomic::{AtomicBool, AtomicUsize, fence};
pub use loom::thread::park;

pub fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        loom::thread::yield_now();
    }
}

//! Threads take turns with a model, and the child of a `fork(2)` is told when its turn cannot come.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use dlr_sys::os::fork_count;

use crate::served::model::Served;

/// What a `DLRModelHandle` points at.
pub struct Shared {
    model: Mutex<Served>,
    /// The number of forks before the last process that has found the lock free.
    free_in: AtomicUsize,
}

impl Shared {
    pub fn new(model: Served) -> Self {
        Self { model: Mutex::new(model), free_in: fork_count().into() }
    }

    pub fn take(&self) -> Result<MutexGuard<'_, Served>> {
        let process = fork_count();
        // The lock's holder may be a thread of this process that is just about to say so.
        for _ in 0..500 {
            if self.free_in.load(Relaxed) == process {
                return Ok(self.model.lock().unwrap_or_else(PoisonError::into_inner));
            }
            match self.model.try_lock() {
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
                _ => self.free_in.store(process, Relaxed),
            }
        }
        bail!("this process was forked while another thread was using the model; create it again")
    }
}

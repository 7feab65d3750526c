//! Threads take turns with a model, and the child of a `fork(2)` is told when its turn cannot come.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use dlr::{ErrorKind, Model};
use dlr_sys::os::fork_count;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::errors::exception;

/// A generation is the number of forks between the first process and another.
pub struct Turns {
    /// Taken only to drop it.
    model: Option<Mutex<Model>>,
    /// The generation in which the lock was last taken. Only a thread that has the GIL changes it.
    taken_in: AtomicUsize,
    /// The only generation that can use the model, if its runtime does not survive a fork.
    bound_to: Option<usize>,
}

impl Turns {
    pub fn new(model: Model) -> Self {
        let generation = fork_count();
        let survives = model.runtime().name() == "builtin" || model.runtime().is_isolated();
        Self {
            model: Some(Mutex::new(model)),
            taken_in: generation.into(),
            bound_to: (!survives).then_some(generation),
        }
    }

    pub fn take(&self, py: Python) -> PyResult<MutexGuard<'_, Model>> {
        let generation = fork_count();
        let refuse =
            |reason| exception(py, ErrorKind::Unsupported, format!("this process was forked {reason}"));
        let Some(model) = self.model.as_ref().filter(|_| self.bound_to.is_none_or(|it| it == generation))
        else {
            return Err(refuse(
                "after the model was loaded on a vendor's library, whose threads are gone; isolate the model, or \
                 load it only in the child",
            ));
        };
        let guard = match model.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) if self.taken_in.load(Relaxed) == generation => {
                model.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
            }
            Err(TryLockError::WouldBlock) => {
                return Err(refuse(
                    "while another thread was running the model; fork between runs, or load it again",
                ));
            }
        };
        self.taken_in.store(generation, Relaxed);
        Ok(guard)
    }
}

impl Drop for Turns {
    /// What a fork has left half changed, or without its threads, cannot be freed.
    fn drop(&mut self) {
        let is_foreign = self.bound_to.is_some_and(|generation| generation != fork_count());
        let is_broken = |model: &mut Mutex<Model>| matches!(model.try_lock(), Err(TryLockError::WouldBlock));
        std::mem::forget(self.model.take_if(|model| is_foreign || is_broken(model)));
    }
}

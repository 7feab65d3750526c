//! All that `hand_off` synchronises with. `tests/loom` puts a model checker's in its place.
#![forbid(unsafe_code)]

pub(super) use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
pub(super) use std::thread::park;

pub(super) use super::spin::wait_until;

/// Each access is a call, so that a checker can see it.
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

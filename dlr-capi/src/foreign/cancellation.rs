//! `pthread_cancel` unwinds a thread from within a system call, which Rust's frames do not survive.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, previous: &mut c_int) -> c_int;
}

/// A request to cancel this thread waits until `body`, which must not panic, has returned.
pub fn put_off<T>(body: impl FnOnce() -> T) -> T {
    let mut previous = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous);
    let result = body();
    pthread_setcancelstate(previous, &mut 0);
    result
}

//! `fork(2)` without `exec`, as pre-forking servers do it.

use std::panic::{self, AssertUnwindSafe};

/// Runs `body` in a child, which must neither fail nor hang. The test must have its process to itself.
pub fn in_a_fork(body: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: no other test holds a lock, and the child never returns to the test's caller.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child failed");
}

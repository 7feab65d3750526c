//! The failures of C functions.

use std::io;

/// The result of a call that returns -1 and sets `errno` when it fails. It is repeated if a signal cut it short.
pub(super) fn checked<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> io::Result<T> {
    loop {
        let result = call();
        if result != T::from(-1) {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

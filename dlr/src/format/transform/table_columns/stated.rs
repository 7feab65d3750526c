//! The kinds of value that several parts of `TableColumns` have.

use crate::format::json::Node;
use crate::value::{Result, limits};

/// Reads a number of columns or characters.
pub(super) fn count(stated: Node) -> Result<usize> {
    stated.index(limits::ITEMS as usize)
}

/// Reads a boolean, which is false if it is absent.
pub(super) fn flag(stated: Node) -> Result<bool> {
    let read = |flag: &Node| flag.value.as_bool().ok_or_else(|| flag.expected("true or false"));
    stated.optional(read).map(Option::unwrap_or_default)
}

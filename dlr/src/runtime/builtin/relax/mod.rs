//! What the machine needs for Relax beyond what it has for Relay.
#![forbid(unsafe_code)]

mod builtins;
mod lower;
mod search;

pub(super) use builtins::execute;
pub(super) use lower::lower;

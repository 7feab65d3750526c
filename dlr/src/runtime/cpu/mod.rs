//! Finding x86-64 instructions that this CPU lacks, since no model declares what it needs.

mod check;
mod extensions;

pub(super) use check::check;

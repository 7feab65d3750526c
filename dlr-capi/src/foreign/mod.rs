//! Memory that belongs to the caller, or that the caller is given.

pub mod arguments;
pub mod dlpack;
pub mod memory;

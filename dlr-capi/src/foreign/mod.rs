//! What belongs to the caller, or what the caller is given.

pub mod arguments;
pub mod cancellation;
pub mod dlpack;
pub mod memory;

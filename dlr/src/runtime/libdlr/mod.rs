//! Amazon's DLR, through its C API.

mod engine;
mod files;
mod handle;
mod library;
mod refusals;

pub(super) use engine::{open, open_bundled};

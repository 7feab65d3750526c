//! Apache TVM's runtime, through its C API.

mod api;
mod engine;
mod graph;
mod vm;

pub(super) use engine::open;

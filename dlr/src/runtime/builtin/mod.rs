//! The Relay VM in Rust. A graph is translated to its bytecode, so one machine runs both.

mod engine;
mod graph;
mod heap;
mod kernel_call;
mod lower;
mod machine;
mod module;
mod program;
mod results;
mod scalars;
mod session;
mod support;

pub(super) use engine::Builtin;

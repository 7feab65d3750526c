//! TVM's VMs in Rust. A graph, Relay and Relax are all lowered to one form, so one machine runs them.
//! A Treelite model has no program, and `treelite` calls its library directly.
#![cfg_attr(not(feature = "relax"), allow(dead_code, reason = "the machine is the same without Relax"))]

mod engine;
mod gpu_weights;
mod graph;
mod heap;
mod kernel_call;
mod library;
mod lower;
mod machine;
mod module;
mod program;
#[cfg(feature = "relax")]
mod relax;
mod replay;
mod results;
mod scalars;
mod session;
mod support;
mod treelite;
mod write_detection;

pub(super) use engine::Builtin;

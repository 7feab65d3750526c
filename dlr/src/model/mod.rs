//! A loaded model: the same calls on every runtime.
#![forbid(unsafe_code)]

#[cfg(feature = "ndarray-0_17")]
mod arrays;
mod builder;
mod loaded;
mod outputs;
mod pipeline;
mod state;

pub use builder::ModelBuilder;
pub use loaded::Model;
pub use outputs::{OutputIter, Outputs};
pub use pipeline::Pipeline;

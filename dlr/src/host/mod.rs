//! What kernels run on and call back into: memory, threads and the functions that they name.

mod arguments;
mod barrier;
#[cfg(feature = "cblas")]
mod blas;
mod budget;
mod buffer;
mod callbacks;
mod context;
#[cfg(feature = "half")]
mod float16;
mod functions;
mod pool;
mod radix;
mod random;
mod sort;
mod team;

pub(crate) use budget::{Allocation, Budget, Charge};
pub(crate) use buffer::{ALIGNMENT, Buffer, EMPTY};
pub(crate) use callbacks::{callbacks, helper};
pub(crate) use context::Context;
pub(crate) use functions::check_function;
pub(crate) use pool::{Block, Pool};

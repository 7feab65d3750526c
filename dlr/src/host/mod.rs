//! What kernels run on and call back into: memory, threads, a GPU and the functions that they name.

mod allocator;
mod arguments;
mod barrier;
#[cfg(feature = "cblas")]
mod blas;
mod budget;
mod callbacks;
mod context;
#[cfg(feature = "half")]
mod float16;
mod functions;
mod gpu;
mod hand_off;
mod helpers;
mod mersenne_twister;
mod plan;
mod pool;
mod radix;
mod random;
mod scan;
mod sort;
mod spin;
mod staged_call;
mod sync;
mod thread_pool;

pub use allocator::Allocator;
pub(crate) use budget::{Allocation, Budget, Reservation};
pub(crate) use callbacks::{call, callbacks};
pub(crate) use context::Context;
pub(crate) use functions::Function;
pub(crate) use gpu::{
    DeviceAddress, DeviceMemory, ExitDelay, GpuProgram, GpuSession, ModuleCode, check_feature,
};
pub(crate) use helpers::{check_helper, helper};
pub(crate) use pool::{Block, Pool};
#[cfg(feature = "relax")]
pub(crate) use sort::order_key;
pub(crate) use thread_pool::ThreadPool;

//! The C ABIs behind the [`dlr`](https://docs.rs/dlr) crate, which is what applications should use.
//!
//! Nothing here is linked at build time. [`KernelLibrary`] opens a model's `compiled.so`, and
//! [`abi`] has the types that its kernels exchange with a runtime.

#[cfg(not(target_os = "linux"))]
compile_error!("dlr runs on Linux only");

/// DLPack, and the calling convention of TVM's kernels and their callbacks.
#[allow(missing_docs, non_upper_case_globals)]
#[rustfmt::skip]
#[path = "generated/abi.rs"]
pub mod abi;

mod imports;
mod kernel_library;
pub mod os;

pub use imports::bind_imports;
pub use kernel_library::{Callbacks, Kernel, KernelLibrary};

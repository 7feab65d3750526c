//! Any other engine, in a worker process.
//!
//! The parent keeps the inputs, the state and a copy of the outputs, so a worker holds nothing that
//! cannot be made again. Tensors cross in shared memory, and everything else as messages on a socket:
//!
//! | From | Message |
//! |---|---|
//! | The worker | Its version |
//! | The parent | An `Order`, and then its files |
//! | The worker | An answer: how much memory it holds, and then an error or what was asked for |
//! | The parent | A `Request`, which gets an answer too, and so on |

#[cfg(target_os = "linux")]
mod accounts;
#[cfg(target_os = "linux")]
mod channel;
mod launch;
#[cfg(target_os = "linux")]
mod messages;
#[cfg(target_os = "linux")]
mod order;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod session;
#[cfg(target_os = "linux")]
mod snapshot;
#[cfg(target_os = "linux")]
mod tensors;
#[cfg(target_os = "linux")]
mod wire;
mod worker;

pub use worker::Worker;

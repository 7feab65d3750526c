//! Adapts the `dlr` crate's models to the behaviour of DLR's API.
#![forbid(unsafe_code)]

pub mod description;
pub mod files;
mod forest;
mod inputs;
mod loaded;
pub mod model;
mod outputs;
mod verification;
mod worker;

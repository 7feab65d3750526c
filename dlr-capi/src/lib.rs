//! The C API of Amazon's DLR 1.13. `include/dlr.h` says what each function asks of its caller.
//!
//! `api` has the exported functions, `served` what they do, in safe code, and `foreign` the memory
//! that is shared with C.
#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod foreign;

mod served;

#[allow(unsafe_code, non_snake_case)]
mod api;

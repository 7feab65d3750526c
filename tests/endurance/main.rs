//! What a device that runs for months depends on. Each test has a process to itself, capped at 4 GB.

mod affinity;
mod allocations;
mod cap;
#[path = "../builtin/custom.rs"]
#[expect(dead_code, reason = "the other program uses all of it")]
mod custom;
mod damage;
mod forking;
mod growth;
mod process;
mod sizes;
mod threads;

//! What a device that runs for months depends on. Each test has a process to itself, capped at 4 GB.

mod allocations;
mod cap;
mod damage;
mod growth;
mod process;
mod sizes;

//! The built-in runtime on the small fixtures. These need only Rust and a C compiler.

mod archives;
mod arrays;
mod callbacks;
mod cases;
mod custom;
mod folders;
mod graphs;
mod inputs;
mod integrity;
mod linking;
mod metadata;
mod options;
mod pipeline;
mod programs;
mod refusals;
mod sorting;
mod stopping;

//! The built-in runtime on the small fixtures. These need only Rust and a C compiler.

mod archives;
mod arrays;
mod callbacks;
mod calls;
mod cases;
mod custom;
mod folders;
mod graphs;
mod inputs;
mod integrity;
mod linking;
mod manual;
mod metadata;
mod options;
mod packing;
mod pipeline;
mod programs;
mod refusals;
mod shell;
mod sorting;
mod state;
mod stopping;
mod tensors;
mod updates;
mod warm;
mod warnings;

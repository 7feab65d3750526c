//! The built-in runtime on the small fixtures. These need only Rust and a C compiler.

mod archives;
mod arrays;
mod callbacks;
mod calls;
mod cases;
mod custom;
mod damage;
mod fleets;
mod folders;
mod forests;
mod graphs;
mod inputs;
mod integrity;
mod linking;
mod loader;
mod lost_rules;
mod made_up;
mod manual;
mod memory_source;
mod metadata;
mod options;
mod packing;
mod pipeline;
mod programs;
mod refusals;
mod relax;
mod rules;
mod shell;
mod small_stack;
mod sorting;
mod state;
mod stopping;
mod table_cells;
mod table_columns;
mod tables;
mod tensors;
#[cfg(target_os = "linux")]
mod updates;
mod warm;
mod warnings;
#[cfg(windows)]
mod windows;

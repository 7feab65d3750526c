//! The built-in runtime on the small fixtures. These need only Rust and a C compiler.

mod cases;

//! C programs on the library. `alone` needs only a C compiler, and `swapped` Amazon's libdlr 1.6.0 too.

mod alone;
mod stage;
mod swapped;

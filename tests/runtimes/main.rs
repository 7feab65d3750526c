//! The three runtimes behind one `Model`, with Amazon's libdlr 1.6.0 and TVM 0.19's own runtime.

#[macro_use]
mod subject;

mod behaviour;
mod differential;
mod forests;
mod hazards;
mod libraries;
mod options;
mod placement;
mod real_models;
mod refusals;
mod releases;
mod state;
mod weights;

//! The metadata's rules for inputs: one line of arithmetic each, on dimensions and integer values.

pub(crate) mod dimensions;
mod expression;
mod parser;
pub(crate) mod rule;
mod tokens;

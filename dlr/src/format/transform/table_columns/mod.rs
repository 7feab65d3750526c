//! The metadata's `TableColumns`, which says how the columns of a table become the inputs of a
//! classical model from our compiler.

mod category_column;
pub(super) mod encoding;
mod number_columns;
mod rows;
mod stated;
mod tokeniser;

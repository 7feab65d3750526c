//! Neo's `DataTransform`, which converts a JSON table to a model's inputs, and output classes to
//! labels; and our compiler's `TableColumns`, which does the former for columns of any type.

mod calendar;
mod categories;
mod columns;
mod dates;
pub(crate) mod labels;
mod numbers;
pub(crate) mod plan;
mod table;
mod table_columns;
mod words;

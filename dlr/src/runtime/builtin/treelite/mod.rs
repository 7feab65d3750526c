//! Decision forests that Treelite compiled to C, as Neo does with XGBoost's models.
//!
//! Such a library has one function that predicts one row. The runtime's part is to mark the missing values,
//! and to share the rows out among threads.

mod forest;
mod interface;
mod session;

pub(super) use forest::Forest;
pub(super) use interface::check;
pub(super) use session::ForestSession;

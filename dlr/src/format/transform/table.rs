//! A caller's table: a JSON list of rows of one length.

use serde_json::Value;

use crate::format::json::{self, describe};
use crate::value::{Error, ErrorKind, Result, bail, ensure, error, limits};

pub(super) struct Table {
    /// The rows, of which there is at least one.
    rows: Vec<Vec<Value>>,
}

/// Parses the JSON text of a table.
pub(super) fn parse_json(text: &[u8]) -> Result<Value> {
    limits::check("the size in bytes", text.len() as u64, limits::TABLE_BYTES)?;
    json::parse(text).map_err(|error| match error.kind() {
        ErrorKind::InvalidModel => Error::new(ErrorKind::InvalidInput, error),
        _ => error,
    })
}

/// Takes a data frame, as pandas writes one with `orient="split"`, apart into the names of its columns
/// and its rows. Any other document is rows without names.
pub(super) fn split_frame(document: Value) -> (Option<Value>, Value) {
    match document {
        Value::Object(mut frame) if frame.contains_key("columns") && frame.contains_key("data") => {
            (frame.remove("columns"), frame.remove("data").unwrap_or_default())
        }
        rows => (None, rows),
    }
}

/// Returns the text of a cell. A null date or text counts as an empty one.
pub(super) fn text_of(cell: &Value) -> Option<&str> {
    if cell.is_null() { Some("") } else { cell.as_str() }
}

/// Whether `text` is how spreadsheets, databases and Python write a missing value.
pub(super) fn means_missing(text: &str) -> bool {
    const WORDS: [&str; 10] = ["", "?", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null"];
    WORDS.iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

impl Table {
    pub fn new(document: Value) -> Result<Self> {
        let items = match document {
            Value::Array(items) if !items.is_empty() => items,
            other => bail!(InvalidInput, "expected a list of one row or more, found {}", describe(&other)),
        };
        let mut rows: Vec<Vec<Value>> = Vec::with_capacity(items.len());
        for (index, item) in items.into_iter().enumerate() {
            let Value::Array(row) = item else {
                bail!(InvalidInput, "expected a list of cells as row {index}, found {}", describe(&item));
            };
            let found = row.len();
            let expected = rows.first().map_or(found, Vec::len);
            ensure!(
                found == expected,
                ShapeMismatch,
                "expected {expected} columns in row {index}, as in row 0, found {found}"
            );
            rows.push(row);
        }
        Ok(Self { rows })
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    pub fn width(&self) -> usize {
        self.rows[0].len()
    }

    pub fn cell(&self, row: usize, column: usize) -> Option<&Value> {
        self.rows.get(row)?.get(column)
    }

    /// Reads a cell with `read`. If that gives `None`, the error names the cell and says what was
    /// `expected`.
    pub fn read<'t, T>(
        &'t self,
        row: usize,
        column: usize,
        expected: &str,
        read: impl FnOnce(&'t Value) -> Option<T>,
    ) -> Result<T> {
        self.check_column(column)?;
        let cell = &self.rows[row][column];
        read(cell).ok_or_else(|| {
            error!(
                InvalidInput,
                "expected {expected} in row {row}, column {column}, found {}",
                describe(cell)
            )
        })
    }

    /// Checks that the rows have exactly `expected` columns.
    pub fn check_width(&self, expected: usize) -> Result<()> {
        let found = self.width();
        if found < expected && self.height() > 0 {
            self.check_column(found)
                .map_err(|error| error.within(format_args!("expected {expected} columns")))?;
        }
        ensure!(found <= expected, ShapeMismatch, "expected {expected} columns, found {found}");
        Ok(())
    }

    fn check_column(&self, column: usize) -> Result<()> {
        let found = self.width();
        ensure!(
            column < found,
            ShapeMismatch,
            "column {column} is missing: counting from 0, the rows have only {found} columns"
        );
        Ok(())
    }
}

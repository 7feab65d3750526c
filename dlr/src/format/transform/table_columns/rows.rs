//! A caller's table, whose cells are found by their position or by their column's name.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::stated;
use crate::format::json::{Node, describe};
use crate::format::transform::table::{Table, split_frame};
use crate::value::{Result, bail, ensure, error};

/// The columns that a model was trained on.
#[derive(Debug)]
pub(super) struct Header {
    count: usize,
    /// The name of each column, or nothing if they have none.
    names: Vec<String>,
    by_name: HashMap<String, usize>,
}

impl Header {
    pub fn read(columns: &Node) -> Result<Self> {
        let count = stated::count(columns.key("Count"))?;
        let listed = columns.key("Names");
        let names = listed.optional(|names| names.list(|name| name.text().map(String::from)))?;
        let names = names.unwrap_or_default();
        let by_name: HashMap<_, _> = names.iter().cloned().zip(0..).collect();
        if !names.is_empty() && (names.len(), by_name.len()) != (count, count) {
            return Err(listed.expected(format_args!("{count} different names")));
        }
        Ok(Self { count, names, by_name })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Files each item under the column that its key names. Other keys are left out, since a table
    /// often has more than the model reads, such as the target.
    fn by_column<T>(&self, items: impl IntoIterator<Item = (String, T)>) -> Result<BTreeMap<usize, T>> {
        let mut found = BTreeMap::new();
        for (key, item) in items {
            if let Some(&column) = self.by_name.get(&key).or_else(|| self.by_name.get(&as_identifier(&key))) {
                let is_new = found.insert(column, item).is_none();
                ensure!(
                    is_new,
                    InvalidInput,
                    "expected one name for {}, found several",
                    self.describe(column)
                );
            }
        }
        Ok(found)
    }

    fn describe(&self, column: usize) -> String {
        match self.names.get(column) {
            Some(name) => format!("column {column} ({name:?})"),
            None => format!("column {column}"),
        }
    }
}

/// The name that skl2onnx gives the input for a data frame's column, such as `plan_type` for `plan type`.
fn as_identifier(name: &str) -> String {
    let prefix = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    prefix.to_owned() + &name.replace(|character: char| !character.is_alphanumeric() && character != '+', "_")
}

enum Cells {
    InOrder(Table),
    /// Rows under a header of their own, and where in a row each of the model's columns is.
    UnderNames(Table, BTreeMap<usize, usize>),
    /// Rows that were objects, with their cells by column.
    Records(Vec<BTreeMap<usize, Value>>),
}

pub(super) struct Rows<'h> {
    header: &'h Header,
    cells: Cells,
}

impl<'h> Rows<'h> {
    pub fn new(document: Value, header: &'h Header) -> Result<Self> {
        let cells = match split_frame(document) {
            (Some(names), rows) => under_names(names, Table::new(rows)?, header)?,
            (None, Value::Array(items)) if items.first().is_some_and(Value::is_object) => {
                records(items, header)?
            }
            (None, Value::Array(cells)) if header.count == 1 && !cells.iter().any(Value::is_array) => {
                in_order(
                    Table::new(cells.into_iter().map(|cell| Value::Array(vec![cell])).collect())?,
                    header,
                )?
            }
            (None, rows) => in_order(Table::new(rows)?, header)?,
        };
        Ok(Self { header, cells })
    }

    pub fn len(&self) -> usize {
        match &self.cells {
            Cells::InOrder(table) | Cells::UnderNames(table, _) => table.height(),
            Cells::Records(rows) => rows.len(),
        }
    }

    /// Reads a cell with `read`, whose error is what it expected.
    pub fn read<'t, T>(
        &'t self,
        row: usize,
        column: usize,
        read: impl FnOnce(&'t Value) -> Result<T, &'static str>,
    ) -> Result<T> {
        let cell = match &self.cells {
            Cells::InOrder(table) => table.cell(row, column),
            Cells::UnderNames(table, places) => places.get(&column).and_then(|&place| table.cell(row, place)),
            Cells::Records(rows) => rows[row].get(&column),
        };
        let place = || format!("row {row}, {}", self.header.describe(column));
        let cell =
            cell.ok_or_else(|| error!(ShapeMismatch, "expected a cell in {}, found no such name", place()))?;
        read(cell).map_err(|expected| {
            error!(InvalidInput, "expected {expected} in {}, found {}", place(), describe(cell))
        })
    }
}

fn in_order(table: Table, header: &Header) -> Result<Cells> {
    table.check_width(header.count)?;
    Ok(Cells::InOrder(table))
}

/// Reads a data frame. Its names are passed over if the model has none, as one trained on an array has.
fn under_names(names: Value, table: Table, header: &Header) -> Result<Cells> {
    let width = table.width();
    let names = match names {
        Value::Array(names) if names.len() == width => names,
        other => {
            bail!(ShapeMismatch, "expected {width} names as its \"columns\", found {}", describe(&other))
        }
    };
    if header.names.is_empty() {
        return in_order(table, header);
    }
    let texts = names.iter().map(|name| name.as_str().map_or_else(|| name.to_string(), String::from));
    Ok(Cells::UnderNames(table, header.by_column(texts.zip(0..))?))
}

fn records(items: Vec<Value>, header: &Header) -> Result<Cells> {
    ensure!(
        !header.names.is_empty(),
        InvalidInput,
        "expected a list of cells as row 0, since the model's columns have no names, found an object"
    );
    let read = |(row, item)| match item {
        Value::Object(cells) => {
            header.by_column(cells).map_err(|error| error.within(format_args!("row {row}")))
        }
        other => {
            bail!(InvalidInput, "expected an object as row {row}, as row 0 is, found {}", describe(&other))
        }
    };
    items.into_iter().enumerate().map(read).collect::<Result<_>>().map(Cells::Records)
}

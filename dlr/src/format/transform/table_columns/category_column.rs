//! A column of categories, each of which stands for its position in a list.

use serde_json::Value;

use super::stated;
use crate::format::json::Node;
use crate::format::transform::categories::Categories;
use crate::value::Result;

/// The code of a cell that is none of the categories.
const UNKNOWN: i64 = -1;

#[derive(Debug)]
pub(super) struct CategoryColumn {
    categories: Categories<i64>,
    /// The category that `null` stands for, if the model has one for missing cells.
    missing: Option<i64>,
    refuses_unknown: bool,
}

impl CategoryColumn {
    pub fn read(column: Node) -> Result<Self> {
        column.require_keys_among(&["Names", "Missing", "RefusesUnknown"])?;
        let names = column.key("Names").list(|name| name.text().map(String::from))?;
        Ok(Self {
            missing: column.key("Missing").optional(|it| it.index(names.len()))?.map(|code| code as i64),
            refuses_unknown: stated::flag(column.key("RefusesUnknown"))?,
            categories: Categories::new(names.into_iter().zip(0..).collect()),
        })
    }

    /// The code of a cell, or else what it should have held.
    pub fn code_of(&self, cell: &Value) -> Result<i64, &'static str> {
        let code = match cell {
            Value::Null => self.missing,
            _ => self.categories.find(cell).ok_or("a category as a string")?,
        };
        match code {
            None if self.refuses_unknown => Err("one of the categories that the model was trained on"),
            _ => Ok(code.unwrap_or(UNKNOWN)),
        }
    }
}

//! The categories of one column, and the numbers that stand for them.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::numbers::json_number;
use crate::format::json::Node;
use crate::value::Result;

/// The code that a `CategoricalString` transform gives a cell that is none of its categories.
pub(super) const UNKNOWN: f32 = -1.0;

#[derive(Debug)]
pub(super) struct Categories<Code = f32> {
    by_text: BTreeMap<String, Code>,
    /// The codes of the categories whose text is a number, by the bits of its `f64`. A code is
    /// `None` if several categories are the same number.
    by_value: HashMap<u64, Option<Code>>,
}

impl Categories {
    pub fn read(stated: Node) -> Result<Self> {
        stated.entries(|code| json_number(code.value).ok_or_else(|| code.expected("a number"))).map(Self::new)
    }

    /// Returns the code of `cell` as [`find`](Self::find) does, with `UNKNOWN` for no category.
    pub fn code_of(&self, cell: &Value) -> Option<f32> {
        self.find(cell).map(|code| code.unwrap_or(UNKNOWN))
    }
}

impl<Code: Copy> Categories<Code> {
    pub fn new(by_text: BTreeMap<String, Code>) -> Self {
        let mut by_value = HashMap::new();
        for (text, &code) in &by_text {
            if let Some(value) = text.trim().parse().ok().filter(|value: &f64| value.is_finite()) {
                by_value.entry(value.to_bits()).and_modify(|it| *it = None).or_insert(Some(code));
            }
        }
        Self { by_text, by_value }
    }

    /// Whether the column has no categories, which means that it holds numbers.
    pub fn is_empty(&self) -> bool {
        self.by_text.is_empty()
    }

    /// Whether `cell` is a category's name rather than a malformed number. It is if it matches a
    /// category, or if no category is a number.
    pub fn takes_as_name(&self, cell: &Value) -> bool {
        let are_names = !self.is_empty() && self.by_value.is_empty();
        are_names || cell.as_str().is_some_and(|text| self.by_text.contains_key(text))
    }

    /// Returns the code of `cell`, or `Some(None)` if it is no category. Categories are text, so a
    /// number or a boolean matches the category that spells it. The result is `None` for a list, an
    /// object, or a number that several categories spell.
    pub fn find(&self, cell: &Value) -> Option<Option<Code>> {
        let spelt = |text: &str| self.by_text.get(text).copied();
        let code = match cell {
            Value::Null => None,
            Value::String(text) => spelt(text),
            Value::Bool(true) => ["True", "true", "TRUE", "1"].into_iter().find_map(spelt),
            Value::Bool(false) => ["False", "false", "FALSE", "0"].into_iter().find_map(spelt),
            Value::Number(number) => match spelt(&number.to_string()) {
                // From 2^53 on, different integers share an `f64`, so only the exact text can
                // match.
                None if number.as_f64()?.abs() < 2_f64.powi(53) => {
                    let found = self.by_value.get(&number.as_f64()?.to_bits());
                    return found.map_or(Some(None), |code| code.map(Some));
                }
                code => code,
            },
            Value::Array(_) | Value::Object(_) => return None,
        };
        Some(code)
    }
}

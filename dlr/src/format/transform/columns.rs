//! The transforms that each make one input of a model from the whole table.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::dates;
use super::numbers::leading_float;
use super::table::Table;
use crate::format::json::Node;
use crate::value::{DType, Result, Tensor, limits};

/// What a `CategoricalString` makes of a cell that it does not know.
const UNKNOWN_CATEGORY: f32 = -1.0;

#[derive(Debug)]
pub(super) enum ColumnTransform {
    Float,
    /// A column without categories holds numbers.
    Categorical(Vec<BTreeMap<String, f32>>),
    DateTime(Vec<usize>),
    Text {
        column: usize,
        width: usize,
        positions: HashMap<String, usize>,
    },
}

impl ColumnTransform {
    pub fn read(stated: Node) -> Result<Self> {
        let read_column = |column: Node| column.index(limits::ITEMS as usize);
        let kind = stated.key("Type");
        Ok(match kind.text()? {
            "Float" => Self::Float,
            "CategoricalString" => Self::Categorical(stated.key("Map").list(|column| {
                column.entries(|code| number(code.value).ok_or_else(|| code.expected("a number")))
            })?),
            "DateTime" => Self::DateTime(stated.key("DateCol").list(read_column)?),
            "Text" => {
                let words = stated.key("Vocabularies").list(|word| word.text().map(String::from))?;
                let column = read_column(stated.key("TextCol"))?;
                Self::Text { column, width: words.len(), positions: words.into_iter().zip(0..).collect() }
            }
            _ => return Err(kind.expected("Float, CategoricalString, DateTime or Text")),
        })
    }

    /// How many numbers it makes of each row.
    pub fn width(&self, table: &Table) -> usize {
        match self {
            Self::Float | Self::Categorical(_) => table.width(),
            Self::DateTime(columns) => columns.len() * dates::FEATURES,
            Self::Text { width, .. } => *width,
        }
    }

    pub fn apply(&self, table: &Table, today: i64) -> Result<Tensor> {
        let width = self.width(table);
        let mut tensor = Tensor::zeros(DType::F32, &[table.height(), width])?;
        let elements = tensor.as_mut_slice()?;
        for row in 0..table.height() {
            self.encode_row(table, row, today, &mut elements[row * width..][..width])?;
        }
        Ok(tensor)
    }

    fn encode_row(&self, table: &Table, row: usize, today: i64, target: &mut [f32]) -> Result<()> {
        match self {
            Self::Float => {
                for (target, cell) in target.iter_mut().zip(table.row(row)) {
                    *target = number_or_text(cell).unwrap_or(f32::NAN);
                }
            }
            Self::Categorical(columns) => {
                table.check_width(columns.len())?;
                for ((target, cell), categories) in target.iter_mut().zip(table.row(row)).zip(columns) {
                    let code = match categories.is_empty() {
                        true => number_or_text(cell),
                        false => cell.as_str().and_then(|text| categories.get(text).copied()),
                    };
                    *target = code.unwrap_or(UNKNOWN_CATEGORY);
                }
            }
            Self::DateTime(columns) => {
                for (target, &column) in target.chunks_exact_mut(dates::FEATURES).zip(columns) {
                    target.copy_from_slice(&dates::features(table.text(row, column)?, today));
                }
            }
            Self::Text { column, positions, .. } => {
                let text = table.text(row, *column)?.to_ascii_lowercase();
                let mut words = text.split(|character: char| !character.is_ascii_alphanumeric());
                // As in DLR, a word counts only once something has ended it.
                words.next_back();
                let known = words.filter(|word| !word.is_empty()).filter_map(|word| positions.get(word));
                known.for_each(|&position| target[position] += 1.0);
            }
        }
        Ok(())
    }
}

/// An integer is rounded once, and not by way of an `f64`.
fn number(cell: &Value) -> Option<f32> {
    let integer = cell.as_number()?.as_i128();
    integer.map(|integer| integer as f32).or(cell.as_f64().map(|float| float as f32))
}

fn number_or_text(cell: &Value) -> Option<f32> {
    cell.as_str().map_or_else(|| number(cell), leading_float)
}

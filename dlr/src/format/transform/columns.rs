//! The transforms that each make one input of a model from the whole table.

use serde_json::Value;

use super::categories::{self, Categories};
use super::dates;
use super::numbers::{self, NumericCell};
use super::table::{Table, text_of};
use super::words::Vocabulary;
use crate::format::json::Node;
use crate::value::{DType, Result, Tensor, limits};

#[derive(Debug)]
pub(super) enum ColumnTransform {
    Float,
    Categorical(Vec<Categories>),
    DateTime(Vec<usize>),
    Text { column: usize, vocabulary: Vocabulary },
}

/// What a transform needs to know besides the table.
pub(super) struct Context<'a> {
    /// The date to assume for a time without one, in days since 1970.
    pub today: i64,
    /// All the transforms of the model.
    pub transforms: &'a [ColumnTransform],
}

impl ColumnTransform {
    pub fn read(stated: Node) -> Result<Self> {
        let read_column = |column: Node| column.index(limits::ITEMS as usize);
        let kind = stated.key("Type");
        Ok(match kind.text()? {
            "Float" => Self::Float,
            "CategoricalString" => Self::Categorical(stated.key("Map").list(Categories::read)?),
            "DateTime" => Self::DateTime(stated.key("DateCol").list(read_column)?),
            "Text" => {
                let vocabulary = Vocabulary::read(stated.key("Vocabularies"))?;
                Self::Text { column: read_column(stated.key("TextCol"))?, vocabulary }
            }
            _ => return Err(kind.expected("Float, CategoricalString, DateTime or Text")),
        })
    }

    /// Whether this transform reads `cell` in `column` as a date, a text or a category's name.
    fn reads_as_text(&self, column: usize, cell: &Value) -> bool {
        match self {
            Self::Float => false,
            Self::Categorical(columns) => columns.get(column).is_some_and(|it| it.takes_as_name(cell)),
            Self::DateTime(columns) => columns.contains(&column),
            Self::Text { column: own, .. } => *own == column,
        }
    }

    /// Returns how many numbers the transform produces for each row.
    pub fn width(&self, table: &Table) -> usize {
        match self {
            Self::Float | Self::Categorical(_) => table.width(),
            Self::DateTime(columns) => columns.len() * dates::FEATURES,
            Self::Text { vocabulary, .. } => vocabulary.len(),
        }
    }

    pub fn apply(&self, table: &Table, context: &Context) -> Result<Tensor> {
        let width = self.width(table);
        let mut tensor = Tensor::zeros(DType::F32, &[table.height(), width])?;
        let elements = tensor.as_mut_slice()?;
        for row in 0..table.height() {
            self.encode_row(table, row, context, &mut elements[row * width..][..width])?;
        }
        Ok(tensor)
    }

    fn encode_row(&self, table: &Table, row: usize, context: &Context, target: &mut [f32]) -> Result<()> {
        let number = |column| context.number(table, row, column);
        match self {
            Self::Float => {
                for (column, target) in target.iter_mut().enumerate() {
                    *target = number(column)?.unwrap_or(f32::NAN);
                }
            }
            Self::Categorical(columns) => {
                table.check_width(columns.len())?;
                for (column, (target, categories)) in target.iter_mut().zip(columns).enumerate() {
                    *target = match categories.is_empty() {
                        true => number(column)?.unwrap_or(categories::UNKNOWN),
                        false => table
                            .read(row, column, "a category as a string", |cell| categories.code_of(cell))?,
                    };
                }
            }
            Self::DateTime(columns) => {
                for (target, &column) in target.chunks_exact_mut(dates::FEATURES).zip(columns) {
                    let text = table.read(row, column, "a string", text_of)?;
                    let expected =
                        "a real date with the year first or the month by name, such as 2024-03-05 14:21:28,";
                    target.copy_from_slice(
                        &table.read(row, column, expected, |_| dates::features(text, context.today))?,
                    );
                }
            }
            Self::Text { column, vocabulary } => {
                vocabulary.count(table.read(row, *column, "a string", text_of)?, target)
            }
        }
        Ok(())
    }
}

impl Context<'_> {
    /// The number in a cell, or `None` if it is missing.
    fn number(&self, table: &Table, row: usize, column: usize) -> Result<Option<f32>> {
        table.read(row, column, "a plain number such as 1234.5, or null for a missing one,", |cell| {
            match numbers::read(cell) {
                NumericCell::Number(number) => Some(Some(number)),
                NumericCell::Missing => Some(None),
                // A numeric transform is given every column, so a cell that another transform reads
                // as text is no error here.
                NumericCell::Ambiguous => {
                    let is_text =
                        self.transforms.iter().any(|transform| transform.reads_as_text(column, cell));
                    is_text.then(|| cell.as_str().and_then(numbers::leading_float))
                }
            }
        })
    }
}

//! Reads which columns make each input, and makes the inputs from a table.

use serde_json::Value;

use super::category_column::CategoryColumn;
use super::number_columns::NumberColumns;
use super::rows::{Header, Rows};
use super::stated;
use super::tokeniser::{self, Tokeniser};
use crate::format::json::Node;
use crate::format::transform::table::text_of;
use crate::value::{DType, Result, Tensor, TensorInfo, ensure, limits};

#[derive(Debug)]
pub(in crate::format::transform) struct TableColumns {
    header: Header,
    inputs: Vec<Input>,
}

#[derive(Debug)]
struct Input {
    /// The first column that it is made from.
    column: usize,
    /// Whether it has rank 1, with an element for each row.
    is_vector: bool,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Numbers(NumberColumns),
    Categories(Vec<CategoryColumn>),
    /// Tokens, which are padded to the longest row's, and to at least `least_width`.
    Text {
        tokeniser: Tokeniser,
        least_width: usize,
    },
}

impl TableColumns {
    pub fn read(columns: &Node, inputs: &[TensorInfo]) -> Result<Self> {
        columns.require_keys_among(&["Count", "Names", "AllNumbers", "Inputs"])?;
        stated::flag(columns.key("AllNumbers"))?;
        let header = Header::read(columns)?;
        let listed = columns.key("Inputs");
        if listed.value.as_array().is_none_or(|items| items.len() != inputs.len()) {
            return Err(listed.expected(format_args!("an item for each of the {} inputs", inputs.len())));
        }
        let read = |(index, info)| Input::read(&listed.at(index), info, header.count());
        let inputs = inputs.iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Self { header, inputs })
    }

    pub fn encode(&self, document: Value) -> Result<Vec<Tensor>> {
        let rows = Rows::new(document, &self.header)?;
        let mut values = 0_u64;
        let mut reserve = |width: usize| {
            values = values.saturating_add((rows.len() as u64).saturating_mul(width as u64));
            limits::check("the number of values that it makes", values, limits::TABLE_VALUES)
        };
        self.inputs.iter().map(|input| input.encode(&rows, &mut reserve)).collect()
    }
}

impl Input {
    fn read(input: &Node, info: &TensorInfo, column_count: usize) -> Result<Self> {
        let kind = input.key("Type");
        let fixed_width = info.dims().and_then(|dims| dims.get(1)?.fixed());
        let text = |tokeniser| Content::Text { tokeniser, least_width: fixed_width.unwrap_or(1).max(1) };
        let content = match kind.text()? {
            "Numbers" => Content::Numbers(NumberColumns::read(input, info.dtype().unwrap_or(DType::F32))?),
            "Categories" => {
                input.require_keys_among(&["Type", "Column", "Categories"])?;
                Content::Categories(input.key("Categories").list(CategoryColumn::read)?)
            }
            "Words" => text(Tokeniser::of_words(input)?),
            "Characters" => text(Tokeniser::of_characters(input)?),
            _ => return Err(kind.expected("Numbers, Categories, Words or Characters")),
        };
        let (width, may_be_vector) = match &content {
            Content::Numbers(numbers) => (numbers.count, numbers.count == 1),
            Content::Categories(columns) => (columns.len(), columns.len() == 1),
            Content::Text { .. } => (1, false),
        };
        let is_vector = may_be_vector && info.rank() == Some(1);
        let has_dtype =
            matches!(content, Content::Numbers(_)) || info.dtype().is_none_or(|it| it == DType::I64);
        ensure!(
            has_dtype && (is_vector || info.rank().is_none_or(|rank| rank == 2)),
            InvalidModel,
            "what {input} makes cannot feed input {info}"
        );
        let column = input.key("Column").index((column_count + 1).saturating_sub(width))?;
        Ok(Self { column, is_vector, content })
    }

    /// Makes the tensor, once `reserve` has allowed as many values for each row.
    fn encode(&self, rows: &Rows, reserve: &mut impl FnMut(usize) -> Result<()>) -> Result<Tensor> {
        let mut shape_for = |width| {
            reserve(width).map(|()| if self.is_vector { vec![rows.len()] } else { vec![rows.len(), width] })
        };
        match &self.content {
            Content::Numbers(numbers) => numbers.encode(rows, self.column, &shape_for(numbers.count)?),
            Content::Categories(columns) => {
                let mut tensor = Tensor::zeros(DType::I64, &shape_for(columns.len())?)?;
                for (index, code) in tensor.as_mut_slice()?.iter_mut().enumerate() {
                    let (row, offset) = (index / columns.len(), index % columns.len());
                    *code = rows.read(row, self.column + offset, |cell| columns[offset].code_of(cell))?;
                }
                Ok(tensor)
            }
            Content::Text { tokeniser, least_width } => {
                let tokens = |cell| text_of(cell).map(|text| tokeniser.numbers(text)).ok_or("a string");
                let texts = (0..rows.len()).map(|row| rows.read(row, self.column, tokens));
                let texts = texts.collect::<Result<Vec<_>>>()?;
                let longest = texts.iter().map(Vec::len).fold(*least_width, usize::max);
                let mut tensor = Tensor::zeros(DType::I64, &shape_for(longest)?)?;
                for (row, numbers) in tensor.as_mut_slice()?.chunks_exact_mut(longest).zip(texts) {
                    row.fill(tokeniser::UNKNOWN);
                    row[..numbers.len()].copy_from_slice(&numbers);
                }
                Ok(tensor)
            }
        }
    }
}

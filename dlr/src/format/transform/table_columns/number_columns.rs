//! Neighbouring columns of numbers, which make one input in that input's own type.

use std::ops::Range;

use serde_json::Value;

use super::rows::Rows;
use super::stated;
use crate::format::json::Node;
use crate::format::transform::table::means_missing;
use crate::value::{DType, Element, Result, Tensor};

/// Up to this magnitude, a float that is whole stands for exactly one integer.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

type Encoder = fn(&NumberColumns, &Rows, usize, &[usize]) -> Result<Tensor>;

#[derive(Debug)]
pub(super) struct NumberColumns {
    pub count: usize,
    /// The ranges of these columns, in order, for which the model has no way to handle a missing value.
    required: Vec<Range<usize>>,
    encoder: Encoder,
}

impl NumberColumns {
    pub fn read(input: &Node, dtype: DType) -> Result<Self> {
        input.require_keys_among(&["Type", "Column", "Count", "Required"])?;
        let count = stated::count(input.key("Count"))?;
        let mut last = 0;
        let read_range = |range: Node| match range.list(stated::count)?[..] {
            [start, stop] if last <= start && start < stop && stop <= count => {
                last = stop;
                Ok(start..stop)
            }
            _ => Err(range.expected(format_args!("a start and a stop from {last} to {count}"))),
        };
        let required = input.key("Required").optional(|ranges| ranges.list(read_range))?.unwrap_or_default();
        let encoder: Encoder = match dtype {
            DType::F32 => Self::encode_as::<f32>,
            DType::F64 => Self::encode_as::<f64>,
            DType::Bool => Self::encode_as::<bool>,
            DType::I8 => Self::encode_as::<i8>,
            DType::I16 => Self::encode_as::<i16>,
            DType::I32 => Self::encode_as::<i32>,
            DType::I64 => Self::encode_as::<i64>,
            DType::U8 => Self::encode_as::<u8>,
            DType::U16 => Self::encode_as::<u16>,
            DType::U32 => Self::encode_as::<u32>,
            DType::U64 => Self::encode_as::<u64>,
            _ => return Err(input.key("Type").expected(format_args!("a type that makes {dtype}"))),
        };
        Ok(Self { count, required, encoder })
    }

    /// Encodes the columns from `first` on as a tensor of `shape`.
    pub fn encode(&self, rows: &Rows, first: usize, shape: &[usize]) -> Result<Tensor> {
        (self.encoder)(self, rows, first, shape)
    }

    fn encode_as<T: FromCell>(&self, rows: &Rows, first: usize, shape: &[usize]) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
        for (index, element) in tensor.as_mut_slice()?.iter_mut().enumerate() {
            let (row, offset) = (index / self.count, index % self.count);
            *element = rows.read(row, first + offset, |cell| {
                let is_lacking = self.is_required(offset) && float_in(cell).is_some_and(|it| !it.is_finite());
                if is_lacking {
                    return Err("a finite number, since the model has no way to fill in a missing one,");
                }
                T::from_cell(cell).ok_or(T::EXPECTED)
            })?;
        }
        Ok(tensor)
    }

    fn is_required(&self, offset: usize) -> bool {
        let next = self.required.partition_point(|range| range.end <= offset);
        self.required.get(next).is_some_and(|range| range.contains(&offset))
    }
}

/// The number in a cell, which is NaN if it is missing. Other text is no number, as in scikit-learn,
/// so columns in the wrong order do not pass for missing values.
fn float_in(cell: &Value) -> Option<f64> {
    match cell {
        Value::Null => Some(f64::NAN),
        Value::Bool(is_true) => Some(f64::from(*is_true)),
        Value::String(text) if means_missing(text) => Some(f64::NAN),
        Value::String(text) => text.trim().parse().ok(),
        _ => cell.as_f64(),
    }
}

/// The integer in a cell. It may be written as a float, since that is how a data frame's mixed columns arrive.
fn integer_in(cell: &Value) -> Option<i128> {
    let exact = match cell {
        Value::String(text) => text.trim().parse().ok(),
        _ => cell.as_number().and_then(|number| number.as_i128()),
    };
    let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < EXACT_INTEGERS;
    exact.or_else(|| float_in(cell).filter(is_whole).map(|float| float as i128))
}

trait FromCell: Element {
    /// What an error says that the cell should have held.
    const EXPECTED: &str;

    fn from_cell(cell: &Value) -> Option<Self>;
}

impl FromCell for f64 {
    const EXPECTED: &str = "a plain number such as 1234.5";

    fn from_cell(cell: &Value) -> Option<Self> {
        float_in(cell)
    }
}

impl FromCell for f32 {
    const EXPECTED: &str = "a plain number such as 1234.5, in the range of float32,";

    fn from_cell(cell: &Value) -> Option<Self> {
        float_in(cell).filter(|&wide| (wide as f32).is_finite() || !wide.is_finite()).map(|wide| wide as f32)
    }
}

impl FromCell for bool {
    const EXPECTED: &str = "true or false";

    fn from_cell(cell: &Value) -> Option<Self> {
        let spelt = cell.as_str().and_then(|text| text.trim().to_ascii_lowercase().parse().ok());
        spelt.or_else(|| integer_in(cell).filter(|number| matches!(number, 0 | 1)).map(|number| number == 1))
    }
}

macro_rules! integers {
    ($($type:ty = $name:literal),*) => {$(
        impl FromCell for $type {
            const EXPECTED: &str = concat!("an integer in the range of ", $name);

            fn from_cell(cell: &Value) -> Option<Self> {
                integer_in(cell)?.try_into().ok()
            }
        }
    )*};
}

integers!(i8 = "int8", i16 = "int16", i32 = "int32", i64 = "int64");
integers!(u8 = "uint8", u16 = "uint16", u32 = "uint32", u64 = "uint64");

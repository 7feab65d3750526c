//! The metadata's `DataTransform` and `TableColumns`, checked against a model's inputs and outputs.

use std::collections::BTreeMap;

use super::columns::{ColumnTransform, Context};
use super::labels::{LabelMap, plain_integer};
use super::table::{self, Table};
use super::table_columns::encoding::TableColumns;
use crate::format::json::Node;
use crate::value::{DType, Dim, Result, Tensor, TensorInfo, bail, ensure, limits};

#[derive(Debug, Default)]
pub(crate) struct DataTransform {
    /// Neo's transform for each input, if it has those.
    inputs: Option<Vec<ColumnTransform>>,
    /// How the inputs are made from a table, if our compiler stated that and Neo's transforms are absent.
    columns: Option<TableColumns>,
    /// The labels of each output that has any, by its index.
    labels: BTreeMap<usize, LabelMap>,
}

impl DataTransform {
    pub(in crate::format) fn read(
        metadata: &Node,
        inputs: &[TensorInfo],
        outputs: Option<&[TensorInfo]>,
    ) -> Result<Self> {
        let stated = metadata.key("DataTransform");
        stated.require_any_key_of(&["Input", "Output"])?;
        let input = stated.key("Input");
        input.require_any_key_of(&["ColumnTransform"])?;
        let transforms = input.key("ColumnTransform").optional(|list| read_transforms(list, inputs))?;
        let columns = match transforms {
            Some(_) => None,
            None => metadata.key("TableColumns").optional(|stated| TableColumns::read(stated, inputs))?,
        };
        Ok(Self { inputs: transforms, columns, labels: read_labels(&stated.key("Output"), outputs)? })
    }

    pub fn takes_table(&self) -> bool {
        self.inputs.is_some() || self.columns.is_some()
    }

    pub fn labels(&self, output: usize) -> Option<&LabelMap> {
        self.labels.get(&output)
    }

    /// Encodes a table as a tensor for each input. `today`, in days since 1970, is the date of a
    /// time without one.
    pub fn encode(&self, json: &[u8], inputs: &[TensorInfo], today: i64) -> Result<Vec<Tensor>> {
        let document = table::parse_json(json)?;
        if let Some(columns) = &self.columns {
            return columns.encode(document);
        }
        let transforms = self.inputs.as_deref().unwrap_or_default();
        let table = Table::new(table::split_frame(document).1)?;
        for (transform, input) in transforms.iter().zip(inputs) {
            if let (ColumnTransform::Float, Some(&[_, Dim::Fixed(width)])) = (transform, input.dims()) {
                table.check_width(width)?;
            }
        }
        let width: u64 = transforms.iter().map(|transform| transform.width(&table) as u64).sum();
        let values = width.saturating_mul(table.height() as u64);
        limits::check("the number of values that it makes", values, limits::TABLE_VALUES)?;
        transforms.iter().map(|transform| transform.apply(&table, &Context { today, transforms })).collect()
    }
}

/// Reads the labels of each output, and checks their indexes against `outputs` if the model
/// declares those.
fn read_labels(stated: &Node, outputs: Option<&[TensorInfo]>) -> Result<BTreeMap<usize, LabelMap>> {
    let mut labels = BTreeMap::new();
    for (key, map) in stated.entries(LabelMap::read)? {
        let Some(map) = map else { continue };
        let index = plain_integer(&key).and_then(|index| usize::try_from(index).ok());
        match index.filter(|&index| outputs.is_none_or(|outputs| index < outputs.len())) {
            Some(index) => labels.insert(index, map),
            None => bail!(
                InvalidModel,
                "expected the position of an output as each key at {stated}, found {key:?}"
            ),
        };
    }
    Ok(labels)
}

/// Reads a transform for each input. As in DLR, any further ones are ignored.
fn read_transforms(stated: &Node, inputs: &[TensorInfo]) -> Result<Vec<ColumnTransform>> {
    if stated.value.as_array().is_none_or(|transforms| transforms.len() < inputs.len()) {
        return Err(stated.expected(format_args!("a transform for each of the {} inputs", inputs.len())));
    }
    let read = |(index, input): (usize, &TensorInfo)| {
        let transform = stated.at(index);
        ensure!(
            input.dtype().is_none_or(|dtype| dtype == DType::F32)
                && input.rank().is_none_or(|rank| rank == 2),
            InvalidModel,
            "{transform} makes float32 of rank 2, which cannot feed input {input}"
        );
        ColumnTransform::read(transform)
    };
    inputs.iter().enumerate().map(read).collect()
}

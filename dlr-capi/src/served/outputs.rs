//! Running, and reading outputs without passing the end of a buffer that the caller sized earlier.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use anyhow::{Result, ensure};
use dlr::{DType, ModelKind};

use super::model::Served;
use super::port::{UNKNOWN, dims_of, element_count, position};
use crate::foreign::memory::Block;

/// An output of the last run. Labels are the bytes of their JSON.
pub struct Value<'m> {
    pub dtype: DType,
    pub dims: Vec<i64>,
    pub bytes: &'m [u8],
}

impl Served {
    pub fn run(&mut self) -> Result<()> {
        self.has_results = false;
        // One may be an output of the last run, which a change of threads frees.
        self.read_lent_inputs()?;
        self.wanted_threads.take().map_or(Ok(()), |threads| self.chain.set_threads(threads))?;
        let results = self.chain.run()?;
        for (index, output) in self.outputs.iter_mut().enumerate() {
            if let Some(labels) = &mut output.labels {
                *labels = results.labels(index)?.to_json();
            } else if let Some(block) = &output.fixed {
                block.fill(results.get(index)?.as_bytes())?;
            }
        }
        self.has_results = true;
        Ok(())
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub fn output_at(&self, index: c_int) -> Result<usize> {
        position("output", index, self.outputs.len())
    }

    pub fn output_named(&self, name: &str) -> Result<usize> {
        let declared = self.chain.last().output_info_of(name)?;
        let index = self.outputs.iter().position(|it| it.port.name.to_bytes() == declared.name().as_bytes());
        let index = index.unwrap_or_default();
        self.output_name(index).map(|_| index)
    }

    /// Programs branch on this failing, so the names that `dlr` makes up are not shown.
    pub fn output_name(&self, index: usize) -> Result<&CStr> {
        let is_named = self.chain.last().artifact().has_attribute(&format!("Model.Outputs.{index}.name"));
        ensure!(is_named, "output {index} has no name, since no metadata gives it one");
        Ok(&self.outputs[index].port.name)
    }

    pub fn output_dtype(&self, index: usize) -> &CStr {
        &self.outputs[index].port.dtype
    }

    /// For a caller who is about to be told the rank and the size.
    pub fn report_size(&mut self, index: usize) -> Result<&[i64]> {
        self.outputs[index].told = match self.has_results {
            true => self.value(index)?.dims,
            false => self.outputs[index].port.dims.clone(),
        };
        Ok(&self.outputs[index].told)
    }

    /// For a caller who has room for the rank that is declared, or that it was last told.
    pub fn report_shape(&mut self, index: usize) -> Result<&[i64]> {
        let output = &self.outputs[index];
        let room = output.port.dims.len().max(output.told.len());
        let found = if self.has_results { self.value(index)?.dims.len() } else { 0 };
        ensure!(
            found <= room,
            "output {:?} was reported with rank {room}, and has rank {found}; call GetDLROutputSizeDim first",
            output.port.name
        );
        self.report_size(index)
    }

    pub fn value(&self, index: usize) -> Result<Value<'_>> {
        ensure!(self.has_results, "there are no outputs: the model has not run, or its last run failed");
        if let Some(labels) = &self.outputs[index].labels {
            return Ok(Value { dtype: DType::U8, dims: dims_of(&[labels.len()]), bytes: labels.as_bytes() });
        }
        let tensor = self.chain.last().last_outputs()?.get(index)?;
        Ok(Value { dtype: tensor.dtype(), dims: dims_of(tensor.shape()), bytes: tensor.as_bytes() })
    }

    /// For a caller who gets no dtype and size with them, and goes by what the metadata claims.
    pub fn bare_bytes(&self, index: usize) -> Result<&[u8]> {
        let Value { dtype, dims, bytes } = self.value(index)?;
        let output = &self.outputs[index];
        let name = &output.port.name;
        ensure!(
            output.labels.is_some() || output.port.dtype.to_bytes() == dtype.name().as_bytes(),
            "output {name:?}: the metadata declares {:?}, but the model returned {dtype}; correct the metadata",
            output.port.dtype
        );
        let declared = element_count(&output.port.dims)?;
        ensure!(
            declared == UNKNOWN || element_count(&dims)? <= declared.max(element_count(&output.told)?),
            "output {name:?}: the metadata declares {:?}, but the model returned {dims:?}; call \
             GetDLROutputSizeDim after the run",
            output.port.dims
        );
        Ok(bytes)
    }

    /// A graph's buffer, which exists before the first run and gets the results of each. No other model has one.
    pub fn fixed_buffer(&mut self, index: usize) -> Result<Option<Arc<Block>>> {
        let model = self.chain.last();
        let output = &self.outputs[index];
        if output.fixed.is_none() && output.labels.is_none() && model.artifact().kind() == ModelKind::Graph {
            let size = model.output_info_of(index)?.dtype().map_or(1, DType::size);
            let block = Block::new(usize::try_from(element_count(&output.port.dims)?)? * size, self.hooks)?;
            if self.has_results {
                block.fill(self.value(index)?.bytes)?;
            }
            self.outputs[index].fixed = Some(Arc::new(block));
        }
        Ok(self.outputs[index].fixed.clone())
    }

    /// What a managed tensor holds: a graph's buffer, or else a copy of the last run's values.
    pub fn shared_output(&mut self, index: usize) -> Result<(DType, Vec<i64>, Arc<Block>)> {
        let buffer = self.fixed_buffer(index)?;
        if let Some((block, dtype)) = buffer.zip(self.chain.last().output_info_of(index)?.dtype()) {
            return Ok((dtype, self.outputs[index].port.dims.clone(), block));
        }
        let Value { dtype, dims, bytes } = self.value(index)?;
        let block = Block::new(bytes.len(), self.hooks)?;
        block.fill(bytes)?;
        Ok((dtype, dims, Arc::new(block)))
    }
}

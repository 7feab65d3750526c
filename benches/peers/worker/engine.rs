//! What the timing code needs of a runtime.

use anyhow::Result;
use dlr::{Model, Tensor};
use dlr_sys::abi::{DLDataType, kDLFloat, kDLInt, kDLUInt};

pub trait Engine: Send {
    /// Copies the inputs in, runs, and shows `visit` each output where it lies.
    fn run(&mut self, inputs: &[Tensor], visit: &mut dyn FnMut(&[f32])) -> Result<()>;
}

impl Engine for Model {
    fn run(&mut self, inputs: &[Tensor], visit: &mut dyn FnMut(&[f32])) -> Result<()> {
        for (index, input) in inputs.iter().enumerate() {
            self.set_input_tensor(index, input)?;
        }
        for output in Model::run(self)?.iter() {
            visit(output.as_slice()?);
        }
        Ok(())
    }
}

/// A tensor's dtype and shape as DLPack has them.
pub fn describe(tensor: &Tensor) -> (DLDataType, Vec<i64>) {
    let code = match tensor.dtype().name() {
        name if name.starts_with("int") => kDLInt,
        name if name.starts_with("uint") => kDLUInt,
        _ => kDLFloat,
    };
    let dtype = DLDataType { code: code as u8, bits: 8 * tensor.dtype().size() as u8, lanes: 1 };
    (dtype, tensor.shape().iter().map(|&dim| dim as i64).collect())
}

//! TVM's own graph executor.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::ffi::CString;

use super::api::{Argument, Array, Function, Module, Tvm, Value, with_host};
use crate::artifact::{Artifact, Weight};
use crate::engine::Device;
use crate::runtime::vendor::{self, Borrowed, Output};
use crate::value::ErrorKind::{Execution, InvalidModel, Unsupported};
use crate::value::{Result, TensorView, bail};

pub(super) struct GraphExecutor {
    input_names: Vec<CString>,
    output_count: usize,
    set_input: Function,
    run: Function,
    get_output: Function,
    _module: Module,
}

impl GraphExecutor {
    pub fn new(
        tvm: &'static Tvm,
        artifact: &Artifact,
        weights: &HashMap<String, Weight>,
        library: &Module,
        device: Device,
    ) -> Result<Self> {
        // TVM 0.7 has the second name.
        let create = tvm
            .global(c"tvm.graph_executor.create")
            .or_else(|error| tvm.find(c"tvm.graph_runtime.create").ok_or(error))?;
        let graph = vendor::graph_text(artifact)?;
        let model = [Argument::Bytes(graph.as_bytes()), Argument::Handle(&library.0)];
        let arguments: Vec<_> = model.into_iter().chain(with_host(device).flatten()).collect();
        let module = create.call(&arguments, Unsupported)?.into_module()?;

        // One by one, which serves weights from a library as well as from a file, with no copy between.
        let set_input = module.function(c"set_input")?;
        for (name, weight) in artifact.weight_names().filter_map(|name| weights.get_key_value(name)) {
            let tensor = Borrowed::new(weight.dtype, weight.shape.clone(), weight.bytes());
            set_input
                .call(
                    &[Argument::Text(&vendor::c_string(name.as_bytes())?), Argument::Tensor(&tensor)],
                    InvalidModel,
                )
                .map_err(|error| error.within(format_args!("weight {name:?}")))?;
        }
        Ok(Self {
            input_names: vendor::input_names(artifact)?,
            output_count: artifact.output_info().map_or(0, <[_]>::len),
            set_input,
            run: module.function(c"run")?,
            get_output: module.function(c"get_output")?,
            _module: module,
        })
    }

    pub fn run(&mut self, inputs: &[TensorView], outputs: &mut Vec<Output<Array>>) -> Result<()> {
        for (name, &input) in self.input_names.iter().zip(inputs) {
            self.set_input
                .call(&[Argument::Text(name), Argument::Tensor(&Borrowed::from_view(input))], Execution)?;
        }
        self.run.call(&[], Execution)?;
        for index in 0..self.output_count {
            let Value::Array(array) = self.get_output.call(&[Argument::Int(index as i64)], Execution)? else {
                bail!(Execution, "expected a tensor from libtvm for output {index}, found something else");
            };
            outputs.push(array.into_output()?);
        }
        Ok(())
    }
}

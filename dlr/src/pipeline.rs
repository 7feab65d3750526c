//! Models in a chain.

use crate::error::ensure;
use crate::{Dim, Element, Key, Model, Outputs, Result, TensorInfo, TensorView};

/// Models chained by position, as in DLR: output `n` of each is copied to input `n` of the next.
/// They may be on different runtimes.
///
/// ```
/// # std::env::set_current_dir(dlr_testkit::fixtures())?;
/// use dlr::{Model, Pipeline};
///
/// let mut pipeline = Pipeline::new([Model::load("add")?, Model::load("device_copy")?])?;
/// pipeline.set_input("a", &[2, 3], &[1.0_f32; 6])?;
/// pipeline.set_input("b", &[2, 3], &[2.0_f32; 6])?;
/// assert_eq!(pipeline.run()?.slice::<f32>("doubled")?, [6.0; 6]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Pipeline {
    /// Never empty.
    stages: Vec<Model>,
    has_outputs: bool,
}

impl Pipeline {
    /// Chains `stages`, in order.
    ///
    /// # Errors
    /// If there is none, or neighbours disagree in anything that both declare: the number of
    /// tensors, a dtype, a rank or a fixed dimension. The rest is checked in each run.
    pub fn new(stages: impl IntoIterator<Item = Model>) -> Result<Self> {
        let stages: Vec<_> = stages.into_iter().collect();
        ensure!(!stages.is_empty(), InvalidArgument, "a pipeline needs at least one model");
        for (index, pair) in stages.windows(2).enumerate() {
            let (Some(outputs), inputs) = (pair[0].output_info(), pair[1].input_info()) else { continue };
            check_count(outputs.len(), inputs.len())
                .and_then(|()| {
                    outputs.iter().zip(inputs).try_for_each(|(output, input)| check_link(output, input))
                })
                .map_err(|error| error.within(format_args!("between stages {index} and {}", index + 1)))?;
        }
        Ok(Self { stages, has_outputs: false })
    }

    /// The models, in order.
    pub fn stages(&self) -> &[Model] {
        &self.stages
    }

    /// Takes the pipeline apart.
    pub fn into_stages(self) -> Vec<Model> {
        self.stages
    }

    /// The first model's declared inputs.
    pub fn input_info(&self) -> &[TensorInfo] {
        self.stages[0].input_info()
    }

    /// The last model's declared outputs.
    pub fn output_info(&self) -> Option<&[TensorInfo]> {
        self.stages[self.stages.len() - 1].output_info()
    }

    /// Sets an input of the first model.
    ///
    /// # Errors
    /// As for [`Model::set_input`].
    pub fn set_input<T: Element>(&mut self, key: impl Key, shape: &[usize], elements: &[T]) -> Result<()> {
        self.stages[0].set_input(key, shape, elements)
    }

    /// Sets an input of the first model from a tensor.
    ///
    /// # Errors
    /// As for [`Model::set_input_tensor`].
    pub fn set_input_tensor<'t>(&mut self, key: impl Key, tensor: impl Into<TensorView<'t>>) -> Result<()> {
        self.stages[0].set_input_tensor(key, tensor)
    }

    /// An input buffer of the first model, to be filled in place.
    ///
    /// # Errors
    /// As for [`Model::input_mut`].
    pub fn input_mut<T: Element>(&mut self, key: impl Key, shape: &[usize]) -> Result<&mut [T]> {
        self.stages[0].input_mut(key, shape)
    }

    /// Runs each model in turn, and returns the last one's outputs.
    ///
    /// # Errors
    /// Those of [`Model::run`] and [`Model::set_input`], with the number of the stage from 0.
    pub fn run(&mut self) -> Result<Outputs<'_>> {
        self.has_outputs = false;
        for index in 0..self.stages.len() {
            let (done, rest) = self.stages.split_at_mut(index);
            run_stage(done.last(), &mut rest[0])
                .map_err(|error| error.within(format_args!("stage {index}")))?;
        }
        self.has_outputs = true;
        self.last_outputs()
    }

    /// The results of the last run.
    ///
    /// # Errors
    /// If the pipeline has not run, or its last run failed.
    pub fn last_outputs(&self) -> Result<Outputs<'_>> {
        ensure!(
            self.has_outputs,
            NotRun,
            "there are no outputs: the pipeline has not run, or its last run failed"
        );
        self.stages[self.stages.len() - 1].last_outputs()
    }
}

fn run_stage(previous: Option<&Model>, stage: &mut Model) -> Result<()> {
    if let Some(outputs) = previous.map(Model::last_outputs).transpose()? {
        check_count(outputs.len(), stage.input_info().len())?;
        outputs.iter().enumerate().try_for_each(|(index, tensor)| stage.set_input_tensor(index, tensor))?;
    }
    stage.run().map(drop)
}

fn check_count(outputs: usize, inputs: usize) -> Result<()> {
    ensure!(
        outputs == inputs,
        ShapeMismatch,
        "expected {inputs} outputs to feed the inputs, found {outputs}"
    );
    Ok(())
}

fn check_link(output: &TensorInfo, input: &TensorInfo) -> Result<()> {
    let agree = |(from, to): (&Dim, &Dim)| from.fixed().zip(to.fixed()).is_none_or(|(from, to)| from == to);
    let dtypes_agree = output.dtype().zip(input.dtype()).is_none_or(|(from, to)| from == to);
    let shapes_agree = output
        .dims()
        .zip(input.dims())
        .is_none_or(|(from, to)| from.len() == to.len() && from.iter().zip(to).all(agree));
    ensure!(dtypes_agree, TypeMismatch, "output {output} cannot feed input {input}");
    ensure!(shapes_agree, ShapeMismatch, "output {output} cannot feed input {input}");
    Ok(())
}

//! The model behind a `DLRModelHandle`: its creation, its settings and its fixed properties.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dlr::{Artifact, Device, Model, ModelKind, Pipeline};

use super::description::{JSON, TensorDescription, UNKNOWN, c_name, needs_table, position};
use super::forest;
use super::loaded::{self, ModelOrPipeline};
use crate::foreign::arguments::CallersTensor;
use crate::foreign::memory::{ExportedBuffer, Hooks};

/// The `dlr` crate's limit on threads. It is checked here too, since a new count takes effect only
/// at the next run.
const MAX_THREADS: c_int = 1024;

pub struct DlrModel {
    pub(super) loaded: ModelOrPipeline,
    pub(super) hooks: Option<Hooks>,
    pub(super) inputs: Vec<TensorDescription>,
    pub(super) outputs: Vec<Output>,
    weights: Vec<CString>,
    /// The zero-copy inputs, by name.
    pub(super) zero_copy_inputs: BTreeMap<String, CallersTensor>,
    /// The thread count to apply at the next run. Applying it sooner would free outputs that the
    /// caller may hold pointers to.
    pub(super) pending_threads: Option<usize>,
    pub(super) has_results: bool,
}

pub(super) struct Output {
    pub description: TensorDescription,
    /// The dimensions last reported to the caller, who may have sized a buffer by them.
    pub reported_dims: Vec<i64>,
    /// A graph model's fixed output buffer, allocated once the caller asks for its address.
    pub fixed: Option<Arc<ExportedBuffer>>,
    /// The last run's labels as JSON, if the output has labels.
    pub labels: Option<String>,
}

impl DlrModel {
    pub fn single(artifact: &Artifact, device: Device) -> Result<Self> {
        let hooks = Hooks::installed();
        Self::new(ModelOrPipeline::Single(Box::new(loaded::load(artifact, device, hooks)?)), hooks)
    }

    pub fn pipeline(artifacts: &[Artifact], device: Device) -> Result<Self> {
        let hooks = Hooks::installed();
        let stages = artifacts.iter().map(|artifact| loaded::load(artifact, device, hooks));
        Self::new(ModelOrPipeline::Pipeline(Pipeline::new(stages.collect::<Result<Vec<_>>>()?)?), hooks)
    }

    fn new(mut loaded: ModelOrPipeline, hooks: Option<Hooks>) -> Result<Self> {
        let last = loaded.stages_mut().last_mut().context("a pipeline needs a model")?;
        let outputs = describe_outputs(last)?;
        let first = &mut loaded.stages_mut()[0];
        let is_forest = first.artifact().kind() == ModelKind::Treelite;
        let features = if is_forest { forest::features(first)? } else { None };
        let first = first.artifact();
        let mut inputs = first.input_info().iter().map(TensorDescription::new).collect::<Result<Vec<_>>>()?;
        if let Some(features) = features {
            inputs[0].dims[1] = features;
        }
        if needs_table(first) {
            // As in DLR, a table is reported as one JSON input with the shape of the first input
            // tensor.
            let dims = inputs.first().map_or(vec![UNKNOWN; 2], |input| input.dims.clone());
            inputs = vec![TensorDescription { name: c"input".into(), dtype: c_name(JSON)?, dims }];
        }
        let weights = first.weight_names().map(c_name).collect::<Result<_>>()?;
        let zero_copy_inputs = BTreeMap::new();
        Ok(Self {
            loaded,
            hooks,
            inputs,
            outputs,
            weights,
            zero_copy_inputs,
            pending_threads: None,
            has_results: false,
        })
    }

    /// Returns DLR's name for the kind of model. It matters because DLR's Python wrapper queries
    /// output sizes again after a run only for `relayvm` and `treelite`.
    pub fn backend(&self) -> &'static CStr {
        match (&self.loaded, self.loaded.first().artifact().kind()) {
            (ModelOrPipeline::Pipeline(_), _) => c"pipeline",
            (_, ModelKind::Graph) => c"tvm",
            (_, ModelKind::Treelite) => c"treelite",
            _ => c"relayvm",
        }
    }

    pub fn has_metadata(&self) -> bool {
        matches!(&self.loaded, ModelOrPipeline::Single(model) if model.artifact().has_metadata())
    }

    pub fn weight_count(&self) -> usize {
        self.weights.len()
    }

    pub fn weight_name(&self, index: c_int) -> Result<&CStr> {
        Ok(&self.weights[position("weight", index, self.weights.len())?])
    }

    /// Sets the thread count for later runs. As in DLR, a count below 1 changes nothing.
    pub fn set_threads(&mut self, threads: c_int) -> Result<()> {
        ensure!(threads <= MAX_THREADS, "expected {MAX_THREADS} threads at most, found {threads}");
        self.pending_threads =
            usize::try_from(threads).ok().filter(|&count| count > 0).or(self.pending_threads);
        Ok(())
    }
}

fn describe_outputs(model: &mut Model) -> Result<Vec<Output>> {
    let artifact = model.artifact().clone();
    let declared = artifact.output_info();
    let declared =
        declared.context("DLR's API needs a VM model's metadata (compiled.meta), with its outputs")?;
    let mut outputs = Vec::new();
    for (index, info) in declared.iter().enumerate() {
        let has_labels = artifact.has_labels(index);
        let mut description = match has_labels {
            true => {
                TensorDescription { name: c_name(info.name())?, dtype: c_name(JSON)?, dims: vec![UNKNOWN] }
            }
            false => TensorDescription::new(info)?,
        };
        if artifact.kind() == ModelKind::Treelite && !has_labels {
            description.dims = vec![UNKNOWN, forest::result_columns(model)?];
        }
        outputs.push(Output {
            reported_dims: description.dims.clone(),
            description,
            fixed: None,
            labels: has_labels.then(String::new),
        });
    }
    Ok(outputs)
}

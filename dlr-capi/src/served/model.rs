//! What a handle stands for: loading, running, and the facts that never change.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dlr::{Artifact, Device, Model, ModelKind, Pipeline};

use super::chain::{self, Chain};
use super::port::{JSON, Port, UNKNOWN, c_name, position};
use crate::foreign::arguments::CallersTensor;
use crate::foreign::memory::{Block, Hooks};

/// That of the `dlr` crate. It is checked here too, since the count takes effect only at the next run.
const MOST_THREADS: c_int = 1024;

pub struct Served {
    pub(super) chain: Chain,
    pub(super) hooks: Option<Hooks>,
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Output>,
    weights: Vec<CString>,
    /// The zero-copy inputs, by name.
    pub(super) lent: BTreeMap<String, CallersTensor>,
    /// For the next run. Changing them now would free outputs that the caller may point at.
    pub(super) wanted_threads: Option<usize>,
    pub(super) has_results: bool,
}

pub(super) struct Output {
    pub port: Port,
    /// The dimensions whose rank and size the caller was last told.
    pub told: Vec<i64>,
    /// A graph's buffer, once the caller has asked for its address.
    pub fixed: Option<Arc<Block>>,
    /// The labels of the last run, if the output has any.
    pub labels: Option<String>,
}

impl Served {
    pub fn single(artifact: &Artifact, device: Device) -> Result<Self> {
        let hooks = Hooks::installed();
        Self::new(Chain::Single(Box::new(chain::load(artifact, device, hooks)?)), hooks)
    }

    pub fn pipeline(artifacts: &[Artifact], device: Device) -> Result<Self> {
        let hooks = Hooks::installed();
        let stages = artifacts.iter().map(|artifact| chain::load(artifact, device, hooks));
        Self::new(Chain::Pipeline(Pipeline::new(stages.collect::<Result<Vec<_>>>()?)?), hooks)
    }

    fn new(mut chain: Chain, hooks: Option<Hooks>) -> Result<Self> {
        let last = chain.stages_mut().last_mut().context("a pipeline needs a model")?;
        let outputs = describe_outputs(last)?;
        let first = chain.first().artifact();
        let mut inputs = first.input_info().iter().map(Port::new).collect::<Result<Vec<_>>>()?;
        if first.takes_table() {
            // As in DLR, the shape is still that of the first tensor.
            let dims = inputs.first().map_or(vec![UNKNOWN; 2], |input| input.dims.clone());
            inputs = vec![Port { name: c"input".into(), dtype: c_name(JSON)?, dims }];
        }
        let weights = first.weight_names().map(c_name).collect::<Result<_>>()?;
        let lent = BTreeMap::new();
        Ok(Self { chain, hooks, inputs, outputs, weights, lent, wanted_threads: None, has_results: false })
    }

    /// DLR's Python wrapper asks for the sizes of the outputs again only of a `relayvm` or a `treelite`.
    pub fn backend(&self) -> &'static CStr {
        match (&self.chain, self.chain.first().artifact().kind()) {
            (Chain::Pipeline(_), _) => c"pipeline",
            (_, ModelKind::Graph) => c"tvm",
            (_, ModelKind::Treelite) => c"treelite",
            _ => c"relayvm",
        }
    }

    pub fn has_metadata(&self) -> bool {
        matches!(&self.chain, Chain::Single(model) if model.artifact().has_metadata())
    }

    pub fn weight_count(&self) -> usize {
        self.weights.len()
    }

    pub fn weight_name(&self, index: c_int) -> Result<&CStr> {
        Ok(&self.weights[position("weight", index, self.weights.len())?])
    }

    /// As in DLR, a count below 1 changes nothing.
    pub fn set_threads(&mut self, threads: c_int) -> Result<()> {
        ensure!(threads <= MOST_THREADS, "expected {MOST_THREADS} threads at most, found {threads}");
        self.wanted_threads =
            usize::try_from(threads).ok().filter(|&count| count > 0).or(self.wanted_threads);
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
        let mut port = match has_labels {
            true => Port { name: c_name(info.name())?, dtype: c_name(JSON)?, dims: vec![UNKNOWN] },
            false => Port::new(info)?,
        };
        if artifact.kind() == ModelKind::Treelite && !has_labels {
            port.dims = vec![UNKNOWN, forest_columns(model)?];
        }
        outputs.push(Output {
            told: port.dims.clone(),
            port,
            fixed: None,
            labels: has_labels.then(String::new),
        });
    }
    Ok(outputs)
}

/// Callers size a forest's output before it runs, so it is run once on a row of missing values.
fn forest_columns(model: &mut Model) -> Result<i64> {
    model.set_input(0, &[1, 1], &[f32::NAN])?;
    let columns = model.run()?.get(0)?.element_count();
    model.clear_inputs();
    Ok(columns as i64)
}

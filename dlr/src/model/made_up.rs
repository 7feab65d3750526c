//! Inputs for a run whose results do not matter.

use std::collections::{HashMap, HashSet};

use super::admission::{check_agreement, check_sizes};
use super::loaded::Model;
use super::size_search::{self, Unknown};
use crate::artifact::Signature;
use crate::format::rules::dimensions::{Axis, Names};
use crate::format::rules::rule::Allowed;
use crate::value::{DType, Result, TensorInfo, bail, byte_count, ensure, error};

impl Model {
    /// Sets each input that has no value to one that meets the [rules](crate::Artifact::input_rules),
    /// to warm a model up or to time it. Its elements are 0, or the nearest integer that is allowed.
    ///
    /// An open dimension takes its size from `sizes`, where it goes by its
    /// [name](TensorInfo::dim_name) or as `INPUT.AXIS`, or else from an input that is set. Any other
    /// gets the smallest that the rules allow, which without rules is 1.
    ///
    /// ```
    /// # std::env::set_current_dir(dlr_testkit::fixtures())?;
    /// let mut model = dlr::Model::load("dense_softmax")?;
    /// model.make_up_inputs(&[("x.0", 5)])?;
    /// assert_eq!(model.run()?.get(0)?.shape(), [5, 8]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such dimension, the model does not declare an input's dtype and shape, or nothing
    /// is found that meets the rules. If an input is too large, the earlier ones have been set.
    pub fn make_up_inputs(&mut self, sizes: &[(&str, usize)]) -> Result<()> {
        let artifact = self.artifact.clone();
        let signature = artifact.signature();
        let mut dtypes = Vec::new();
        let mut partial = Vec::new();
        for (info, input) in signature.inputs.iter().zip(&self.inputs) {
            dtypes.push(info.dtype().filter(|_| input.view().is_none()));
            partial.push(match (input.view(), info.dtype().and(info.dims())) {
                (Some(tensor), _) => tensor.shape().iter().copied().map(Some).collect(),
                (None, Some(dims)) => dims.iter().map(|dim| dim.fixed()).collect(),
                (None, None) => {
                    bail!(InputNotSet, "the model does not declare the dtype and shape of input {info}")
                }
            });
        }
        impose(sizes, &signature.inputs, &mut partial)?;
        let shapes = complete(signature, &partial)?;
        let elements = elements_for(signature, &dtypes, &shapes)?;

        for (index, shape) in shapes.iter().enumerate() {
            let Some(dtype) = dtypes[index] else { continue };
            let len = byte_count(dtype, shape).map_err(|error| self.about_input(index, error))?;
            fill(self.prepare(index, dtype, shape, len)?, dtype, elements[index]);
        }
        Ok(())
    }
}

/// The size of each axis of each input, where it is known.
type PartialShapes = [Vec<Option<usize>>];

fn impose(sizes: &[(&str, usize)], declared: &[TensorInfo], shapes: &mut PartialShapes) -> Result<()> {
    let names = Names::new(declared);
    for &(name, size) in sizes {
        let Axis { input, index } = names.axis(name)?;
        let known = *shapes[input][index].get_or_insert(size);
        ensure!(
            known == size,
            ShapeMismatch,
            "{name:?} cannot be {size}: axis {index} of input {:?} is already {known}",
            declared[input].name()
        );
    }
    Ok(())
}

fn complete(signature: &Signature, partial: &PartialShapes) -> Result<Vec<Vec<usize>>> {
    let declared = &signature.inputs;
    let rules = &signature.input_rules;
    let mut shapes: Vec<Vec<_>> =
        partial.iter().map(|shape| shape.iter().map(|size| size.unwrap_or(1)).collect()).collect();
    let known = |axis: &Axis| partial[axis.input][axis.index];

    let mut unknowns = Vec::new();
    let mut seen = HashSet::new();
    for dimension in &rules.dimensions {
        seen.extend(&dimension.axes);
        let Some(size) = dimension.axes.iter().find_map(known) else {
            unknowns.push(Unknown { name: &dimension.name, axes: &dimension.axes });
            continue;
        };
        dimension.axes.iter().for_each(|axis| shapes[axis.input][axis.index] = known(axis).unwrap_or(size));
        check_agreement(dimension, declared, &|axis| shapes[axis.input][axis.index])?;
    }
    for (name, axis) in rules.rules.iter().flat_map(|rule| &rule.axes) {
        if known(axis).is_none() && seen.insert(axis) {
            unknowns.push(Unknown { name, axes: std::slice::from_ref(axis) });
        }
    }
    size_search::solve(&unknowns, signature, &mut shapes)?;
    Ok(shapes)
}

/// What to fill each input with that has one of `dtypes`.
fn elements_for(signature: &Signature, dtypes: &[Option<DType>], shapes: &[Vec<usize>]) -> Result<Vec<i128>> {
    let mut demands: HashMap<usize, Vec<Allowed>> = HashMap::new();
    for rule in &signature.input_rules.rules {
        let demand = check_sizes(rule, &signature.inputs, &|axis| shapes[axis.input][axis.index])?;
        demand.into_iter().for_each(|(input, allowed)| demands.entry(input).or_default().push(allowed));
    }
    let element = |(input, info): (usize, &TensorInfo)| match dtypes[input].zip(demands.get(&input)) {
        Some((dtype, demands)) if !shapes[input].contains(&0) => nearest_zero(dtype, demands)
            .ok_or_else(|| error!(InvalidInput, "the rules allow no value in input {info}")),
        _ => Ok(0),
    };
    signature.inputs.iter().enumerate().map(element).collect()
}

fn nearest_zero(dtype: DType, demands: &[Allowed]) -> Option<i128> {
    let (mut low, mut high) = dtype.integer_range()?.into_inner();
    for allowed in demands {
        low = low.max(*allowed.range.start());
        high = high.min(*allowed.range.end());
    }
    let start = low.max(0).min(high);
    // A rule excepts two values at most.
    let mut nearby = (0..=2 * demands.len() as i128).flat_map(|step| [start + step, start - step]);
    nearby.find(|&value| (low..=high).contains(&value) && demands.iter().all(|it| it.covers(value, value)))
}

fn fill(bytes: &mut [u8], dtype: DType, element: i128) {
    if element == 0 {
        return bytes.fill(0);
    }
    let wide = element.to_ne_bytes();
    let start = if cfg!(target_endian = "big") { wide.len() - dtype.size() } else { 0 };
    bytes.chunks_exact_mut(dtype.size()).for_each(|it| it.copy_from_slice(&wide[start..][..dtype.size()]));
}

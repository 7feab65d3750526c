//! What a model needs of any runtime and of the machine, checked before its code can run.

use dlr_sys::abi::{kDLCPU, kDLCUDA, kDLOpenCL};

use super::systems::check_kernels;
use crate::artifact::{Artifact, ModelKind, Program};
use crate::engine::Device;
use crate::format::device::{GpuKind, device_name};
use crate::format::library::LINKED_PARAMS;
use crate::format::relay::executable::Constant;
use crate::value::{Result, bail, ensure, list};

pub(super) fn check_platform(artifact: &Artifact) -> Result<()> {
    check_kernels(artifact)?;
    let library = artifact.library();
    ensure!(
        !(library.soft_float && cfg!(target_abi = "eabihf")),
        Unsupported,
        "the model was compiled for soft-float arm, but this program is hard-float; compile it with -mfloat-abi=hard"
    );
    Ok(())
}

/// Fails if the model's library names a newer glibc than this machine's, which only the system's loader minds.
pub(crate) fn check_glibc(artifact: &Artifact) -> Result<()> {
    let versions = artifact.library().glibc.and_then(|needed| Some((needed, dlr_sys::os::glibc_version()?)));
    if let Some(((major, minor), (our_major, our_minor))) = versions {
        ensure!(
            (major, minor) <= (our_major, our_minor),
            Unsupported,
            "the model needs glibc {major}.{minor}, but this machine has {our_major}.{our_minor}; upgrade the \
             system, or link the model on an older one"
        );
    }
    Ok(())
}

pub(super) fn check_model(artifact: &Artifact) -> Result<()> {
    if let Program::Relax(relax) = artifact.program()
        && let Some(refusal) = &relax.refusal
    {
        bail!(Unsupported, "this Relax model cannot run: {refusal}");
    }
    // Its functions have the names of Treelite's and other parameters, so libdlr too would crash on it.
    ensure!(
        !(artifact.kind() == ModelKind::Treelite && artifact.library().functions.contains("get_num_target")),
        Unsupported,
        "this forest was compiled by TL2cgen 1.0 or later, for Treelite 4, whose interface no release of DLR has; \
         compile it with a release of Treelite from 0.32 to 3.9"
    );
    artifact.check_transform()?;
    declared_device(artifact).map(drop)
}

pub(super) fn check_weights(artifact: &Artifact) -> Result<()> {
    let mut missing = Vec::new();
    match artifact.program() {
        Program::Vm { executable, constants } => {
            for pair in executable.constants.iter().zip(constants) {
                if let (Constant::LateBound(name), None) = pair {
                    missing.push(name);
                }
            }
        }
        Program::Graph { graph, weights } => {
            for argument in &graph.arguments {
                let name = &argument.name;
                let entry = &graph.entries[argument.entry];
                let Some(weight) = weights.get(name) else { continue };
                ensure!(
                    (weight.dtype, weight.bytes().len()) == (entry.dtype, entry.bytes),
                    InvalidModel,
                    "weight {name:?}: the graph expects {}{:?}, but the params hold {}{:?}",
                    entry.dtype,
                    entry.shape,
                    weight.dtype,
                    weight.shape
                );
            }
            if !artifact.library().functions.contains(LINKED_PARAMS) {
                missing
                    .extend(artifact.signature().weights.iter().filter(|name| !weights.contains_key(*name)));
            }
        }
        Program::Treelite | Program::Relax(_) => {}
    }
    match artifact.params_files() {
        _ if missing.is_empty() => Ok(()),
        [] => bail!(InvalidModel, "weights are missing: {}; the model needs its params file", list(missing)),
        files => bail!(
            InvalidModel,
            "weights are missing from {}: {}; use the params file that was compiled with the model",
            Vec::from_iter(files.iter().map(|file| file.path().to_string_lossy())).join(", "),
            list(missing)
        ),
    }
}

/// The type of device that the model was compiled for, from its metadata or else its program.
pub(super) fn device_type(artifact: &Artifact) -> i64 {
    let by_program = match artifact.program() {
        Program::Vm { executable, .. } => executable.accelerator,
        Program::Graph { graph, .. } => graph.accelerator,
        Program::Treelite | Program::Relax(_) => None,
    };
    let blob = &artifact.library().blob;
    let by_library = match blob.gpu().map(GpuKind::key).or(blob.foreign_module.as_deref()) {
        Some("cuda" | "tensorrt") => Some(kDLCUDA),
        Some("opencl") => Some(kDLOpenCL),
        _ => None,
    };
    let by_metadata = declared_device(artifact).ok().flatten().filter(|&device| device != kDLCPU);
    by_metadata.map(i64::from).or(by_program).unwrap_or(by_library.unwrap_or(kDLCPU).into())
}

impl Artifact {
    /// The device that the model gets if none is named: the first of the kind that it was compiled for. No
    /// driver is opened. It is the CPU for a kind that no [`Device`] stands for, which every runtime refuses.
    pub fn default_device(&self) -> Device {
        match GpuKind::of_device_type(device_type(self)) {
            Some(GpuKind::Cuda) => Device::Cuda(0),
            Some(GpuKind::OpenCl) => Device::OpenCl(0),
            None => Device::Cpu,
        }
    }
}

/// Fails for a name that no [`Device`] answers to.
fn declared_device(artifact: &Artifact) -> Result<Option<i32>> {
    const KEY: &str = "Requirements.TargetDeviceType";
    let Some(name) = artifact.metadata_text(KEY) else { return Ok(None) };
    match &*name.trim().to_ascii_lowercase() {
        "cpu" => Ok(Some(kDLCPU)),
        "gpu" => Ok(Some(kDLCUDA)),
        "opencl" => Ok(Some(kDLOpenCL)),
        _ => bail!(Unsupported, "expected cpu, gpu or opencl as the metadata's {KEY}, found {name:?}"),
    }
}

pub(super) fn check_device(artifact: &Artifact, device: Device) -> Result<()> {
    let needed = device_type(artifact);
    ensure!(
        needed == i64::from(device.raw().device_type),
        Unsupported,
        "the model was compiled for {}, but the device {device} was chosen",
        device_name(needed)
    );
    Ok(())
}

pub(super) fn check_cpu(artifact: &Artifact, wanted: Option<bool>) -> Result<()> {
    let is_possible = cfg!(feature = "cpu-check");
    ensure!(
        is_possible || wanted != Some(true),
        Unsupported,
        "checking the CPU needs dlr's `cpu-check` feature"
    );
    #[cfg(feature = "cpu-check")]
    if wanted != Some(false) {
        return super::cpu::check(artifact);
    }
    let _ = artifact;
    Ok(())
}

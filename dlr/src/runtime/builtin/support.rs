//! What the built-in runtime cannot run, and which runtime can.
#![forbid(unsafe_code)]

use std::collections::HashSet;

use dlr_sys::abi::kDLCPU;
use dlr_sys::{KernelLibrary, os};

use super::treelite;
use crate::artifact::{Artifact, ModelKind, Program};
use crate::format::device::{GpuKind, device_name};
use crate::host;
use crate::runtime::requirements::{check_glibc, device_type};
use crate::value::{Error, ErrorKind, Result, bail, ensure, list};

const VENDOR_RUNTIMES: &str =
    "use the libdlr runtime with the libdlr.so that came with the model, or the libtvm runtime";

pub(super) fn check(artifact: &Artifact) -> Result<()> {
    let library = artifact.library();
    if artifact.kind() == ModelKind::Treelite {
        treelite::check(artifact)?;
    }
    let is_relax = artifact.kind() == ModelKind::Relax;
    let advice = if is_relax { "use TVM's own runtime" } else { VENDOR_RUNTIMES };
    let module = library.blob.foreign_module.as_deref();
    let uses_tensorrt = module == Some("tensorrt")
        || artifact.kernels().iter().any(|kernel| kernel.name().contains("tensorrt_"));
    ensure!(
        !uses_tensorrt,
        Unsupported,
        "the model needs TensorRT on a CUDA GPU, which the built-in runtime does not have; compile it for the \
         `cuda` target alone, or {advice}"
    );
    if let Some(module) = module {
        let format =
            GpuKind::of_key(module).map(|kind| format!(" in a format that is not a {kind} driver's own"));
        bail!(
            Unsupported,
            "the library embeds a {module:?} module{}, which the built-in runtime cannot load; {advice}",
            format.unwrap_or_default()
        );
    }
    check_gpu(artifact, advice)?;
    if let Program::Graph { graph, .. } = artifact.program()
        && let Some(entry) = graph.assigned
    {
        let argument = graph.arguments.iter().find(|argument| argument.entry == entry);
        let target = argument.map_or_else(|| format!("its entry {entry}"), |it| format!("{:?}", it.name));
        bail!(
            Unsupported,
            "the graph assigns to {target} in place, and the built-in runtime writes no tensor twice; \
             {advice}"
        );
    }
    let gpu_kernels = library.blob.device_modules.iter().flat_map(|module| &module.kernels);
    let gpu_kernels: HashSet<_> = gpu_kernels.map(|kernel| &kernel.name).collect();
    library
        .callbacks
        .iter()
        .filter(|name| !gpu_kernels.contains(name))
        .try_for_each(|name| host::Function::named(name).map(drop))?;
    for import in &library.imports {
        host::check_helper(import)?;
        let is_unknown = import.starts_with("TVM") && !host::callbacks().provides(import);
        ensure!(
            !is_unknown,
            Unsupported,
            "the kernels call {import:?}, which the built-in runtime does not have; {advice}"
        );
    }
    check_loader(artifact)?;
    let names = artifact.kernels().iter().map(|kernel| kernel.name());
    if is_relax {
        // A Relax model's kernels were found in its library when it was parsed, so any others must
        // be functions of the runtime.
        let is_in_library =
            |name: &&str| library.functions.contains(&library.blob.generation.kernel_symbol(name));
        return names
            .filter(|name| !is_in_library(name))
            .try_for_each(|name| host::Function::named(name).map(drop));
    }
    let missing: Vec<_> = names.filter(|name| !library.functions.contains(*name)).collect();
    ensure!(
        missing.is_empty(),
        InvalidModel,
        "{} lacks kernels that the model calls: {}; use the library that was compiled with it",
        artifact.library_file().path().display(),
        list(missing)
    );
    Ok(())
}

/// Checks what a model needs of a GPU, if it is for one. No driver is opened.
fn check_gpu(artifact: &Artifact, advice: &str) -> Result<()> {
    let device = device_type(artifact);
    if device == i64::from(kDLCPU) {
        return Ok(());
    }
    let Some(kind) = GpuKind::of_device_type(device) else {
        let needed = device_name(device);
        bail!(
            Unsupported,
            "the model needs {needed}, but the built-in runtime has only the CPU, CUDA and OpenCL; {advice}"
        );
    };
    let modules = &artifact.library().blob.device_modules;
    ensure!(
        !modules.is_empty(),
        Unsupported,
        "the model is for {kind}, but its library has no GPU kernels that the built-in runtime can load; {advice}"
    );
    for module in modules {
        let other = module.kind;
        ensure!(
            other == kind,
            Unsupported,
            "the model is for {kind} and has kernels for {other}, but the built-in runtime runs a model on one GPU; {advice}"
        );
        if let Some(refusal) = &module.refusal {
            bail!(Unsupported, "{refusal}, which the built-in runtime does not support; {advice}");
        }
    }
    let special_scope = match artifact.program() {
        Program::Vm { executable, .. } => executable.special_scope.as_deref(),
        Program::Graph { graph, .. } => graph.special_scope.as_deref(),
        Program::Treelite | Program::Relax(_) => None,
    };
    if let Some(scope) = special_scope {
        bail!(
            Unsupported,
            "the model keeps tensors in {scope:?} memory, and the built-in runtime has no textures; compile it \
             without `-device=adreno`, or {advice}"
        );
    }
    host::check_feature(kind)
}

/// Fails if the library needs the system's loader, and that is absent or too old for it.
fn check_loader(artifact: &Artifact) -> Result<()> {
    let by_system = check_glibc(artifact);
    if os::HAS_SYSTEM_LOADER && by_system.is_ok() {
        return Ok(());
    }
    let file = artifact.library_file();
    let (image, _) = file.without_weights()?;
    match KernelLibrary::needs_system_loader(&image, &host::callbacks(), host::helper) {
        Ok(true) => by_system,
        Ok(false) => Ok(()),
        Err(cause) => Err(Error::caused_by(ErrorKind::Unsupported, cause).within(file.path().display())),
    }
}

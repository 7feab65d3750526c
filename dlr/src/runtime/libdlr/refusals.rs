//! The models that libdlr must not see. It logs its own reasons, where it does not crash.
#![forbid(unsafe_code)]

use std::collections::HashSet;

use super::library::{Dlr, OLD_TREELITE_CLASSES};
use crate::artifact::{Artifact, Program};
use crate::engine::Device;
use crate::format::relay::Layout;
use crate::format::relay::executable::{Constant, Executable};
use crate::format::relay::result::{self, Structure};
use crate::runtime::vendor;
use crate::value::{Result, bail, ensure};

pub(super) fn check_model(dlr: &Dlr, artifact: &Artifact) -> Result<()> {
    let library = artifact.library();
    let loads = |module: &str| dlr.may_register(&format!("runtime.module.loadbinary_{module}"));
    let has_own_files = match artifact.program() {
        Program::Vm { .. } => artifact.executable_file().is_some(),
        Program::Graph { weights, .. } => {
            artifact.has_graph_file() && (!artifact.params_files().is_empty() || weights.is_empty())
        }
        Program::Treelite | Program::Relax(_) => true,
    };
    ensure!(
        has_own_files
            && (library.blob.executable.is_none() || loads("VMExecutable"))
            && (library.blob.factory.is_none()
                || loads("GraphRuntimeFactory")
                || loads("GraphExecutorFactory")),
        Unsupported,
        "libdlr cannot run a model that is packed into its library; use the built-in runtime or libtvm"
    );
    vendor::check_model(&dlr.library, artifact, |name| dlr.may_register(name))?;
    match artifact.program() {
        Program::Vm { executable, .. } => {
            check_executable(dlr, executable)?;
            vm_output_count(artifact, executable).map(drop)
        }
        Program::Treelite => {
            ensure!(
                library.functions.contains(OLD_TREELITE_CLASSES) || !dlr.has_old_treelite,
                Unsupported,
                "this libdlr calls {OLD_TREELITE_CLASSES}, which the model lacks; use the built-in runtime, or the \
                 libdlr that came with the model"
            );
            Ok(())
        }
        Program::Graph { .. } | Program::Relax(_) => Ok(()),
    }
}

fn check_executable(dlr: &Dlr, executable: &Executable) -> Result<()> {
    // The plain calls mislabel float64 inputs, and report the metadata's dtype for an output.
    ["SetDLRInputTensor", "GetDLROutputManagedTensorPtr", "GetDLROutputTensor"]
        .into_iter()
        .try_for_each(|function| dlr.require(function))?;
    // Three layouts share the version string 0.8.dev0, which is all that libdlr compares. Which one a
    // release after 1.10 reads is not known, so there it decides for itself.
    let layout = executable.layout;
    if let Some((major @ 1, minor @ ..=10)) = dlr.release() {
        ensure!(
            layout == Layout::G1,
            Unsupported,
            "libdlr {major}.{minor} does not read the executable's layout, {layout}; use the library that came \
             with the model, or the built-in runtime, which reads every layout"
        );
    }
    ensure!(
        !executable.constants.iter().any(|constant| matches!(constant, Constant::LateBound(_))),
        Unsupported,
        "libdlr does not load late-bound constants; use the built-in runtime or libtvm"
    );
    let mut names = HashSet::new();
    if let Some(twice) = executable.main().params.iter().find(|&name| !names.insert(name)) {
        bail!(
            Unsupported,
            "two inputs are named {twice:?}, and libdlr sets inputs by name; use the built-in runtime"
        );
    }
    Ok(())
}

/// How many tensors `main` returns. libdlr sizes a table by the metadata's count, and overruns it.
pub(super) fn vm_output_count(artifact: &Artifact, executable: &Executable) -> Result<usize> {
    let structure = result::infer(executable).map_err(|error| {
        error.within("libdlr must know how many outputs the model has, but that cannot be inferred")
    })?;
    let found = match structure {
        Structure::Tensor => 1,
        Structure::Tuple { fields, is_nested: false } => fields,
        Structure::Tuple { is_nested: true, .. } => bail!(
            Unsupported,
            "the model returns {structure}, and libdlr takes only a flat one; use the built-in runtime or libtvm"
        ),
    };
    let expected = artifact.output_info().map_or(found, <[_]>::len);
    ensure!(
        expected == found,
        InvalidModel,
        "the metadata lists {expected} outputs, but the model returns {found}"
    );
    Ok(found)
}

/// A build has a device's module loader exactly if it has the device.
pub(super) fn check_device(dlr: &Dlr, device: Device) -> Result<()> {
    let module = match device {
        Device::Cpu => return Ok(()),
        Device::Cuda(_) => "cuda",
        Device::OpenCl(_) => "opencl",
    };
    ensure!(
        dlr.may_register(&format!("runtime.module.loadbinary_{module}")),
        Unsupported,
        "this libdlr was built without {module}, so it cannot use the device {device}; use a build that has it"
    );
    Ok(())
}

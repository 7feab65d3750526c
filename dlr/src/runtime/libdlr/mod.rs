//! Amazon's DLR, through its C API.

mod files;
mod handle;
mod library;
mod refusals;

use std::collections::HashMap;
use std::ffi::CString;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use handle::DlrModel;
use library::Dlr;

use super::vendor::{self, LibraryFile};
use super::{Engine, LoadOptions, Oversight, Runtime, Session};
use crate::error::bail;
use crate::host::Budget;
use crate::model::Input;
use crate::{Allocator, Artifact, Device, MemoryUsage, ModelKind, Result, TensorView, limits};

const NAME: &str = "libdlr";

impl Runtime {
    /// Amazon's DLR, from the `libdlr.so` at `path`. It runs GPU, TensorRT and Treelite models, and
    /// VM models from the one version of TVM that it was built with.
    ///
    /// This runs the library's code, which is trusted like that of a linked library. A private copy
    /// is loaded, once for any number of calls, and stays loaded until the process ends.
    ///
    /// # Errors
    /// [`Library`](crate::ErrorKind::Library), if the file is missing, damaged, for another machine
    /// or not DLR. Nothing is remembered of a failure.
    pub fn libdlr(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Arc::new(Dlr::load(&LibraryFile::read(path.as_ref())?)?)))
    }

    /// As [`libdlr`](Self::libdlr), with the `libdlr.so` in the model's own folder or archive.
    ///
    /// # Errors
    /// As for [`libdlr`](Self::libdlr), and if the model has no such file.
    pub fn bundled_libdlr(artifact: &Artifact) -> Result<Self> {
        let folder = &artifact.0.files.folder;
        let Some(name) = folder.find(Path::new("libdlr.so")) else {
            bail!(
                Library,
                "{}: the model bundles no libdlr.so; give the path of one",
                artifact.path().display()
            );
        };
        let contents = folder.read(&name, limits::BINARY_BYTES).map_err(vendor::as_library_error)?;
        Ok(Self(Arc::new(Dlr::load(&LibraryFile { contents, location: folder.disk_path(&name) })?)))
    }
}

impl Engine for &'static Dlr {
    fn name(&self) -> &'static str {
        NAME
    }

    fn supports(&self, artifact: &Artifact) -> Result<()> {
        refusals::check_model(self, artifact)
    }

    fn load(&self, artifact: &Artifact, options: &LoadOptions, _: &Arc<Budget>) -> Result<Box<dyn Session>> {
        vendor::check_options(NAME, options)?;
        refusals::check_device(self, options.device)?;
        // Held until the model exists, so that the first to choose is also the first to load.
        let mut in_use = self.allocators.lock().unwrap_or_else(PoisonError::into_inner);
        let allocator = choose_allocator(self, &in_use, artifact, options)?;
        let session = DlrSession::new(self, artifact, options.device, allocator)?;
        if artifact.kind() == ModelKind::RelayVm {
            in_use.extend(allocator.map(|allocator| (options.device, allocator)));
        }
        Ok(Box::new(session))
    }
}

fn choose_allocator(
    dlr: &Dlr,
    in_use: &HashMap<Device, Allocator>,
    artifact: &Artifact,
    options: &LoadOptions,
) -> Result<Option<Allocator>> {
    let (allocator, reason) = match (artifact.kind(), in_use.get(&options.device)) {
        (ModelKind::Graph, _) => (Some(Allocator::Pooled), "a graph keeps all its buffers"),
        (ModelKind::RelayVm, _) if !dlr.has_naive_allocator => {
            (Some(Allocator::Pooled), "that needs DLR 1.9.1 or later")
        }
        (ModelKind::RelayVm, Some(&first)) => (Some(first), "the first VM model chose for the whole process"),
        (ModelKind::RelayVm, None) if LoadOptions::environment_wants_naive() => {
            (Some(Allocator::Naive), "DLR_RELAYVM_ALLOCATOR is naive")
        }
        (ModelKind::RelayVm, None) => return Ok(Some(options.wanted_allocator(artifact))),
        _ => (None, "Treelite manages its own memory"),
    };
    match options.allocator {
        Some(asked) if Some(asked) != allocator => Err(vendor::refuse_allocator(NAME, asked, reason)),
        _ => Ok(allocator),
    }
}

struct DlrSession {
    model: DlrModel,
    input_names: Vec<CString>,
    dlr: &'static Dlr,
    artifact: Artifact,
    device: Device,
    allocator: Option<Allocator>,
}

impl DlrSession {
    fn new(
        dlr: &'static Dlr,
        artifact: &Artifact,
        device: Device,
        allocator: Option<Allocator>,
    ) -> Result<Self> {
        let input_names = vendor::input_names(artifact)?;
        let model = DlrModel::create(dlr, artifact, device, allocator)?;
        Ok(Self { model, input_names, dlr, artifact: artifact.clone(), device, allocator })
    }
}

impl Session for DlrSession {
    fn run(&mut self, inputs: &[Input], oversight: Oversight) -> Result<usize> {
        vendor::check_oversight(NAME, &oversight)?;
        self.model.run(&self.input_names, &vendor::views(inputs)?)?;
        Ok(self.model.outputs().len())
    }

    fn output(&self, index: usize) -> TensorView<'_> {
        self.model.outputs()[index].view()
    }

    fn fork(&self, _: &Arc<Budget>) -> Result<Box<dyn Session>> {
        Ok(Box::new(Self::new(self.dlr, &self.artifact, self.device, self.allocator)?))
    }

    fn release_memory(&mut self) {
        self.model.release_outputs();
        vendor::release_workspaces();
    }

    fn allocator(&self) -> Option<Allocator> {
        self.allocator
    }

    fn threads(&self) -> Option<usize> {
        None
    }

    fn memory(&self) -> Option<MemoryUsage> {
        None
    }
}

//! Loading and running a model on libdlr.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Arc, PoisonError};

use super::handle::DlrModel;
use super::library::{Dlr, NAME};
use super::refusals;
use crate::artifact::{Artifact, ModelKind};
use crate::engine::{Device, Engine, EngineLibrary, Input, LoadOptions, MemoryUsage, RunControl, Session};
use crate::host::{Allocator, Budget};
use crate::runtime::vendor::{self, LibraryFile};
use crate::value::{Result, TensorView, bail};

pub(crate) fn open(file: &LibraryFile) -> Result<impl Engine + use<>> {
    Dlr::load(file)
}

pub(crate) fn open_bundled(artifact: &Artifact) -> Result<impl Engine + use<>> {
    let Some((contents, location)) = artifact.bundled_libdlr().map_err(vendor::as_library_error)? else {
        bail!(Library, "{}: the model bundles no libdlr.so; give the path of one", artifact.path().display());
    };
    Dlr::load(&LibraryFile { contents, location })
}

impl Engine for &'static Dlr {
    fn name(&self) -> &'static str {
        NAME
    }

    fn library(&self) -> Option<&EngineLibrary> {
        Some(&self.library.file)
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
    fn run(&mut self, inputs: &[Input], control: RunControl) -> Result<usize> {
        vendor::check_control(NAME, &control)?;
        self.model.run(&self.input_names, &vendor::views(inputs)?)?;
        Ok(self.model.outputs().len())
    }

    fn output(&self, index: usize) -> TensorView<'_> {
        self.model.outputs()[index].view()
    }

    fn fork(&self, threads: Option<usize>, _: &Arc<Budget>) -> Result<Box<dyn Session>> {
        vendor::check_threads(NAME, threads)?;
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

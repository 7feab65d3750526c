//! Chooses a runtime from environment variables.

use std::env;
use std::path::Path;

use super::handle::Runtime;
use super::isolated::Worker;
use super::vendor::LibraryFile;
use crate::artifact::{Artifact, ModelKind};
use crate::engine::Device;
use crate::value::{Error, Result, bail, ensure};

const VENDOR_LIBRARY: &str = "DLR_VENDOR_LIBRARY";
const ISOLATED: &str = "DLR_ISOLATED";

impl Runtime {
    /// The runtime for `artifact` that the environment asks for, as in the C library and in Python's
    /// `DLRModel`. With neither variable set, it is the built-in one.
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `DLR_VENDOR_LIBRARY` | The path of a [`libdlr.so`](Self::libdlr), for Relay models on a GPU, for Treelite models, and for all that the built-in runtime cannot run |
    /// | `DLR_ISOLATED` | `1` [isolates](Self::isolated) the runtime in `worker`. A path with a `/` in it names a [worker program](Worker::program) |
    ///
    /// # Errors
    /// If the model needs a vendor's library and none is named, if a value is none of these, and those of [`libdlr`](Self::libdlr).
    pub fn from_environment(artifact: &Artifact, worker: Worker) -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let builtin = Self::builtin();
        let prefers_vendor = match artifact.kind() {
            // Releases of DLR differ in whether a zero is a missing value, so the named one decides.
            ModelKind::Treelite => true,
            ModelKind::Relax => false,
            // Whoever names a library means it to drive the GPU.
            ModelKind::RelayVm | ModelKind::Graph => artifact.default_device() != Device::Cpu,
        };
        let runtime = match (builtin.refusal_of_engine(artifact), variable(VENDOR_LIBRARY)) {
            (refusal, Some(path)) if refusal.is_some() || prefers_vendor => {
                open_vendor(path.as_ref()).map_err(|error| error.within(VENDOR_LIBRARY))?
            }
            (None, _) => builtin,
            (Some(refusal), _) => {
                artifact.check_damage()?;
                let advice = format!("to use a libdlr.so, set {VENDOR_LIBRARY} to its path");
                return Err(Error::new(refusal.kind(), format_args!("{refusal}; {advice}")));
            }
        };
        Ok(match variable(ISOLATED).filter(|value| value != "0") {
            None => runtime,
            Some(value) if value == "1" => runtime.isolated(worker),
            Some(path) if path.as_encoded_bytes().contains(&b'/') => runtime.isolated(Worker::program(path)),
            Some(other) => {
                bail!(InvalidArgument, "{ISOLATED}: expected 0, 1 or a path with a `/`, found {other:?}")
            }
        })
    }
}

fn open_vendor(path: &Path) -> Result<Runtime> {
    // This project's own C library is refused, since it reads the same variable and would load
    // copies of itself without end.
    let is_ours = memchr::memmem::find(LibraryFile::read(path)?.contents.bytes(), VENDOR_LIBRARY.as_bytes());
    ensure!(
        is_ours.is_none(),
        Library,
        "{} is this project's stand-in for DLR; name the libdlr.so that came with the model",
        path.display()
    );
    Runtime::libdlr(path)
}

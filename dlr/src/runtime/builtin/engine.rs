//! Loading a model on the built-in runtime.

use std::num::NonZero;
use std::sync::Arc;
use std::{env, thread};

use dlr_sys::os;

use super::{module, session, support, treelite};
use crate::artifact::{Artifact, ModelKind};
use crate::engine::{Engine, LoadOptions, Session};
use crate::host::Budget;
use crate::value::{Result, limits};

pub(crate) struct Builtin;

impl Engine for Builtin {
    fn name(&self) -> &'static str {
        "builtin"
    }

    fn supports(&self, artifact: &Artifact) -> Result<()> {
        support::check(artifact)
    }

    fn load(
        &self,
        artifact: &Artifact,
        options: &LoadOptions,
        budget: &Arc<Budget>,
    ) -> Result<Box<dyn Session>> {
        let threads = options.threads.unwrap_or_else(default_threads);
        let allocator = options.wanted_allocator(artifact);
        if artifact.kind() == ModelKind::Treelite {
            let forest = Arc::new(treelite::Forest::load(artifact)?);
            return Ok(Box::new(treelite::ForestSession::new(forest, allocator, threads, budget)));
        }
        let module = Arc::new(module::Module::load(artifact, options)?);
        Ok(Box::new(session::VmSession::new(module, allocator, threads, budget)?))
    }
}

fn default_threads() -> usize {
    // OpenMP takes a list, with one count for each level of nesting.
    let wished = |name| env::var(name).ok()?.split(',').next()?.trim().parse::<NonZero<usize>>().ok();
    let threads = wished("TVM_NUM_THREADS").or_else(|| wished("OMP_NUM_THREADS"));
    threads.map_or_else(threads_for_this_device, NonZero::get).min(limits::THREADS as usize)
}

/// One thread for each CPU that the process may use, within its container's quota. Little cores get
/// none, since every kernel would wait for its slowest share.
fn threads_for_this_device() -> usize {
    let allowed = thread::available_parallelism().map_or(1, NonZero::get);
    allowed.min(os::performance_cores().unwrap_or(allowed))
}

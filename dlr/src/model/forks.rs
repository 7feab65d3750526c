//! More models from one load.

use super::loaded::Model;
use crate::engine::check_thread_count;
use crate::host::Budget;
use crate::value::Result;

impl Model {
    /// Another model with the same options, its own buffers and threads, and no inputs set, apart
    /// from [state](Self::bind_state), which starts anew. On the built-in runtime it shares the
    /// weights and the code.
    ///
    /// # Errors
    /// If the system refuses the threads or the memory.
    pub fn fork(&self) -> Result<Self> {
        self.fork_on(None)
    }

    /// As [`fork`](Self::fork), with that many threads, the caller's included.
    ///
    /// # Errors
    /// Those of `fork`, and if `threads` is 0 or past the limit. Only the built-in runtime can choose.
    pub fn fork_with_threads(&self, threads: usize) -> Result<Self> {
        check_thread_count(threads)?;
        self.fork_on(Some(threads))
    }

    fn fork_on(&self, threads: Option<usize>) -> Result<Self> {
        let budget = Budget::new(self.budget.limit());
        let session = self.session.fork(threads, &budget)?;
        let mut fork = Self::new(session, &self.artifact, budget, self.runtime(), self.device());
        self.state.bindings().try_for_each(|binding| fork.bind(binding.clone()))?;
        Ok(fork)
    }
}

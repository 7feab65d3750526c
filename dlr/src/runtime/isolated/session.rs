//! One model in a succession of worker processes.
#![forbid(unsafe_code)]

use std::sync::Arc;

use dlr_sys::os::Affinity;

use super::accounts::Accounts;
use super::launch::Launch;
use super::messages::{ALLOCATORS, Request, read_calls};
use super::order::Order;
use super::process::{PATIENCE, Process};
use super::tensors::{OwnCopy, Packer};
use crate::artifact::Artifact;
use crate::engine::{Engine, Input, Interrupt, LoadOptions, MemoryUsage, RunControl, Session};
use crate::host::{Allocator, Budget};
use crate::value::{ErrorKind, Result, TensorView};

pub(super) fn load(
    launch: &Arc<Launch>,
    engine: &Arc<dyn Engine>,
    artifact: &Artifact,
    options: &LoadOptions,
    budget: &Arc<Budget>,
) -> Result<Box<dyn Session>> {
    let order = Order { engine: Arc::clone(engine), artifact: artifact.clone(), options: options.clone() };
    IsolatedSession::load(launch, order, budget)
}

struct IsolatedSession {
    launch: Arc<Launch>,
    /// After the first load it has the allocator and the threads that took effect, so that later workers
    /// do not go by the environment.
    order: Order,
    /// That of the thread that loaded the model, which may not be the one that finds its worker dead.
    affinity: Affinity,
    process: Option<Process>,
    packer: Packer,
    outputs: OwnCopy,
    accounts: Accounts,
}

impl IsolatedSession {
    fn load(launch: &Arc<Launch>, order: Order, budget: &Arc<Budget>) -> Result<Box<dyn Session>> {
        let mut session = Self {
            launch: Arc::clone(launch),
            order,
            affinity: Affinity::of_this_thread(),
            process: None,
            packer: Packer::default(),
            outputs: OwnCopy::default(),
            accounts: Accounts::new(budget),
        };
        session.process = Some(session.loaded_process(None)?);
        Ok(Box::new(session))
    }

    /// Takes the worker, or a new one if that has died since the last run.
    fn loaded_process(&mut self, interrupt: Option<Interrupt>) -> Result<Process> {
        let mut process = match self.usable_process() {
            Some(process) if process.is_loaded() => return Ok(process),
            Some(process) => process,
            None => Process::start(&self.launch, &self.order, self.affinity)?,
        };
        if let Err(error) = process.load(&self.order, interrupt) {
            self.keep(process);
            return Err(error);
        }
        let mut from = process.channel.message();
        self.accounts.read_answer(&mut from)?.map_or(Ok(()), Err)?;
        self.order.options.allocator = from.choice(&ALLOCATORS)?;
        self.order.options.threads = from.optional_size()?;
        from.finish()?;
        Ok(process)
    }

    fn usable_process(&mut self) -> Option<Process> {
        let process = self.process.take()?;
        self.keep(process);
        self.process.take()
    }

    fn keep(&mut self, process: Process) {
        match process.is_usable() {
            true => self.process = Some(process),
            false => self.accounts.close(),
        }
    }

    fn run_in(&mut self, process: &mut Process, inputs: &[Input], control: RunControl) -> Result<usize> {
        let may_stop = control.interrupt.is_some() || self.launch.timeout.is_some();
        let mut out = process.channel.compose();
        out.choice(&Request::ALL, Request::Run).size(self.accounts.held_here());
        out.flag(may_stop).flag(control.calls.is_some());
        self.packer.pack(inputs.iter().filter_map(Input::view), &mut process.inputs, &mut out)?;
        let asked = process.ask(control.interrupt, self.launch.timeout);
        if asked.is_err() && !process.is_usable() {
            return asked.map(|()| 0);
        }
        let mut from = process.channel.message();
        let failure = self.accounts.read_answer(&mut from)?;
        asked.and(failure.map_or(Ok(()), Err))?;
        self.outputs.read(&mut from, &mut process.outputs)?;
        read_calls(&mut from, control.calls.unwrap_or(&mut Vec::new()))?;
        from.finish()?;
        Ok(self.outputs.places.count())
    }

    /// A worker that fails to release memory is killed, which does that too.
    fn release(&mut self, request: Request) {
        let Some(mut process) = self.usable_process() else { return };
        if process.is_loaded() {
            process.inputs.release();
            process.channel.compose().choice(&Request::ALL, request);
            let asked = process.ask(None, Some(PATIENCE));
            if asked.and_then(|()| self.accounts.read_answer(&mut process.channel.message())).is_err() {
                process.give_up();
            }
        }
        self.keep(process);
    }
}

impl Session for IsolatedSession {
    fn run(&mut self, inputs: &[Input], control: RunControl) -> Result<usize> {
        control.interrupt.iter().try_for_each(Interrupt::check)?;
        let mut process =
            self.loaded_process(control.interrupt).map_err(|error| error.within("a new worker"))?;
        let outcome = self.run_in(&mut process, inputs, control);
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Crashed) {
            process.give_up();
        }
        self.keep(process);
        outcome
    }

    fn output(&self, index: usize) -> TensorView<'_> {
        self.outputs.view(index)
    }

    fn fork(&self, threads: Option<usize>, budget: &Arc<Budget>) -> Result<Box<dyn Session>> {
        let mut order = self.order.clone();
        order.options.threads = threads.or(order.options.threads);
        Self::load(&self.launch, order, budget)
    }

    fn release_memory(&mut self) {
        self.outputs = OwnCopy::default();
        self.release(Request::ReleaseMemory);
    }

    fn release_reserve(&mut self) {
        self.release(Request::ReleaseReserve);
    }

    fn allocator(&self) -> Option<Allocator> {
        self.order.options.allocator
    }

    fn threads(&self) -> Option<usize> {
        self.order.options.threads
    }

    fn memory(&self) -> Option<MemoryUsage> {
        self.accounts.usage()
    }
}

//! One worker process as its parent sees it, from its start to its death.
#![forbid(unsafe_code)]

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use dlr_sys::Staging;
use dlr_sys::os::{self, Affinity, Child, SharedMemory};

use super::channel::{Channel, SPIN};
use super::launch::Launch;
use super::messages::greeting;
use super::order::Order;
use super::snapshot;
use super::tensors::about_shared_memory;
use super::wire::garbled;
use crate::engine::Interrupt;
use crate::value::{Error, Result, bail, ensure, error};

/// For what a worker does at once on any machine: greeting, reading a message, freeing memory.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// How long a run that must stop has to reach the end of a kernel, which saves loading the model again.
const GRACE: Duration = Duration::from_millis(10);
/// The stream ends a moment before the process does.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

const HOW_TO_SERVE: &str =
    "a worker must call dlr::Worker::serve() at the top of main, as the dlr command does";

/// Dropping it kills the process.
pub(super) struct Process {
    child: Child,
    launch: Arc<Launch>,
    model: Arc<File>,
    pub channel: Channel,
    pub inputs: SharedMemory,
    pub outputs: SharedMemory,
    stage: Stage,
    /// When the worker was asked for what it owes now.
    asked: Instant,
    /// Whether its last answer came so soon that the next is worth staying awake for.
    is_quick: bool,
    /// Holds its temporary files while it loads, since a worker that dies leaves those behind.
    folder: Option<Staging>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Greeting,
    Loading,
    Loaded,
    /// Dead, deaf or not to be believed.
    Lost,
}

enum Waited {
    Answered,
    Interrupted(Error),
    TimedOut(Duration),
}

impl Process {
    pub fn start(launch: &Arc<Launch>, order: &Order, affinity: Affinity) -> Result<Self> {
        let command = launch.command()?;
        let model = snapshot::share(&order.artifact)?;
        let inputs = SharedMemory::create_file(c"dlr-inputs").and_then(SharedMemory::for_writing);
        let outputs = SharedMemory::create_file(c"dlr-outputs").and_then(SharedMemory::for_reading);
        let folder = order.needs_folder().then(Staging::new).transpose();
        Ok(Self {
            inputs: inputs.map_err(about_shared_memory)?,
            outputs: outputs.map_err(about_shared_memory)?,
            folder: folder.map_err(|cause| Error::io(cause).within("the temporary folder"))?,
            child: Child::spawn(command, affinity, PATIENCE)
                .map_err(|cause| Error::io(cause).within(format_args!("cannot start {launch}")))?,
            launch: Arc::clone(launch),
            model,
            channel: Channel::default(),
            stage: Stage::Greeting,
            asked: Instant::now(),
            is_quick: true,
        })
    }

    pub fn is_loaded(&self) -> bool {
        self.stage == Stage::Loaded
    }

    /// A `fork(2)` of the parent has no use for the parent's worker.
    pub fn is_usable(&self) -> bool {
        self.stage != Stage::Lost && !self.child.is_inherited() && !self.child.has_ended()
    }

    pub fn give_up(&mut self) {
        self.stage = Stage::Lost;
    }

    /// Waits for the answer to `order`. After an interrupt the worker goes on loading, and a later call
    /// goes on waiting: otherwise, runs with a deadline shorter than a load would never get a worker.
    pub fn load(&mut self, order: &Order, interrupt: Option<Interrupt>) -> Result<()> {
        if self.stage == Stage::Greeting {
            self.wait_for_start(
                interrupt,
                Some(self.launch.timeout.map_or(PATIENCE, |it| it.min(PATIENCE))),
            )?;
            self.check_greeting().inspect_err(|_| self.give_up())?;
            self.stage = Stage::Loading;
            order.write(&mut self.channel.compose(), self.folder.as_ref().map(Staging::path));
            self.send()?;
            let socket = self.child.socket();
            let sent =
                [&self.inputs, &self.outputs].iter().try_for_each(|memory| socket.send_file(memory.file()));
            sent.and_then(|()| order.send_files(socket, &self.model)).map_err(|cause| self.explain(cause))?;
        }
        self.wait_for_start(interrupt, self.launch.timeout)?;
        self.stage = Stage::Loaded;
        self.folder = None;
        Ok(())
    }

    /// Sends the request that has been composed, and waits for the answer. After an error there is one
    /// only if the worker is still usable.
    pub fn ask(&mut self, interrupt: Option<Interrupt>, timeout: Option<Duration>) -> Result<()> {
        self.inputs.set_flag(false);
        self.send()?;
        let reason = match self.wait(interrupt, timeout)? {
            Waited::Answered => {
                self.is_quick = self.asked.elapsed() < 4 * SPIN;
                return Ok(());
            }
            Waited::Interrupted(reason) => reason,
            Waited::TimedOut(timeout) => {
                error!(DeadlineExceeded, "the run passed the worker's timeout of {timeout:?}")
            }
        };
        self.inputs.set_flag(true);
        self.asked = Instant::now();
        if let Waited::Answered = self.wait(None, Some(GRACE))? {
            return Err(reason);
        }
        self.give_up();
        Err(Error::new(reason.kind(), format_args!("{reason}, and its worker process was killed")))
    }

    fn check_greeting(&self) -> Result<()> {
        let expected = greeting();
        let found = self.channel.message().text().unwrap_or_default();
        ensure!(
            found == expected,
            Unsupported,
            "expected {} to be {expected:?} like this one, found {found:.80?}; install the same version",
            self.launch
        );
        Ok(())
    }

    fn wait_for_start(&mut self, interrupt: Option<Interrupt>, timeout: Option<Duration>) -> Result<()> {
        let timeout = match self.wait(interrupt, timeout)? {
            Waited::Answered => return Ok(()),
            Waited::Interrupted(reason) => return Err(reason),
            Waited::TimedOut(timeout) => timeout,
        };
        if mem::replace(&mut self.stage, Stage::Lost) == Stage::Greeting {
            bail!(DeadlineExceeded, "{} did not answer in {timeout:?}; {HOW_TO_SERVE}", self.launch);
        }
        bail!(
            DeadlineExceeded,
            "the load passed the worker's timeout of {timeout:?}, and its process was killed"
        )
    }

    fn send(&mut self) -> Result<()> {
        self.asked = Instant::now();
        self.channel.send(self.child.socket()).map_err(|cause| self.explain(cause))
    }

    fn wait(&mut self, interrupt: Option<Interrupt>, timeout: Option<Duration>) -> Result<Waited> {
        let end = timeout.and_then(|timeout| self.asked.checked_add(timeout));
        let mut spin = if self.is_quick { SPIN } else { Duration::ZERO };
        loop {
            let until = end.into_iter().chain(interrupt.and_then(|it| it.next_check())).min();
            let received = self.channel.receive(self.child.socket(), mem::take(&mut spin), until);
            if received.map_err(|cause| self.explain(cause))? {
                return Ok(Waited::Answered);
            } else if let Some(Err(reason)) = interrupt.map(|it| it.check()) {
                return Ok(Waited::Interrupted(reason));
            } else if let Some(timeout) = timeout.filter(|&timeout| self.asked.elapsed() >= timeout) {
                return Ok(Waited::TimedOut(timeout));
            }
        }
    }

    /// Why the connection has failed with `cause`.
    #[cold]
    fn explain(&mut self, cause: io::Error) -> Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof, WouldBlock};
        let stage = mem::replace(&mut self.stage, Stage::Lost);
        let end = match cause.kind() {
            UnexpectedEof | BrokenPipe | ConnectionReset => self.child.wait(TIME_TO_EXIT),
            InvalidData if stage != Stage::Greeting => return garbled(cause),
            InvalidData | WouldBlock => None,
            _ => return Error::io(cause).within("the connection to the worker process"),
        };
        let event = end.map_or_else(|| "did not answer as it should".into(), os::describe_exit);
        match stage {
            Stage::Greeting if end.flatten().is_some_and(|status| status.code().is_none()) => {
                error!(Crashed, "{} {event} as it started", self.launch)
            }
            Stage::Greeting => error!(Unsupported, "{} {event}; {HOW_TO_SERVE}", self.launch),
            Stage::Loading => error!(Crashed, "the worker process {event} while it loaded the model"),
            Stage::Loaded | Stage::Lost => error!(Crashed, "the worker process {event}"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.is_inherited() {
            mem::forget(self.folder.take());
        }
    }
}

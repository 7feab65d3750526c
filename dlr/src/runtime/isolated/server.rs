//! The life of a worker process.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::{mem, panic};

use dlr_sys::os::{self, SharedMemory, Socket};

use super::channel::{Channel, SPIN};
use super::messages::{ALLOCATORS, Answer, Request, greeting, write_calls};
use super::order::Order;
use super::tensors::{Packer, Places, about_shared_memory};
use super::wire::{Reader, Writer};
use crate::engine::{Input, Interrupt, KernelCall, MemoryUsage, RunControl, Session};
use crate::host::{Budget, Reservation};
use crate::value::{Error, Result, TensorView, ensure};

pub(super) fn serve_and_exit() -> ! {
    // SAFETY: the program's `main` does not go on, and a mapping outlives the descriptor that it was made from.
    let socket = unsafe { os::become_worker() }.unwrap_or_else(|cause| {
        // If it went on as the app, it would start a worker of its own, and that one another.
        let _ = writeln!(io::stderr(), "this process was started as a dlr worker, but {cause}");
        os::exit_now(1)
    });
    // The parent kills a worker that it has finished with, so any end of this is a failure.
    let has_panicked = panic::catch_unwind(|| serve(&socket)).is_err();
    os::exit_now(if has_panicked { 101 } else { 1 })
}

fn serve(socket: &Socket) -> io::Result<()> {
    let mut channel = Channel::default();
    channel.compose().text(&greeting());
    channel.send(socket)?;
    channel.receive(socket, SPIN, None)?;
    let mut server = match Server::load(&mut channel.message(), socket) {
        // Its destructors would run the model's code when nobody is left to hear of a hang.
        Ok(server) => mem::ManuallyDrop::new(server),
        Err(error) => {
            Answer { memory: None, error: Some(error) }.write(&mut channel.compose());
            channel.send(socket)?;
            return channel.receive(socket, SPIN, None).map(drop);
        }
    };
    let mut out = channel.compose();
    server.answer(None, &mut out);
    out.choice(&ALLOCATORS, server.session.allocator()).optional_size(server.session.threads());
    loop {
        channel.send(socket)?;
        channel.receive(socket, SPIN, None)?;
        let outcome = server.obey(&mut channel.message());
        if let Err(error) = outcome.and_then(|ran| server.report(ran, &mut channel.compose())) {
            server.answer(Some(error), &mut channel.compose());
        }
    }
}

struct Server {
    session: Box<dyn Session>,
    /// Whether the engine can stop a run between kernels. Any other's worker has to be killed.
    can_stop: bool,
    /// The inputs and the state, which count against the same limit.
    held_by_parent: Reservation,
    incoming: SharedMemory,
    places: Places,
    /// Empty between runs.
    inputs: Vec<Input>,
    outgoing: SharedMemory,
    packer: Packer,
}

/// What a run has left to be reported.
struct Ran {
    outputs: usize,
    calls: Vec<KernelCall>,
}

impl Server {
    fn load(from: &mut Reader, socket: &Socket) -> Result<Self> {
        let incoming = socket.receive_file().map_err(Error::io)?;
        let outgoing = socket.receive_file().map_err(Error::io)?;
        // Anyone can start a program as a worker, and hand it native code.
        ensure!(
            !os::is_privileged(),
            Unsupported,
            "a program that is setuid or has file capabilities cannot be a worker; name another, such as the dlr \
             command"
        );
        let Order { engine, artifact, options } = Order::receive(from, socket)?;
        // This program may have fewer features than its parent.
        engine.supports(&artifact)?;
        let budget = Budget::new(options.memory_limit);
        Ok(Self {
            incoming: SharedMemory::for_reading(incoming).map_err(about_shared_memory)?,
            outgoing: SharedMemory::for_writing(outgoing).map_err(about_shared_memory)?,
            session: engine.load(&artifact, &options, &budget)?,
            can_stop: engine.library().is_none(),
            held_by_parent: Reservation::new(&budget),
            places: Places::default(),
            inputs: Vec::new(),
            packer: Packer::default(),
        })
    }

    fn obey(&mut self, from: &mut Reader) -> Result<Option<Ran>> {
        match from.choice(&Request::ALL)? {
            Request::Run => return self.run(from).map(Some),
            Request::ReleaseMemory => {
                self.session.release_memory();
                self.outgoing.release();
            }
            Request::ReleaseReserve => self.session.release_reserve(),
        }
        Ok(None)
    }

    fn run(&mut self, from: &mut Reader) -> Result<Ran> {
        self.held_by_parent.mirror(from.size()?);
        let may_stop = from.flag()? && self.can_stop;
        let is_profiled = from.flag()?;
        self.places.read(from, &mut self.incoming)?;
        // SAFETY: until it has the answer, the parent writes only the flag, which an `Interrupt` only loads.
        let (bytes, stop) = unsafe { (self.incoming.bytes(0, self.places.extent), self.incoming.flag()) };
        for index in 0..self.places.count() {
            // SAFETY: a session keeps nothing of its inputs, and they are dropped right after the run.
            let view = unsafe {
                mem::transmute::<TensorView<'_>, TensorView<'static>>(self.places.view(index, bytes))
            };
            self.inputs.push(Input::lent(view));
        }
        let mut calls = Vec::new();
        let control = RunControl {
            interrupt: may_stop.then(|| Interrupt::by_flag(stop)),
            calls: is_profiled.then_some(&mut calls),
        };
        let outputs = self.session.run(&self.inputs, control);
        self.inputs.clear();
        Ok(Ran { outputs: outputs?, calls })
    }

    fn report(&mut self, ran: Option<Ran>, out: &mut Writer) -> Result<()> {
        self.answer(None, out);
        if let Some(Ran { outputs, calls }) = ran {
            self.packer.pack(
                (0..outputs).map(|index| self.session.output(index)),
                &mut self.outgoing,
                out,
            )?;
            write_calls(out, &calls);
        }
        Ok(())
    }

    fn answer(&self, error: Option<Error>, out: &mut Writer) {
        let own = |both: MemoryUsage| MemoryUsage { held: both.held - self.held_by_parent.bytes(), ..both };
        Answer { memory: self.session.memory().map(own), error }.write(out);
    }
}

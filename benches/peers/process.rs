//! A runtime in a child process, which answers each request with a line of numbers.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::{env, ptr};

use anyhow::{Context, Result, ensure};
use dlr::Device;
use dlr_testkit::{fixture, repository, with_layout};
use tempfile::TempDir;

use crate::peer::Peer;
use crate::plan::{Aspect, Comparison, Work};

pub const WORKER_FLAG: &str = "--worker";
/// How often a thread of TVM's pool looks for work before it sleeps.
const SPIN_COUNT: &str = "TVM_THREAD_POOL_SPIN_COUNT";

/// Asks the models tool only once for each name, since some peers are started many times.
fn built(name: &str) -> PathBuf {
    static FOLDERS: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    FOLDERS.lock().unwrap().entry(name.into()).or_insert_with(|| dlr_testkit::built(name)).clone()
}

/// It is stopped except while it answers.
pub struct Process {
    peer: Peer,
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// The model's files, if they were copied for this process.
    copy: Option<TempDir>,
}

impl Process {
    /// Returns when the process has its runtime and its inputs, but not yet the model.
    pub fn start(peer: Peer, comparison: &Comparison) -> Result<Self> {
        let original = match comparison.work {
            Work::DefaultKernels { compiled, .. }
            | Work::FromTensorFlow(compiled)
            | Work::OwnKernels(compiled)
            | Work::RelaxExport(compiled)
            | Work::RelayOnCuda(compiled) => built(compiled),
            Work::Fixture(name) => fixture(name),
        };
        let mut copy = None;
        let model = match (peer, comparison.work) {
            (Peer::Libdlr, Work::DefaultKernels { for_libdlr, .. }) => built(for_libdlr),
            (Peer::Libdlr, Work::Fixture(name)) => copy.insert(with_layout(name, "g1")).path().into(),
            (Peer::Onnxruntime, Work::OwnKernels(name)) => built(&format!("onnx_{name}")).join("model.onnx"),
            _ => original.clone(),
        };
        let device = if comparison.aspect == Aspect::Cuda { Device::Cuda(0) } else { Device::Cpu };
        let mut process = Self::spawn(peer, &model, &original, comparison.threads, device)?;
        process.copy = copy;
        Ok(process)
    }

    /// As [`Self::start`], for `model` on the CPU with the inputs of the cases in `original`.
    pub fn open(peer: Peer, model: &Path, original: &Path, threads: usize) -> Result<Self> {
        Self::spawn(peer, model, original, threads, Device::Cpu)
    }

    fn spawn(peer: Peer, model: &Path, original: &Path, threads: usize, device: Device) -> Result<Self> {
        let mut command;
        if matches!(peer, Peer::Onnxruntime | Peer::OpenVino | Peer::LiteRt) {
            command = Command::new("python3");
            command.args(["-m", "benches.peers.onnx_launcher", peer.name()]).current_dir(repository());
            command.args([model, original]).arg(threads.to_string());
        } else {
            command = Command::new(env::current_exe()?);
            command.args([WORKER_FLAG, peer.name(), &device.to_string()]).args([model, original]);
            match peer {
                Peer::Tvm if device != Device::Cpu => {
                    command.arg(built("libtvm_cuda").join("libtvm_runtime.so"))
                }
                Peer::TvmRelax if device != Device::Cpu => {
                    command.arg(built("libtvm_relax_cuda").join("libtvm_runtime_cuda.so"))
                }
                Peer::Tvm | Peer::TvmNaive | Peer::TvmWithoutSpinning => {
                    command.arg(built("libtvm").join("libtvm_runtime.so"))
                }
                Peer::TvmRelax => command.arg(built("libtvm_relax").join("libtvm_runtime.so")),
                Peer::Libdlr => command.arg(built("libdlr").join("libdlr.so")),
                _ => command.arg(""),
            };
        }
        command.env("TVM_NUM_THREADS", threads.to_string()).env_remove("DLR_RELAYVM_ALLOCATOR");
        match peer {
            Peer::TvmWithoutSpinning => command.env(SPIN_COUNT, "0"),
            _ => command.env_remove(SPIN_COUNT),
        };
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let requests = child.stdin.take().context("the child has no input pipe")?;
        let replies = BufReader::new(child.stdout.take().context("the child has no output pipe")?);
        let mut process = Self { peer, child, requests, replies, copy: None };
        process.ask("ready")?;
        Ok(process)
    }

    /// `worker::serve` lists the requests.
    pub fn ask(&mut self, request: &str) -> Result<Vec<f64>> {
        let id = self.child.id() as libc::pid_t;
        // SAFETY: the id is that of our own child, which has not been reaped.
        unsafe { libc::kill(id, libc::SIGCONT) };
        writeln!(self.requests, "{request}")?;
        let mut reply = String::new();
        ensure!(self.replies.read_line(&mut reply)? > 0, "{} ended during {request:?}", self.peer.name());
        // SAFETY: as above. The wait returns once every thread of the child has stopped.
        unsafe {
            libc::kill(id, libc::SIGSTOP);
            libc::waitpid(id, ptr::null_mut(), libc::WUNTRACED);
        }
        Ok(reply.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

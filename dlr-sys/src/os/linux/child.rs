//! A worker process, as its parent sees it.
//!
//! Each has a thread here that starts it and waits for its end. Linux ties a child's death signal to
//! the thread that started it, so no thread of the application's will do. The same thread reaps the
//! child at once, whatever the application is doing.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitStatus};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem};

use super::errno::checked;
use super::socket::Socket;
use super::threads::{Affinity, fork_count, spawn_thread};

/// How long a killed child is waited for. One that is stuck in a driver is reaped whenever it ends.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

/// A process with a socket as its standard input. Dropping it kills the process.
#[derive(Debug)]
pub struct Child {
    id: u32,
    socket: Arc<Socket>,
    fate: Arc<Fate>,
    reaper: Option<JoinHandle<()>>,
    forks: usize,
}

#[derive(Debug, Default)]
struct Fate {
    /// The child is reaped under this lock, so while it is `None` the id can be nobody else's.
    end: Mutex<Option<End>>,
    has_ended: Condvar,
}

/// `None` if the application took the status, by ignoring `SIGCHLD` or waiting for any child.
type End = Option<ExitStatus>;

impl Child {
    /// Starts `command` with `affinity`. Sending to it fails once it has read nothing for `patience`.
    pub fn spawn(mut command: Command, affinity: Affinity, patience: Duration) -> io::Result<Self> {
        let (socket, theirs) = Socket::pair(patience)?;
        let socket = Arc::new(socket);
        // In a group of its own, it gets nothing from the terminal.
        command.stdin(theirs).process_group(0);
        let fate = Arc::new(Fate::default());
        let (report, started) = mpsc::sync_channel(1);
        let reaper = spawn_thread("dlr-reaper".into(), {
            let fate = Arc::clone(&fate);
            let socket = Arc::downgrade(&socket);
            move || {
                affinity.give_to_this_thread();
                let spawned = command.spawn();
                drop(command);
                match spawned {
                    Ok(child) => {
                        let _ = report.send(Ok(child.id()));
                        fate.reap(child, &socket);
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            }
        })?;
        let id = started.recv().map_err(io::Error::other)??;
        Ok(Self { id, socket, fate, reaper: Some(reaper), forks: fork_count() })
    }

    /// Its stream ends when the process does.
    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Whether this process is a `fork(2)` of the one whose child that is.
    pub fn is_inherited(&self) -> bool {
        self.forks != fork_count()
    }

    /// How the process ended, if it does within `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<End> {
        let waited = self.fate.has_ended.wait_timeout_while(self.fate.lock(), timeout, |end| end.is_none());
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Whether the process is known to have ended.
    pub fn has_ended(&self) -> bool {
        self.fate.lock().is_some()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let reaper = self.reaper.take();
        if self.is_inherited() {
            return mem::forget(reaper);
        }
        let end = self.fate.lock();
        if end.is_none() {
            kill(self.id);
        }
        drop(end);
        if let Some(reaper) = reaper.filter(|_| self.wait(TIME_TO_DIE).is_some()) {
            // It has no panic to pass on.
            let _ = reaper.join();
        }
    }
}

impl Fate {
    fn lock(&self) -> MutexGuard<'_, Option<End>> {
        self.end.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reap(&self, mut child: process::Child, socket: &Weak<Socket>) {
        let mut details = mem::MaybeUninit::zeroed();
        // SAFETY: the call writes only `details`. It leaves the child a zombie, which keeps its id.
        let ended = checked(|| unsafe {
            libc::waitid(libc::P_PID, child.id(), details.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT)
        });
        let mut end = self.lock();
        *end = Some(ended.ok().and_then(|_| {
            kill(child.id());
            child.wait().ok()
        }));
        drop(end);
        self.has_ended.notify_all();
        socket.upgrade().inspect(|socket| socket.close());
    }
}

/// Kills a child that has not been reaped, and all that it has started in its group.
fn kill(id: u32) {
    for target in [-(id as libc::pid_t), id as libc::pid_t] {
        // SAFETY: the call takes only integers.
        unsafe { libc::kill(target, libc::SIGKILL) };
    }
}

/// What happened to a process, in words that follow its name.
pub fn describe_exit(end: End) -> String {
    let Some(status) = end else {
        return "ended, and the application took its exit status".into();
    };
    let Some(signal) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or_default());
    };
    match signal {
        libc::SIGSEGV => "died of a segmentation fault (SIGSEGV)".into(),
        libc::SIGBUS => "died of a bus error (SIGBUS)".into(),
        libc::SIGFPE => "died of an arithmetic trap, such as an integer division by zero (SIGFPE)".into(),
        libc::SIGILL => "died of an illegal instruction (SIGILL)".into(),
        libc::SIGTRAP => "died of a trap instruction (SIGTRAP)".into(),
        libc::SIGSYS => "died of a forbidden system call (SIGSYS)".into(),
        libc::SIGABRT => "aborted (SIGABRT)".into(),
        libc::SIGKILL => "was killed (SIGKILL), by the out-of-memory killer or by another process".into(),
        _ => format!("died of signal {signal}"),
    }
}

//! The connection between two processes. It never raises `SIGPIPE`.

use std::ffi::c_int;
use std::fs::File;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{io, mem, ptr};

use super::errno::checked;

/// One end of a stream of bytes and files.
#[derive(Debug)]
pub struct Socket(pub(super) UnixStream);

/// Room for one descriptor beside a message, aligned for its header.
type Control = [usize; 4];

impl Socket {
    /// This process's end, on which sending gives up after `patience`, and the other's.
    pub(super) fn pair(patience: Duration) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(patience))?;
        // An app that has closed a standard stream may yet print to its number. A clone is above those.
        Ok((Self(ours.try_clone()?), theirs.try_clone()?.into()))
    }

    /// Sends all of `bytes`.
    pub fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            // SAFETY: the call only reads `bytes`.
            let sent = checked(|| unsafe {
                libc::send(self.0.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL)
            })?;
            bytes = &bytes[sent as usize..];
        }
        Ok(())
    }

    /// Adds what has arrived to `bytes`, up to `most` and without waiting, and says whether anything had.
    /// The end of the stream is an error.
    pub fn receive(&self, bytes: &mut Vec<u8>, most: usize) -> io::Result<bool> {
        bytes.try_reserve(most)?;
        let room = bytes.spare_capacity_mut().as_mut_ptr().cast();
        // SAFETY: the call writes no more than the room that was reserved.
        match checked(|| unsafe { libc::recv(self.0.as_raw_fd(), room, most, libc::MSG_DONTWAIT) }) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(received) => {
                // SAFETY: that many more bytes have been written.
                unsafe { bytes.set_len(bytes.len() + received as usize) };
                Ok(true)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Sleeps until there is something to receive or `timeout` has passed. A signal may end it sooner.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut wanted = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let milliseconds = |timeout: Duration| timeout.as_nanos().div_ceil(1_000_000).try_into();
        let timeout = timeout.map_or(-1, |timeout| milliseconds(timeout).unwrap_or(c_int::MAX));
        // SAFETY: the call writes only `wanted`.
        unsafe { libc::poll(&mut wanted, 1, timeout) };
    }

    /// Sends an open file. It takes the place of one byte of the stream.
    pub fn send_file(&self, file: &File) -> io::Result<()> {
        // SAFETY: the message has room for one header with one descriptor, and the call only reads it.
        with_message(|message| unsafe {
            let header = libc::CMSG_FIRSTHDR(message);
            (*header).cmsg_level = libc::SOL_SOCKET;
            (*header).cmsg_type = libc::SCM_RIGHTS;
            (*header).cmsg_len = libc::CMSG_LEN(size_of::<c_int>() as _) as _;
            libc::CMSG_DATA(header).cast::<c_int>().write_unaligned(file.as_raw_fd());
            checked(|| libc::sendmsg(self.0.as_raw_fd(), message, libc::MSG_NOSIGNAL)).map(drop)
        })
    }

    /// Waits for what [`send_file`](Self::send_file) sends.
    pub fn receive_file(&self) -> io::Result<File> {
        // SAFETY: the call writes no more than the message has room for. A descriptor in it is new, and
        // has no other owner.
        with_message(|message| unsafe {
            checked(|| libc::recvmsg(self.0.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC))?;
            let header = libc::CMSG_FIRSTHDR(message);
            if header.is_null()
                || ((*header).cmsg_level, (*header).cmsg_type) != (libc::SOL_SOCKET, libc::SCM_RIGHTS)
            {
                return Err(io::Error::other("a file did not arrive; too many may be open"));
            }
            Ok(File::from_raw_fd(libc::CMSG_DATA(header).cast::<c_int>().read_unaligned()))
        })
    }

    /// Ends the stream for whoever waits on it, even if another process still holds the other end.
    pub(super) fn close(&self) {
        // It fails only if the stream has ended already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Lends `work` a message of one byte, with room for one descriptor.
fn with_message<T>(work: impl FnOnce(&mut libc::msghdr) -> T) -> T {
    let mut byte = 0_u8;
    let mut data = libc::iovec { iov_base: ptr::from_mut(&mut byte).cast(), iov_len: 1 };
    let mut control = Control::default();
    // SAFETY: zeros are a valid, empty message, and the macro only calculates.
    let (mut message, room) =
        unsafe { (mem::zeroed::<libc::msghdr>(), libc::CMSG_SPACE(size_of::<c_int>() as _)) };
    assert!(room as usize <= size_of::<Control>());
    message.msg_iov = &mut data;
    message.msg_iovlen = 1;
    message.msg_control = control.as_mut_ptr().cast();
    message.msg_controllen = room as _;
    work(&mut message)
}

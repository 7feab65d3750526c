//! Whole messages over a socket.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};
use std::{io, thread};

use dlr_sys::os::Socket;

use super::wire::{Reader, WORD, Writer};

/// Begins each message, before its length. No version may change that, or the greeting.
const MAGIC: [u8; WORD] = *b"dlr-work";
const HEADER: usize = 2 * WORD;
/// A length is only a claim, so room is made as the bytes arrive.
const CHUNK: usize = 64 << 10;

/// Waking a process takes longer than a small model runs, so each side looks this long before it sleeps.
pub(super) const SPIN: Duration = Duration::from_micros(100);

/// The buffers of one end. Once they have grown, a message allocates nothing.
#[derive(Default)]
pub(super) struct Channel {
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl Channel {
    /// Begins a message, in place of any that has not been sent.
    pub fn compose(&mut self) -> Writer<'_> {
        reset(&mut self.outgoing);
        self.outgoing.extend([MAGIC, [0; WORD]].as_flattened());
        Writer(&mut self.outgoing)
    }

    /// Sends the message, and forgets the one that it follows.
    pub fn send(&mut self, socket: &Socket) -> io::Result<()> {
        reset(&mut self.incoming);
        let len = (self.outgoing.len() - HEADER) as u64;
        self.outgoing[WORD..HEADER].copy_from_slice(&len.to_le_bytes());
        socket.send(&self.outgoing)
    }

    /// Says whether the next message has come by `until`. What is no message is `InvalidData`.
    pub fn receive(&mut self, socket: &Socket, spin: Duration, until: Option<Instant>) -> io::Result<bool> {
        let start = Instant::now();
        while let missing @ 1.. = self.missing()? {
            if socket.receive(&mut self.incoming, missing.min(CHUNK))? {
                continue;
            }
            let now = Instant::now();
            if until.is_some_and(|until| until <= now) {
                return Ok(false);
            } else if now - start < spin {
                thread::yield_now();
            } else {
                socket.wait(until.map(|until| until - now));
            }
        }
        Ok(true)
    }

    /// The message that has come.
    pub fn message(&self) -> Reader<'_> {
        Reader(&self.incoming[HEADER..])
    }

    fn missing(&self) -> io::Result<usize> {
        let received = self.incoming.len();
        let no_message = || io::Error::new(io::ErrorKind::InvalidData, "it has no header");
        if !self.incoming.iter().zip(MAGIC).all(|(found, expected)| *found == expected) {
            return Err(no_message());
        }
        let Some(len) = self.incoming.get(WORD..HEADER) else { return Ok(HEADER - received) };
        Ok(Reader(len).size().map_err(|_| no_message())? - (received - HEADER))
    }
}

/// A long profile's memory is not kept.
fn reset(buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.shrink_to(4 * CHUNK);
}

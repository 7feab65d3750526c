//! The Relay VM's executable, `code.ro`: decoded, and then verified.

pub(crate) mod bytecode;
mod decode;
mod disassemble;
pub(crate) mod executable;
mod layout;
#[cfg(feature = "libdlr")]
pub(crate) mod result;
mod verify;

use std::ops::Range;

pub(crate) use decode::MAGIC;
use executable::Executable;
pub use layout::Layout;

use crate::value::Result;

/// Parses `bytes[range]`. The ranges of its constants count from the start of `bytes`.
pub(crate) fn parse(bytes: &[u8], range: Range<usize>) -> Result<Executable> {
    let executable = decode::executable(bytes, range)?;
    verify::executable(&executable)?;
    Ok(executable)
}

//! The generations of `code.ro`.

use std::fmt;

/// A generation of the VM executable's binary layout. The numbering is this project's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// TVM 0.7, and DLR 1.4 to 1.9.
    G1 = 1,
    /// TVM 0.8: adds kernel attributes.
    G2 = 2,
    /// Between TVM 0.8 and 0.9: adds a table of devices.
    G3 = 3,
    /// Between TVM 0.8 and 0.9: adds late-bound constants.
    G4 = 4,
    /// TVM 0.9 to 0.13: adds the `KillRegister` instruction.
    G5 = 5,
    /// TVM 0.14 to 0.19: adds memory scopes.
    G6 = 6,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

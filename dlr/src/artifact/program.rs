//! A model's program, which is what calls its kernels, together with its weights.

use std::collections::HashMap;
use std::fmt;

use super::relax::Relax;
use super::weights::Weight;
use crate::format::graph::Graph;
use crate::format::relay::executable::Executable;

#[derive(Clone)]
pub(crate) enum Program {
    /// A constant is `None` if it is late-bound and was not supplied.
    Vm {
        executable: Executable,
        constants: Vec<Option<Weight>>,
    },
    Graph {
        graph: Graph,
        weights: HashMap<String, Weight>,
    },
    Treelite,
    Relax(Relax),
}

impl Program {
    /// The same program, with weights that have their types and sizes but no bytes.
    pub(super) fn emptied(&self) -> Self {
        let mut program = self.clone();
        match &mut program {
            Self::Vm { constants, .. } => constants.iter_mut().flatten().for_each(Weight::empty),
            Self::Graph { weights, .. } => weights.values_mut().for_each(Weight::empty),
            Self::Relax(relax) => relax.constants.iter_mut().for_each(Weight::empty),
            Self::Treelite => {}
        }
        program
    }
}

/// What executes a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ModelKind {
    /// TVM's Relay virtual machine.
    RelayVm,
    /// TVM's graph executor.
    Graph,
    /// A decision-tree ensemble that Treelite compiled, as Neo's XGBoost models are.
    Treelite,
    /// TVM's Relax virtual machine. Only the built-in runtime runs these models.
    Relax,
}

/// `relayvm`, `graph`, `treelite` or `relax`.
impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RelayVm => "relayvm",
            Self::Graph => "graph",
            Self::Treelite => "treelite",
            Self::Relax => "relax",
        })
    }
}

//! The names of a case's numbered files.

/// Which side of the model a tensor is on.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// `input_N.npy`
    Input,
    /// `output_N.npy`
    Output,
}

impl Role {
    /// `input` or `output`.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }

    /// The file of the tensor at that position, counted from 0.
    pub fn file_name(self, position: usize) -> String {
        format!("{}_{position}.npy", self.noun())
    }

    /// Whether that is the name of one of this role's files.
    pub fn owns(self, file_name: &str) -> bool {
        let number =
            file_name.strip_prefix(self.noun()).and_then(|rest| rest.strip_prefix('_')?.strip_suffix(".npy"));
        number.is_some_and(|number| number.parse::<usize>().is_ok())
    }
}

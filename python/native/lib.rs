//! `dlr._native`, on which the Python package is written. `src/dlr/_native.pyi` describes it.
#![deny(unsafe_code)]

mod errors;

#[allow(unsafe_code)]
mod arrays;

mod turns;

mod loading;

mod model;

// Arrays are borrowed on the grounds that no other thread runs.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::loading::serve;
    #[pymodule_export]
    use crate::model::{CancelToken, Model};
}

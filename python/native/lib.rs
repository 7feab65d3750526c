//! `dlr._native`, on which the Python package is written. `src/dlr/_native.pyi` describes it.
#![deny(unsafe_code)]

mod errors;

#[allow(unsafe_code)]
mod arrays;

mod turns;

mod loading;

mod model;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::loading::serve;
    #[pymodule_export]
    use crate::model::{CancelToken, Model};
    #[pymodule_export]
    use crate::turns::note_fork;
}

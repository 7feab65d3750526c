//! The Python class for a loaded model. The GIL is released during every call that can take long.

use std::path::PathBuf;
use std::sync::MutexGuard;
use std::time::Duration;

use dlr::{Artifact, DType, ErrorKind, RunOptions, TensorInfo};
use dlr_sys::{ForkAwareMutex, ForkError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::MutexExt;
use pyo3::types::{PyDict, PyList, PyString};

use crate::arrays::{self, Array};
use crate::errors::{OrRaise, exception};
use crate::loading::Options;

/// An input's or output's name, with its dtype and shape if the model declares them.
type Declared = (String, Option<&'static str>, Option<Vec<Option<usize>>>);

/// Stops runs from another thread. It stays cancelled until it is reset.
#[pyclass(frozen, module = "dlr")]
pub struct CancelToken(dlr::CancelToken);

#[pymethods]
impl CancelToken {
    #[new]
    fn new() -> Self {
        Self(dlr::CancelToken::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn reset(&self) {
        self.0.reset();
    }

    #[getter]
    fn cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

#[pyclass(frozen, module = "dlr._native")]
pub struct Model {
    model: ForkAwareMutex<dlr::Model>,
    artifact: Artifact,
    #[pyo3(get)]
    threads: Option<usize>,
}

impl From<dlr::Model> for Model {
    fn from(model: dlr::Model) -> Self {
        let survives_fork = model.runtime().name() == "builtin" || model.runtime().is_isolated();
        Self {
            artifact: model.artifact().clone(),
            threads: model.threads(),
            model: ForkAwareMutex::new(model, survives_fork),
        }
    }
}

impl Model {
    /// Locks the model, and releases the GIL while it waits for another thread.
    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, dlr::Model>> {
        self.model.lock_with(|mutex| mutex.lock_py_attached(py)).map_err(|error| {
            let reason = match error {
                ForkError::Inherited => {
                    "after the model was loaded on a vendor's library, whose threads are gone; isolate the \
                     model, or load it only in the child"
                }
                ForkError::Locked => {
                    "while another thread was running the model; fork between runs, or load it again"
                }
            };
            exception(py, ErrorKind::Unsupported, format!("this process was forked {reason}"))
        })
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, path: PathBuf, options: Options) -> PyResult<Self> {
        py.detach(|| options.load(&path)).or_raise(py).map(Self::from)
    }

    fn fork(&self, py: Python, threads: Option<usize>) -> PyResult<Self> {
        let model = &*self.lock(py)?;
        let fork =
            py.detach(|| threads.map_or_else(|| model.fork(), |threads| model.fork_with_threads(threads)));
        fork.or_raise(py).map(Self::from)
    }

    /// Sets the inputs, runs and copies the outputs under one lock, so that threads which share the
    /// model each get the outputs of their own inputs. Those at the positions `left_out` are `None`.
    #[pyo3(signature = (inputs, table=None, timeout=None, cancel=None, weights=None, left_out=Vec::new()))]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyDict>,
        table: Option<&[u8]>,
        timeout: Option<f64>,
        cancel: Option<&CancelToken>,
        weights: Option<Vec<(PyBackedStr, Array<'py>)>>,
        left_out: Vec<usize>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = inputs.py();
        let options = run_options(py, timeout, cancel)?;
        let names = inputs.iter().map(|(name, _)| name.extract()).collect::<PyResult<Vec<PyBackedStr>>>()?;
        let mut given = Vec::with_capacity(names.len());
        for (name, value) in names.iter().map(|name| &**name).zip(inputs.values()) {
            given.push((
                name,
                arrays::plain(name, value, || self.artifact.input_info_of(name).ok()?.dtype())?,
            ));
        }

        let model = &mut *self.lock(py)?;
        weights
            .into_iter()
            .flatten()
            .try_for_each(|(name, array)| arrays::set_weight(model, &name, &array))?;
        table.map_or(Ok(()), |json| py.detach(|| model.set_table(json))).or_raise(py)?;
        arrays::set_inputs(py, model, &given)?;
        let outputs = py.detach(|| model.run_with(&options)).or_raise(py)?;

        let results = PyList::empty(py);
        for index in 0..outputs.len() {
            results.append(match self.artifact.has_labels(index) {
                _ if left_out.contains(&index) => py.None().into_bound(py),
                true => PyString::new(py, &outputs.labels(index).or_raise(py)?.to_json()).into_any(),
                false => arrays::copy_of(py, outputs.get(index).or_raise(py)?)?,
            })?;
        }
        Ok(results)
    }

    fn input<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        arrays::copy_of(py, self.lock(py)?.input(name).or_raise(py)?)
    }

    fn bind_state(&self, output: usize, input: &str, initial: Bound<PyAny>) -> PyResult<()> {
        let py = initial.py();
        let initial = arrays::plain(input, initial, || self.artifact.input_info_of(input).ok()?.dtype())?;
        let model = &mut *self.lock(py)?;
        arrays::with_copy(input, &initial, |tensor| model.bind_state(output, input, tensor))
    }

    fn reset_state(&self, py: Python) -> PyResult<()> {
        self.lock(py)?.reset_state().or_raise(py)
    }

    fn bind_caches(&self, py: Python, batch: usize) -> PyResult<()> {
        self.lock(py)?.bind_caches(batch).or_raise(py)
    }

    fn cache_length(&self, py: Python) -> PyResult<usize> {
        self.lock(py)?.cache_length().or_raise(py)
    }

    fn truncate_caches(&self, py: Python, length: usize) -> PyResult<()> {
        self.lock(py)?.truncate_caches(length).or_raise(py)
    }

    #[getter]
    fn caches(&self) -> Vec<(&str, &str)> {
        self.artifact.caches().collect()
    }

    fn weight<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        arrays::copy_of(py, self.lock(py)?.weight(name).or_raise(py)?)
    }

    fn set_weight(&self, name: &str, array: Array) -> PyResult<()> {
        arrays::set_weight(&mut *self.lock(array.py())?, name, &array)
    }

    fn has_attribute(&self, path: &str) -> bool {
        self.artifact.has_attribute(path)
    }

    #[getter]
    fn recipe(&self) -> Option<&str> {
        self.artifact.recipe()
    }

    #[getter]
    fn kind(&self) -> String {
        self.artifact.kind().to_string()
    }

    #[getter]
    fn has_metadata(&self) -> bool {
        self.artifact.has_metadata()
    }

    #[getter]
    fn takes_table(&self) -> bool {
        self.artifact.takes_table()
    }

    /// Whether DLR's API shows a table in place of the inputs. It does not if they are all plain numbers.
    #[getter]
    fn needs_table(&self) -> bool {
        self.takes_table() && !self.artifact.metadata("TableColumns.AllNumbers").unwrap_or(false)
    }

    #[getter]
    fn inputs(&self) -> Vec<Declared> {
        self.artifact.input_info().iter().map(declared).collect()
    }

    #[getter]
    fn outputs(&self) -> Option<Vec<Declared>> {
        Some(self.artifact.output_info()?.iter().map(declared).collect())
    }

    #[getter]
    fn labelled(&self) -> Vec<usize> {
        let count = self.artifact.output_info().map_or(0, <[_]>::len);
        (0..count).filter(|&index| self.artifact.has_labels(index)).collect()
    }

    #[getter]
    fn weights(&self) -> Vec<&str> {
        self.artifact.weight_names().collect()
    }
}

fn declared(info: &TensorInfo) -> Declared {
    let shape = info.dims().map(|dims| dims.iter().map(|dim| dim.fixed()).collect());
    (info.name().into(), info.dtype().map(DType::name), shape)
}

fn run_options(py: Python, timeout: Option<f64>, cancel: Option<&CancelToken>) -> PyResult<RunOptions> {
    let options = cancel.iter().fold(RunOptions::new(), |options, token| options.cancel_token(&token.0));
    match timeout {
        None => Ok(options),
        Some(seconds) if seconds.is_nan() => {
            Err(exception(py, ErrorKind::InvalidArgument, "expected seconds as the timeout, found nan"))
        }
        // A negative timeout counts as 0, since the time left until a deadline can be negative.
        Some(seconds) => {
            Ok(options.timeout(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)))
        }
    }
}

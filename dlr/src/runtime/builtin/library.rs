//! Loads a model's native code.
#![allow(unsafe_code)]

use std::io;

use dlr_sys::KernelLibrary;

use crate::artifact::Artifact;
use crate::host;
use crate::value::{Error, ErrorKind, Result};

pub(super) fn open_library(artifact: &Artifact) -> Result<KernelLibrary> {
    let (image, weights) = artifact.library_file().without_weights()?;
    let dependencies: Vec<_> = artifact.dependencies().collect();
    // SAFETY: this is where a model's native code is trusted, as the crate's documentation says.
    // Each image was found complete when it was opened, and the helpers suit their names. The weights
    // lie in the embedded modules, which only a runtime reads.
    let opened = unsafe {
        KernelLibrary::open_without(&image, weights, &dependencies, &host::callbacks(), host::helper)
    };
    opened.map_err(|cause| {
        let path = artifact.library_file().path().display();
        let is_absent = cause.to_string().contains("cannot open shared object file: No such file");
        let is_unsupported = cause.kind() == io::ErrorKind::Unsupported;
        let error =
            Error::caused_by(if is_unsupported { ErrorKind::Unsupported } else { ErrorKind::Library }, cause);
        match is_absent {
            true => error.within(format_args!(
                "{path} needs a shared library that must be installed or put beside it"
            )),
            false => error.within(format_args!("cannot load {path}")),
        }
    })
}

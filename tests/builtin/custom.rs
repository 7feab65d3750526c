//! Models whose kernels are written here in C, to do what the fixtures' kernels do not.

use std::ffi::OsStr;
use std::fs;

use dlr::{Artifact, DType, Model, Result};
use dlr_testkit::assembler::{Executable, new_tensor};
use dlr_testkit::{fixture, link_c};
use tempfile::TempDir;

/// The callback slots, as LLVM kernels export them, and a short way to write a kernel.
const PRELUDE: &str = r#"
#include "tvm_abi.h"
TVMAPISetLastErrorFn __TVMAPISetLastError;
TVMBackendAllocWorkspaceFn __TVMBackendAllocWorkspace;
TVMBackendFreeWorkspaceFn __TVMBackendFreeWorkspace;
TVMBackendGetFuncFromEnvFn __TVMBackendGetFuncFromEnv;
TVMBackendParallelLaunchFn __TVMBackendParallelLaunch;
TVMFuncCallFn __TVMFuncCall;
#define TENSOR(n) ((DLTensor *)values[n].v_handle)
#define FLOATS(n) ((float *)TENSOR(n)->data)
#define KERNEL int kernel(TVMValue *values, int *codes, int count, TVMValue *result, int *result_code, void *unused)
"#;

/// A program that calls `kernel` with its inputs and then outputs of those types, and returns these.
pub fn one_call(inputs: &[&str], outputs: &[(DType, &[usize])]) -> Executable {
    let results: Vec<_> = (0..outputs.len() as i64).map(|index| 10 + 3 * index).collect();
    let allocate = |(&(dtype, shape), &dst): (&(DType, &[usize]), &i64)| new_tensor(dtype, shape, dst);
    let mut code: Vec<_> = outputs.iter().zip(&results).flat_map(allocate).collect();
    let args = [(0..inputs.len() as i64).collect(), results.clone()].concat();
    code.push([vec![4, 0, args.len() as i64, results.len() as i64], args].concat());
    code.extend([[vec![7, 0, results.len() as i64, 9], results].concat(), vec![1, 9]]);
    Executable::with_main(inputs, code).kernel("kernel")
}

/// Adds a model to `folder` whose `kernel` takes `x` and writes `len` floats.
pub fn write_model(folder: &TempDir, source: &str, len: usize, flags: &[&dyn AsRef<OsStr>]) {
    link_c(&format!("{PRELUDE}{source}"), &folder.path().join("compiled.so"), flags);
    fs::write(folder.path().join("code.ro"), one_call(&["x"], &[(DType::F32, &[len])]).to_bytes()).unwrap();
}

pub fn model(source: &str, len: usize) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_model(&folder, source, len, &[]);
    folder
}

/// The first float that such a model gives for the scalar `x`.
pub fn answer(model: &mut Model, x: f32) -> Result<f32> {
    model.set_input("x", &[], &[x])?;
    Ok(model.run()?.slice::<f32>(0)?[0])
}

/// A hand-written program, with the library of the `add` fixture.
pub fn open(program: &Executable) -> Result<Artifact> {
    Artifact::builder()
        .library(fixture("add").join("compiled.so"))
        .executable_bytes(&program.to_bytes())
        .open()
}

pub fn load(program: &Executable) -> Model {
    Model::builder().load(&open(program).unwrap()).unwrap()
}

/// A hand-written program, with the library of `folder`.
pub fn load_on_two_threads(folder: &TempDir, program: &Executable) -> Model {
    fs::write(folder.path().join("code.ro"), program.to_bytes()).unwrap();
    Model::builder().threads(2).load(&Artifact::open(folder).unwrap()).unwrap()
}

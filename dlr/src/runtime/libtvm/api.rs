//! A loaded `libtvm_runtime.so`, and an owner for each sort of handle that it gives out.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use dlr_sys::abi::*;
use dlr_sys::libtvm::LibTvm;

use crate::engine::Device;
use crate::runtime::vendor::{self, Borrowed, Cache, LibraryFile, Output, VendorLibrary};
use crate::value::{DType, Error, ErrorKind, Result, TensorView, bail, ensure, error};

pub(super) const NAME: &str = "libtvm";

pub(super) struct Tvm {
    api: LibTvm,
    pub library: VendorLibrary,
}

impl Tvm {
    pub fn load(file: &LibraryFile) -> Result<&'static Self> {
        static LOADED: Cache<Tvm> = Cache::new();
        LOADED.load(
            file,
            NAME,
            &["TVMFuncCall", "TVMModLoadFromFile", "TVMArrayAlloc"],
            |library, handle, _| {
                // SAFETY: the library has TVM's functions, whose signatures are the same from 0.7 to 0.19.
                let api = unsafe { LibTvm::from_library(handle) }
                    .map_err(|cause| Error::caused_by(ErrorKind::Library, cause))?;
                Ok(Self { api, library })
            },
        )
    }

    pub fn last_error(&self) -> unsafe extern "C" fn() -> *const c_char {
        self.api.TVMGetLastError
    }

    /// The function of that name in TVM's registry, if this build has it.
    pub fn find(&'static self, name: &CStr) -> Option<Function> {
        let mut handle = ptr::null_mut();
        // SAFETY: the name is a C string, and the handle is written only on success.
        unsafe { self.api.TVMFuncGetGlobal(name.as_ptr(), &mut handle) };
        self.own(handle, kTVMPackedFuncHandle).map(Function)
    }

    pub fn global(&'static self, name: &CStr) -> Result<Function> {
        self.find(name).ok_or_else(|| error!(Unsupported, "this libtvm was built without {name:?}"))
    }

    /// `path` must lead to a kernel library that has been checked and loaded.
    pub fn load_module(&'static self, path: &CStr) -> Result<Module> {
        let mut handle = ptr::null_mut();
        // SAFETY: both are C strings, and a model's library is trusted.
        let status = unsafe { self.api.TVMModLoadFromFile(path.as_ptr(), c"so".as_ptr(), &mut handle) };
        self.check(status, ErrorKind::Unsupported)?;
        self.own(handle, kTVMModuleHandle).map(Module).ok_or_else(|| error!(Library, "libtvm gave no module"))
    }

    pub fn allocate(&'static self, dtype: DType, shape: &[usize], device: Device) -> Result<Array> {
        let dims: Vec<_> = shape.iter().map(|&dim| dim as i64).collect();
        let raw = dtype.raw();
        let device = device.raw();
        let mut handle = ptr::null_mut();
        let rank = dims.len() as c_int;
        let code = raw.code.into();
        let bits = raw.bits.into();
        // SAFETY: `dims` holds `rank` numbers.
        let status = unsafe {
            self.api.TVMArrayAlloc(
                dims.as_ptr(),
                rank,
                code,
                bits,
                1,
                device.device_type,
                device.device_id,
                &mut handle,
            )
        };
        self.check(status, ErrorKind::Unsupported)?;
        self.own(handle.cast(), kTVMNDArrayHandle)
            .map(Array)
            .ok_or_else(|| error!(Execution, "libtvm gave no tensor"))
    }

    fn own(&'static self, handle: *mut c_void, code: c_int) -> Option<Handle> {
        NonNull::new(handle).map(|raw| Handle { tvm: self, raw, code })
    }

    /// Turns the status of a call that has just been made on this thread into a result.
    fn check(&self, status: c_int, kind: ErrorKind) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the message is null or a C string, which stays until this thread's next failure.
        let message = unsafe {
            NonNull::new(self.api.TVMGetLastError().cast_mut()).map(|it| CStr::from_ptr(it.as_ptr()))
        };
        Err(vendor::failure(kind, NAME, message))
    }
}

/// One reference to something of TVM's. `code` is its type code.
pub(super) struct Handle {
    tvm: &'static Tvm,
    raw: NonNull<c_void>,
    code: c_int,
}

// SAFETY: TVM counts references atomically and ties no object to a thread.
unsafe impl Send for Handle {}
// SAFETY: an executor is called only by the session that owns it, through `&mut`.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        let api = &self.tvm.api;
        let raw = self.raw.as_ptr();
        // SAFETY: this reference is ours, and goes to the function for its sort.
        unsafe {
            #[allow(non_upper_case_globals)]
            match self.code {
                kTVMModuleHandle => api.TVMModFree(raw),
                kTVMPackedFuncHandle => api.TVMFuncFree(raw),
                kTVMNDArrayHandle => api.TVMArrayFree(raw.cast()),
                _ => api.TVMObjectFree(raw),
            }
        };
    }
}

pub(super) struct Module(pub Handle);

impl Module {
    pub fn function(&self, name: &CStr) -> Result<Function> {
        let tvm = self.0.tvm;
        let mut handle = ptr::null_mut();
        // SAFETY: the module is live, and the name is a C string.
        let status = unsafe { tvm.api.TVMModGetFunction(self.0.raw.as_ptr(), name.as_ptr(), 0, &mut handle) };
        tvm.check(status, ErrorKind::Unsupported)?;
        let found = tvm.own(handle, kTVMPackedFuncHandle).map(Function);
        found.ok_or_else(|| error!(Unsupported, "this libtvm's executor lacks the function {name:?}"))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Argument<'a> {
    Int(i64),
    Text(&'a CStr),
    Bytes(&'a [u8]),
    /// Only for a function that copies it.
    Tensor(&'a Borrowed<'a>),
    Handle(&'a Handle),
}

/// The type and number of `device`, and then of the CPU, where shapes are computed.
pub(super) fn with_host<'a>(device: Device) -> impl Iterator<Item = [Argument<'a>; 2]> {
    let devices = [device].into_iter().chain((device != Device::Cpu).then_some(Device::Cpu));
    devices
        .map(Device::raw)
        .map(|raw| [raw.device_type, raw.device_id].map(|number| Argument::Int(number.into())))
}

/// Some of an executor's functions do not keep it alive, so its [`Module`] must outlive their calls.
pub(super) struct Function(Handle);

impl Function {
    /// `kind` is what a failure means.
    pub fn call(&self, arguments: &[Argument], kind: ErrorKind) -> Result<Value> {
        /// What an argument points at, if that is not the caller's.
        enum Pointee {
            None,
            Bytes(TVMByteArray),
            Tensor(DLTensor),
        }
        let pointee = |argument: &Argument| match argument {
            Argument::Bytes(bytes) => {
                Pointee::Bytes(TVMByteArray { data: bytes.as_ptr().cast(), size: bytes.len() })
            }
            Argument::Tensor(tensor) => Pointee::Tensor(tensor.raw()),
            _ => Pointee::None,
        };
        let mut pointees: Vec<_> = arguments.iter().map(pointee).collect();
        let pack = |pair: (&Argument, &mut Pointee)| match pair {
            (Argument::Int(number), _) => (TVMValue { v_int64: *number }, kTVMArgInt),
            (Argument::Text(text), _) => (TVMValue { v_str: text.as_ptr() }, kTVMStr),
            (Argument::Handle(handle), _) => (TVMValue { v_handle: handle.raw.as_ptr() }, handle.code),
            (_, Pointee::Bytes(bytes)) => (TVMValue { v_handle: ptr::from_mut(bytes).cast() }, kTVMBytes),
            (_, Pointee::Tensor(tensor)) => {
                (TVMValue { v_handle: ptr::from_mut(tensor).cast() }, kTVMDLTensorHandle)
            }
            (_, Pointee::None) => (TVMValue { v_int64: 0 }, kTVMNullptr),
        };
        let (mut values, mut codes): (Vec<_>, Vec<_>) = arguments.iter().zip(&mut pointees).map(pack).unzip();
        let tvm = self.0.tvm;
        let count = values.len() as c_int;
        let mut result = TVMValue { v_int64: 0 };
        let mut code = kTVMNullptr;
        // SAFETY: each value matches its code and outlives the call, and TVM checks the codes. The code
        // of the result says which member is set.
        unsafe {
            let values = values.as_mut_ptr();
            let codes = codes.as_mut_ptr();
            tvm.check(
                tvm.api.TVMFuncCall(self.0.raw.as_ptr(), values, codes, count, &mut result, &mut code),
                kind,
            )?;
            #[allow(non_upper_case_globals)]
            Ok(match code {
                kTVMArgInt => Value::Int(result.v_int64),
                kTVMObjectHandle | kTVMModuleHandle | kTVMPackedFuncHandle | kTVMNDArrayHandle => {
                    match tvm.own(result.v_handle, code) {
                        Some(handle) if code == kTVMModuleHandle => Value::Module(Module(handle)),
                        Some(handle) if code == kTVMNDArrayHandle => Value::Array(Array(handle)),
                        Some(handle) => Value::Object(handle),
                        None => Value::Other,
                    }
                }
                _ => Value::Other,
            })
        }
    }
}

/// What a function returned.
pub(super) enum Value {
    Int(i64),
    Module(Module),
    Array(Array),
    Object(Handle),
    Other,
}

impl Value {
    pub fn into_module(self) -> Result<Module> {
        let Self::Module(module) = self else {
            bail!(Library, "expected a module from libtvm, found something else")
        };
        Ok(module)
    }
}

/// A tensor that TVM owns.
pub(super) struct Array(pub Handle);

impl Array {
    fn raw(&self) -> DLTensor {
        // SAFETY: an array's handle is the address of its `DLTensor`, which never changes.
        unsafe { self.0.raw.cast().read() }
    }

    pub fn is_like(&self, view: TensorView) -> bool {
        // SAFETY: the array keeps its shape.
        unsafe { Output::<Self>::describe(&self.raw()) }
            .is_ok_and(|it| it.0 == view.dtype() && it.1 == view.shape())
    }

    /// No [`Output`] that shares the array's buffer may be alive.
    pub fn write(&mut self, view: TensorView) -> Result<()> {
        ensure!(self.is_like(view), Execution, "{view:?} does not fit libtvm's tensor");
        let tvm = self.0.tvm;
        let bytes = view.as_bytes();
        // SAFETY: the array is live, and TVM only reads the bytes.
        let status = unsafe {
            tvm.api.TVMArrayCopyFromBytes(
                self.0.raw.as_ptr().cast(),
                bytes.as_ptr().cast_mut().cast(),
                bytes.len(),
            )
        };
        tvm.check(status, ErrorKind::Execution)
    }

    /// The result must be dropped before its executor is given an input or run again.
    pub fn into_output(self) -> Result<Output<Self>> {
        let tvm = self.0.tvm;
        let handle = self.0.raw.as_ptr().cast();
        let raw = self.raw();
        // SAFETY: the array keeps its buffer, which only its executor writes. The copy's target has room
        // for `len` bytes, and TVM waits for the device.
        unsafe {
            Output::from_tensor(&raw, self, |target, len| {
                tvm.check(tvm.api.TVMArrayCopyToBytes(handle, target.data, len), ErrorKind::Execution)
            })
        }
    }
}

//! Our headers, and the Rust types made from them, against the headers of TVM 0.19.
//! The C compiler makes each comparison, and names the one that fails.

use std::fs;
use std::mem::offset_of;

use dlr_sys::abi::*;
use dlr_testkit::{built, link_c, repository};
use tempfile::TempDir;

const THEIRS: &str = "#include <tvm/runtime/c_backend_api.h>\n#include <tvm/runtime/c_runtime_api.h>\n";
const OURS: &str = "#include \"tvm_runtime.h\"\n";
const HEADERS: [&str; 3] = ["dlpack.h", "tvm_abi.h", "tvm_runtime.h"];

fn compile(source: &str) {
    let include = built("libtvm").join("include");
    let scratch = TempDir::new().unwrap();
    link_c(source, &scratch.path().join("abi.so"), &[&"-std=gnu11", &"-I", &include]);
}

fn assertion(expression: &str, value: impl std::fmt::Display) -> String {
    format!("_Static_assert(({expression}) == {value}, \"{expression} is not {value}\");\n")
}

fn our_headers() -> String {
    HEADERS.map(|name| fs::read_to_string(repository().join("dlr-sys/include").join(name)).unwrap()).concat()
}

fn size_of_field<Whole, Field>(_: fn(*const Whole) -> *const Field) -> usize {
    size_of::<Field>()
}

#[test]
fn structs_have_tvms_layout_in_c_and_in_rust() {
    let mut checks = String::new();
    macro_rules! layouts {
        ($($type:ident { $($field:ident),* })*) => {$(
            let name = stringify!($type);
            checks += &assertion(&format!("sizeof({name})"), size_of::<$type>());
            checks += &assertion(&format!("_Alignof({name})"), align_of::<$type>());
            $(
                let field = stringify!($field);
                // SAFETY: the function is there for its type, and is never called.
                let size = size_of_field(|whole: *const $type| unsafe { &raw const (*whole).$field });
                checks += &assertion(&format!("offsetof({name}, {field})"), offset_of!($type, $field));
                checks += &assertion(&format!("sizeof((({name} *)0)->{field})"), size);
            )*
        )*};
    }
    layouts! {
        DLDevice { device_type, device_id }
        DLDataType { code, bits, lanes }
        DLTensor { data, device, ndim, dtype, shape, strides, byte_offset }
        DLManagedTensor { dl_tensor, manager_ctx, deleter }
        TVMValue { v_int64, v_float64, v_handle, v_str, v_type, v_device }
        TVMByteArray { data, size }
        TVMParallelGroupEnv { sync_handle, num_task }
    }
    assert_eq!(checks.matches("_Static_assert((_Alignof").count(), our_headers().matches("\n} ").count());
    compile(&format!("{THEIRS}{checks}"));
    compile(&format!("{OURS}{checks}"));
}

#[test]
fn constants_have_tvms_values_in_c_and_in_rust() {
    macro_rules! constants {
        ($($name:ident)*) => { [$(assertion(stringify!($name), $name)),*] };
    }
    let checks = constants! {
        kDLCPU kDLCUDA kDLOpenCL kDLInt kDLUInt kDLFloat kDLOpaqueHandle kDLBfloat
        kTVMArgInt kTVMArgFloat kTVMOpaqueHandle kTVMNullptr kTVMDataType kDLDevice kTVMDLTensorHandle
        kTVMObjectHandle kTVMModuleHandle kTVMPackedFuncHandle kTVMStr kTVMBytes kTVMNDArrayHandle kTVMArgBool
    };
    assert_eq!(checks.len(), our_headers().matches("#define k").count());
    compile(&format!("{THEIRS}{}", checks.concat()));
    compile(&format!("{OURS}{}", checks.concat()));
}

/// C allows a function or a type to be declared twice only if both declarations agree.
#[test]
fn functions_and_callbacks_have_tvms_signatures() {
    let headers = our_headers();
    let code: String =
        headers.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, code)| code)).collect();
    let code: String =
        code.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    let mut source = THEIRS.to_owned();
    let mut depth = 0;
    let mut compared = 0;
    for declaration in code.split_inclusive(';').filter(|declaration| declaration.ends_with(';')) {
        depth += declaration.matches('{').count();
        if depth > 0 {
            depth -= declaration.matches('}').count();
            continue;
        }
        source += declaration;
        let words = declaration.split(|c: char| !c.is_ascii_alphanumeric());
        let name =
            words.filter(|word| word.contains("TVM")).find(|word| declaration.contains(&format!("*{word})")));
        if let Some(function) = name.and_then(|name| name.strip_suffix("Fn")) {
            source += &assertion(
                &format!("__builtin_types_compatible_p({function}Fn, __typeof__(&{function}))"),
                1,
            );
            compared += 1;
        }
    }
    assert_eq!(compared, headers.matches("Fn)(").count());
    assert!(source.contains("TVMArrayAlloc") && source.contains("TVMBackendPackedCFunc"));
    compile(&source);
}

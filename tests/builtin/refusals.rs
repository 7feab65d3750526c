//! Models that the built-in runtime cannot run. Each library here would abort if it were loaded.

use std::env::consts::ARCH;
use std::fs;

use dlr::ErrorKind::{InvalidModel, Unsupported};
use dlr::{Artifact, DType, ErrorKind, Model, Runtime};
use dlr_testkit::{copy_of, expect_error, fixture};
use tempfile::TempDir;

use crate::custom;

fn never_loaded(source: &str) -> TempDir {
    let trap =
        "__attribute__((constructor)) static void start(void) { __builtin_trap(); } KERNEL { return 0; }";
    custom::model(&format!("{trap}\n{source}"), 1)
}

#[track_caller]
fn expect_refusal(folder: &TempDir, kind: ErrorKind, words: &[&str]) -> Artifact {
    let artifact = Artifact::open(folder).unwrap();
    expect_error(Runtime::builtin().supports(&artifact), kind, words);
    expect_error(Model::builder().load(&artifact), kind, words);
    artifact
}

fn edit(folder: &TempDir, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(folder.path().join(file)).unwrap();
    change(&mut bytes);
    fs::write(folder.path().join(file), bytes).unwrap();
}

/// A library whose embedded modules start with `key`.
fn embedding(key: &str) -> TempDir {
    let fields = "uint64_t size, count, length; char key[64];";
    never_loaded(&format!(
        "const struct {{ {fields} }} __tvm_dev_mblob = {{80, 1, {}, \"{key}\"}};",
        key.len()
    ))
}

#[test]
fn another_architecture() {
    for (machine, name) in [(62, "x86_64"), (183, "aarch64"), (40, "arm")] {
        let is_possible = name != ARCH && (name == "arm" || cfg!(target_pointer_width = "64"));
        if is_possible {
            let folder = never_loaded("");
            edit(&folder, "compiled.so", |library| library[18] = machine);
            let artifact =
                expect_refusal(&folder, Unsupported, &[&format!("for {name} on"), &format!("is {ARCH} on")]);
            assert_eq!((artifact.architecture(), artifact.input_info().len()), (name, 1));
        }
    }
}

#[test]
fn another_operating_system() {
    let mut windows = [&b"MZ"[..], &[0; 0x3E], b"PE\0\0\x64\x86\0\0"].concat();
    windows[0x3C] = 0x40;
    let macos = b"\xCF\xFA\xED\xFE\x0C\x00\x00\x01".to_vec();
    for (file, start, words) in
        [("compiled.dll", windows, "x86_64 on windows"), ("compiled.dylib", macos, "aarch64 on macos")]
    {
        let folder = copy_of(fixture("add"));
        fs::remove_file(folder.path().join("compiled.so")).unwrap();
        fs::write(folder.path().join(file), start).unwrap();
        expect_refusal(&folder, Unsupported, &[words, "linux"]);
    }
}

#[test]
#[cfg(system_loader)]
fn a_newer_glibc() {
    let folder = never_loaded("int puts(const char *); int greet(void) { return puts(\"hello\"); }");
    edit(&folder, "compiled.so", |library| {
        let version = library.windows(8).position(|window| window == b"GLIBC_2.").unwrap();
        library[version + 6] = b'9';
    });
    expect_refusal(&folder, Unsupported, &["needs glibc 9.", "this machine has 2."]);
}

#[test]
fn accelerators() {
    for (key, words) in
        [("cuda", "CUDA"), ("opencl", "OpenCL"), ("tensorrt", "TensorRT"), ("vulkan", "\"vulkan\"")]
    {
        expect_refusal(&embedding(key), Unsupported, &[words, "libdlr", "libtvm"]);
    }
    let folder = never_loaded("");
    let mut program = custom::one_call(&["x"], &[(DType::F32, &[1])]);
    program.devices.push(4);
    fs::write(folder.path().join("code.ro"), program.to_bytes()).unwrap();
    expect_refusal(&folder, Unsupported, &["OpenCL"]);

    let folder = never_loaded("");
    fs::write(folder.path().join("compiled.meta"), r#"{"Requirements": {"TargetDeviceType": "gpu"}}"#)
        .unwrap();
    expect_refusal(&folder, Unsupported, &["CUDA", "GPU", "libdlr"]);
    let require = |name| {
        let metadata = serde_json::json!({"Requirements": {"TargetDeviceType": name}});
        fs::write(folder.path().join("compiled.meta"), metadata.to_string()).unwrap();
    };
    require("inferentia");
    expect_refusal(&folder, Unsupported, &["TargetDeviceType", "\"inferentia\""]);
    require("CPU");
    Runtime::builtin().supports(&Artifact::open(&folder).unwrap()).unwrap();
}

#[test]
fn unknown_callbacks() {
    let by_string = "const char *name(void) { return \"tvm.contrib.mlas.batch_sgemm\"; }";
    expect_refusal(&never_loaded(by_string), Unsupported, &["tvm.contrib.mlas.batch_sgemm", "libdlr"]);
    let by_variable = "__attribute__((used)) static void *cache __asm__(\".tvm_func.acme.decode\");";
    expect_refusal(&never_loaded(by_variable), Unsupported, &["acme.decode"]);
    let by_import = "int TVMArrayFree(void *); int release(void) { return TVMArrayFree(0); }";
    expect_refusal(&never_loaded(by_import), Unsupported, &["TVMArrayFree"]);
}

#[test]
fn a_data_transform() {
    let folder = never_loaded("");
    fs::write(
        folder.path().join("compiled.meta"),
        r#"{"DataTransform": {"Input": {"ColumnTransform": []}}}"#,
    )
    .unwrap();
    expect_refusal(&folder, Unsupported, &["DataTransform"]);
}

#[test]
fn a_model_that_has_not_been_compiled() {
    for file in ["saved_model.pb", "model.onnx", "model.tflite"] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(file), "weights").unwrap();
        for path in [folder.path(), &folder.path().join(file)] {
            expect_error(Model::load(path), Unsupported, &[file, "has not been compiled"]);
        }
    }
}

#[test]
fn missing_and_truncated_weights() {
    for (name, weight) in [("late_bound", "\"const_"), ("graph", "\"bias\"")] {
        let folder = copy_of(fixture(name));
        edit(&folder, "compiled.params", |params| _ = params.pop());
        expect_error(Artifact::open(&folder), InvalidModel, &["compiled.params", "weight \"", "truncated"]);
        fs::remove_file(folder.path().join("compiled.params")).unwrap();
        expect_refusal(&folder, InvalidModel, &["missing", weight]);
    }
}

#[test]
fn another_models_library() {
    let folder = never_loaded("");
    fs::copy(fixture("add").join("code.ro"), folder.path().join("code.ro")).unwrap();
    expect_refusal(&folder, InvalidModel, &["compiled.so", "fused_add"]);
}

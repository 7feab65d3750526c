//! Loads that fail with their reason, where libdlr would only log it.

use std::fs;

use dlr::{Artifact, Device, ErrorKind};
use dlr_testkit::{built, check_cases, expect_error, fixture, link_c, with_layout};
use serde_json::json;

use crate::subject::{Subject, edit_json, edit_metadata, patch};

test_on!([libdlr, libtvm]:
    another_tvm_version_is_named,
    a_missing_kernel_is_named,
    an_unresolved_import_fails_the_load,
    a_negative_storage_id_is_refused,
    a_device_that_the_library_lacks_is_named,
);
test_on!([builtin, libdlr, libtvm]: the_device_must_be_the_models, a_dependency_in_the_folder_is_found);

fn another_tvm_version_is_named(subject: Subject) {
    let other = if subject == Subject::Libdlr { Subject::Libtvm } else { Subject::Libdlr };
    let words = ["\"0.19.0\"", "\"0.8.dev0\"", "built-in"];
    expect_error(subject.try_load(other.folder("add")), ErrorKind::Unsupported, &words);
}

#[test]
fn libdlr_never_sees_a_later_layout_under_its_own_version_string() {
    for layout in ["g2", "g3"] {
        let folder = with_layout("while_loop", layout);
        if layout == "g3" {
            patch(folder.path().join("code.ro"), b"0.9.dev0", b"0.8.dev0");
        }
        let artifact = Artifact::open(folder).unwrap();
        assert_eq!(artifact.tvm_version(), Some("0.8.dev0"));
        let words = ["libdlr 1.6", &layout.to_uppercase()];
        expect_error(Subject::Libdlr.builder().load(&artifact), ErrorKind::Unsupported, &words);
    }
}

fn a_missing_kernel_is_named(subject: Subject) {
    let folder = subject.folder("add");
    fs::copy(fixture("graph").join("compiled.so"), folder.path().join("compiled.so")).unwrap();
    expect_error(subject.try_load(folder), ErrorKind::InvalidModel, &["fused_add", "compiled.so"]);
}

/// Both runtimes bind lazily, which would end the process at the first call.
fn an_unresolved_import_fails_the_load(subject: Subject) {
    let folder = subject.folder("conv");
    patch(folder.path().join("compiled.so"), b"\0expf\0", b"\0expq\0");
    expect_error(subject.try_load(folder), ErrorKind::Library, &["expq", "compiled.so"]);
}

fn a_negative_storage_id_is_refused(subject: Subject) {
    let folder = subject.folder("graph");
    edit_json(folder.path().join("compiled_model.json"), |graph| {
        graph["attrs"]["storage_id"][1][0] = json!(-2)
    });
    expect_error(subject.try_load(folder), ErrorKind::Unsupported, &["storage ids", "-2"]);
}

fn the_device_must_be_the_models(subject: Subject) {
    let folder = subject.folder("add");
    let on_cuda = subject.builder().device(Device::Cuda(1)).load(&Artifact::open(&folder).unwrap());
    expect_error(on_cuda, ErrorKind::Unsupported, &["CPU", "cuda:1"]);
    edit_metadata(&folder, |metadata| metadata["Requirements"]["TargetDeviceType"] = json!("gpu"));
    let on_the_cpu = subject.builder().device(Device::Cpu).load(&Artifact::open(folder).unwrap());
    expect_error(on_the_cpu, ErrorKind::Unsupported, &["CUDA"]);
}

fn a_device_that_the_library_lacks_is_named(subject: Subject) {
    for (device, wanted, word) in [(Device::Cuda(0), "gpu", "cuda"), (Device::OpenCl(2), "opencl", "opencl")]
    {
        let folder = subject.folder("add");
        edit_metadata(&folder, |metadata| metadata["Requirements"]["TargetDeviceType"] = json!(wanted));
        let loaded = subject.builder().device(device).load(&Artifact::open(folder).unwrap());
        // The second is TVM's own answer, so the choice has reached it.
        let reason = if subject == Subject::Libdlr {
            format!("built without {word}")
        } else {
            format!("Device API {word} is not enabled")
        };
        expect_error(loaded, ErrorKind::Unsupported, &[&reason, &device.to_string()]);
    }
}

/// To libdlr, a second `.so` in the folder would be a second model.
fn a_dependency_in_the_folder_is_found(subject: Subject) {
    let folder = subject.folder("add");
    let [inner, outer] = ["libinner.so", "compiled.so"].map(|name| folder.path().join(name));
    let kernel = Artifact::open(&folder).unwrap().kernels()[0].name().to_owned();
    link_c("float plus(float a, float b) { return a + b; }", &inner, &[]);
    let source = format!(
        r#"#include "tvm_abi.h"
        TVMAPISetLastErrorFn __TVMAPISetLastError;
        float plus(float, float);
        int {kernel}(TVMValue *values) {{
            DLTensor *a = values[0].v_handle, *b = values[1].v_handle, *sum = values[2].v_handle;
            for (int i = 0; i < 6; i++) ((float *)sum->data)[i] = plus(((float *)a->data)[i], ((float *)b->data)[i]);
            return 0;
        }}"#
    );
    link_c(&source, &outer, &[&"-L", &folder.path(), &"-linner", &"-Wl,-rpath,$ORIGIN"]);
    check_cases(&mut subject.try_load(folder).unwrap(), fixture("add"));
}

#[test]
fn libtvm_has_no_treelite() {
    expect_error(
        Subject::Libtvm.try_load(built("treelite")),
        ErrorKind::Unsupported,
        &["Treelite", "built-in"],
    );
}

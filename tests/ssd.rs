//! The SSD detector on the built-in runtime: what DLR's own Relay VM test expects, and real photos.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use dlr::{Allocator, Artifact, DType, Model};
use dlr_testkit::{built, cases, check_cases, in_own_process};

const INPUT: &str = "image_tensor";
const SHAPE: [usize; 4] = [1, 512, 512, 3];
const OUTPUTS: [(&str, &[usize]); 4] = [
    ("detection_classes:0", &[1, 100]),
    ("num_detections:0", &[1]),
    ("detection_boxes:0", &[1, 100, 4]),
    ("detection_scores:0", &[1, 100]),
];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| built("ssd_mobilenet"));

fn ssd() -> Model {
    Model::load(&*FOLDER).unwrap()
}

fn after_photo(name: &str) -> Model {
    let mut model = ssd();
    cases(&*FOLDER).iter().find(|case| case.name == name).unwrap().set_inputs(&mut model);
    model.run().unwrap();
    model
}

#[test]
fn the_input_is_described() {
    let model = ssd();
    let [input] = model.input_info() else { panic!("{model:?}") };
    assert_eq!((input.name(), input.dtype(), input.shape()), (INPUT, Some(DType::U8), Some(&SHAPE[..])));
    assert_eq!((input.rank(), input.element_count()), (Some(4), Some(786_432)));
}

#[test]
fn setting_the_input_twice_reuses_its_buffer() {
    let mut model = ssd();
    let addresses = [1_u8, 2].map(|value| {
        model.set_input(INPUT, &SHAPE, &vec![value; 786_432]).unwrap();
        let stored = model.input(INPUT).unwrap().as_slice::<u8>().unwrap();
        assert!(stored.iter().all(|&pixel| pixel == value));
        stored.as_ptr()
    });
    assert_eq!((addresses[0], model.memory().unwrap().allocations()), (addresses[1], 1));
}

#[test]
fn the_outputs_are_described_before_and_after_a_run_on_zeros() {
    let expect_declared = |model: &Model| {
        assert_eq!(model.output_info().unwrap().len(), 4);
        for (info, (name, shape)) in model.output_info().unwrap().iter().zip(OUTPUTS) {
            assert_eq!((info.name(), info.dtype(), info.shape()), (name, Some(DType::F32), Some(shape)));
            assert_eq!(
                (info.rank(), info.element_count()),
                (Some(shape.len()), Some(shape.iter().product()))
            );
        }
    };
    let mut model = ssd();
    expect_declared(&model);
    model.input_mut::<u8>(INPUT, &SHAPE).unwrap();
    let outputs = model.run().unwrap();
    for (output, (_, shape)) in outputs.iter().zip(OUTPUTS) {
        assert_eq!((output.dtype(), output.shape()), (DType::F32, shape));
        assert_eq!((output.rank(), output.element_count()), (shape.len(), shape.iter().product()));
    }
    assert_eq!(outputs.slice::<f32>("num_detections:0").unwrap(), [0.0]);
    expect_declared(&model);
}

#[test]
fn the_copied_output_equals_the_slice() {
    let model = after_photo("coffee");
    for output in model.last_outputs().unwrap() {
        let mut copy = vec![f32::NAN; output.element_count()];
        output.copy_to(&mut copy).unwrap();
        assert_eq!(copy, output.as_slice::<f32>().unwrap());
        assert_eq!(output.to_tensor().view(), output);
    }
}

/// A second library stands between the VM and the kernels, and notes each buffer that one wrote.
#[test]
fn the_slice_is_the_buffer_that_the_kernel_wrote() {
    let folder = dlr_testkit::copy_of(&*FOLDER);
    let library = folder.path().join("compiled.so");
    let log = folder.path().join("written");
    let mut source = format!(
        r#"#include <dlfcn.h>
        #include <stdio.h>
        #include "tvm_abi.h"
        #define SLOTS(X) X(__TVMAPISetLastError) X(__TVMBackendAllocWorkspace) X(__TVMBackendFreeWorkspace) \
            X(__TVMBackendParallelLaunch) X(__TVMBackendGetFuncFromEnv) X(__TVMFuncCall)
        #define DEFINE(name) void *name;
        #define PASS_ON(name) if (dlsym(real, #name)) *(void **)dlsym(real, #name) = name;
        SLOTS(DEFINE)
        static int forward(const char *name, TVMValue *values, int *codes, int count, TVMValue *result, int *code) {{
          void *real = dlopen({:?}, RTLD_NOW);
          SLOTS(PASS_ON)
          FILE *log = fopen({log:?}, "a");
          fprintf(log, "%p\n", ((DLTensor *)values[count - 1].v_handle)->data);
          fclose(log);
          return ((TVMBackendPackedCFunc)dlsym(real, name))(values, codes, count, result, code, 0);
        }}
        #define KERNEL(name) int name(TVMValue *v, int *c, int n, TVMValue *r, int *k) {{ return forward(#name, v, c, n, r, k); }}
        "#,
        FOLDER.join("compiled.so")
    );
    for kernel in Artifact::open(&folder).unwrap().kernels() {
        source += &format!("KERNEL({})\n", kernel.name());
    }
    dlr_testkit::link_c(&source, &library, &[&"-ldl"]);

    let mut model = Model::load(&folder).unwrap();
    model.input_mut::<u8>(INPUT, &SHAPE).unwrap();
    let outputs = model.run().unwrap();
    let written = fs::read_to_string(log).unwrap();
    for name in ["detection_classes:0", "num_detections:0", "detection_boxes:0"] {
        let address = format!("{:p}", outputs.slice::<f32>(name).unwrap().as_ptr());
        assert!(written.lines().rev().take(20).any(|line| line == address), "{name}");
    }
}

#[test]
fn the_allocator_is_pooled_by_default() {
    in_own_process(&[], || assert_eq!(ssd().allocator(), Some(Allocator::Pooled)));
}

#[test]
fn the_environment_can_ask_for_the_naive_allocator() {
    in_own_process(&[("DLR_RELAYVM_ALLOCATOR", "naive")], || {
        let model = after_photo("chelsea");
        assert_eq!((model.allocator(), model.memory().unwrap().pooled_bytes()), (Some(Allocator::Naive), 0));
    });
}

#[test]
fn an_empty_variable_leaves_it_pooled() {
    in_own_process(&[("DLR_RELAYVM_ALLOCATOR", "")], || {
        assert_eq!(ssd().allocator(), Some(Allocator::Pooled))
    });
}

#[test]
fn metadata_from_memory_can_ask_for_the_naive_allocator() {
    let mut metadata: serde_json::Value =
        serde_json::from_slice(&fs::read(FOLDER.join("compiled.meta")).unwrap()).unwrap();
    metadata["Model"]["RelayVMAllocator"] = "naive".into();
    let parts = Artifact::builder().executable(FOLDER.join("code.ro")).library(FOLDER.join("compiled.so"));
    let artifact = parts.metadata_bytes(&metadata.to_string()).open().unwrap();
    assert_eq!(Model::builder().load(&artifact).unwrap().allocator(), Some(Allocator::Naive));
}

#[test]
fn the_photos_show_what_they_should() {
    let expected: [(_, &[(f32, f32)]); 3] = [
        ("astronaut", &[(1.0, 0.6855)]),
        ("chelsea", &[(17.0, 0.9379)]),
        ("coffee", &[(47.0, 0.9599), (67.0, 0.7461)]),
    ];
    for (photo, detections) in expected {
        let model = after_photo(photo);
        let [classes, count, boxes, scores] =
            [0, 1, 2, 3].map(|index| model.last_outputs().unwrap().slice::<f32>(index).unwrap());
        assert_eq!(count, [detections.len() as f32], "{photo}");
        for (index, &(class, score)) in detections.iter().enumerate() {
            assert!(
                classes[index] == class && (scores[index] - score).abs() < 1e-4,
                "{photo}: {classes:?} {scores:?}"
            );
        }
        if photo == "astronaut" {
            assert!(
                boxes
                    .iter()
                    .zip([0.016, 0.047, 0.959, 0.719])
                    .all(|(found, expected)| (found - expected).abs() < 1e-3)
            );
        }
    }
}

#[test]
fn every_output_is_within_a_ten_thousandth_of_onnxruntimes() {
    let artifact = Artifact::open(&*FOLDER).unwrap();
    for threads in [1, 2] {
        let mut model = Model::builder().threads(threads).verify(true).load(&artifact).unwrap();
        for case in cases(&*FOLDER) {
            case.set_inputs(&mut model);
            for (found, expected) in model.run().unwrap().iter().zip(&case.outputs) {
                let error = &found.as_array::<f32>().unwrap() - &expected.to_array::<f32>().unwrap();
                assert!(error.iter().all(|error| error.abs() <= 1e-4), "{}: {error}", case.name);
            }
        }
    }
}

#[test]
fn resnet_and_minilm_match_onnxruntime_too() {
    for folder in ["resnet18", "minilm"].map(built) {
        check_cases(&mut Model::load(&folder).unwrap(), folder);
    }
}

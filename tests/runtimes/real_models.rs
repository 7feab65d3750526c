//! The SSD detector, with the behaviours of DLR's own Relay VM test, ResNet-18 and a Treelite forest.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use dlr::{Allocator, Artifact, DType, ErrorKind, Model, ModelKind};
use dlr_testkit::{built, cases, check_cases, expect_error, in_own_process};
use serde_json::json;

use crate::subject::Subject;

test_on!([builtin, libdlr, libtvm]:
    ssd_has_one_input_whose_buffer_is_reused,
    ssd_has_four_outputs_before_and_after_a_run,
    ssd_copied_outputs_equal_the_slices,
    ssd_matches_onnxruntime_after_its_twin_is_dropped,
    ssd_is_pooled_by_default,
    ssd_is_naive_if_the_environment_says_so,
    ssd_is_pooled_if_the_variable_is_empty,
    ssd_from_parts_takes_its_allocator_from_the_metadata,
    resnet18_as_a_graph_matches_onnxruntime,
);
test_on!([builtin, libdlr]: a_forest_has_missing_values);

#[test]
fn a_network_from_the_newest_tvm_gives_exactly_its_results() {
    let folder = built("minilm_relax");
    let mut model = Model::load(folder.join("compiled.so")).unwrap();
    check_cases(&mut model, folder);
    // The table of embeddings alone has 45 MiB, and each dense layer's matrix up to 2.25 MiB.
    let peak = model.memory().unwrap().peak_bytes();
    assert!(peak < 2 << 20, "a weight was copied: the peak is {peak} bytes");
}

/// The calls of the README's first example.
#[test]
fn the_classifier_is_run_alike_as_relay_and_as_relax() {
    let case = cases(built("resnet18")).remove(0);
    for path in [built("resnet18"), built("resnet18_relax").join("compiled.so")] {
        let mut model = Model::load(path).unwrap();
        model.set_input("image", &[1, 3, 224, 224], case.inputs[0].as_slice::<f32>().unwrap()).unwrap();
        let outputs = model.run().unwrap();
        assert_eq!(outputs.slice::<f32>(0).unwrap().len(), 1000);
        case.check(outputs);
    }
}

const IMAGE: [usize; 4] = [1, 512, 512, 3];
const OUTPUTS: [(&str, &[usize]); 4] = [
    ("detection_classes:0", &[1, 100]),
    ("num_detections:0", &[1]),
    ("detection_boxes:0", &[1, 100, 4]),
    ("detection_scores:0", &[1, 100]),
];

fn ssd_folder(subject: Subject) -> &'static Path {
    static FOLDERS: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    let index = usize::from(subject == Subject::Libdlr);
    FOLDERS[index].get_or_init(|| built(["ssd_mobilenet_default", "ssd_mobilenet_g1"][index]))
}

fn ssd(subject: Subject) -> Model {
    subject.try_load(ssd_folder(subject)).unwrap()
}

/// libdlr 1.6 has no naive allocator, and a wish for one does not fail the load.
fn after_wishing_for_naive(subject: Subject) -> Option<Allocator> {
    Some(if subject == Subject::Libdlr { Allocator::Pooled } else { Allocator::Naive })
}

fn ssd_has_one_input_whose_buffer_is_reused(subject: Subject) {
    let mut model = ssd(subject);
    let [info] = model.input_info() else { panic!("{model:?}") };
    assert_eq!(
        (info.name(), info.dtype(), info.shape()),
        ("image_tensor", Some(DType::U8), Some(&IMAGE[..]))
    );
    assert_eq!((info.rank(), info.element_count()), (Some(4), Some(786_432)));
    let [first, second] = [1_u8, 2].map(|value| {
        model.set_input("image_tensor", &IMAGE, &vec![value; 786_432]).unwrap();
        let stored = model.input(0).unwrap().as_bytes();
        assert!(stored.iter().all(|&byte| byte == value));
        stored.as_ptr()
    });
    assert_eq!(first, second);
}

fn ssd_has_four_outputs_before_and_after_a_run(subject: Subject) {
    let mut model = ssd(subject);
    let declared = model.output_info().unwrap();
    assert_eq!(declared.iter().map(|info| (info.name(), info.shape().unwrap())).collect::<Vec<_>>(), OUTPUTS);
    assert!(declared.iter().all(|info| info.dtype() == Some(DType::F32)));
    model.input_mut::<u8>(0, &IMAGE).unwrap();
    let outputs = model.run().unwrap();
    assert_eq!(outputs.names().zip(outputs.iter().map(|it| it.shape())).collect::<Vec<_>>(), OUTPUTS);
    assert_eq!(outputs.iter().map(|it| it.element_count()).collect::<Vec<_>>(), [100, 1, 400, 100]);
    assert_eq!(outputs.slice::<f32>("num_detections:0").unwrap(), [0.0]);
}

fn ssd_copied_outputs_equal_the_slices(subject: Subject) {
    let mut model = ssd(subject);
    cases(ssd_folder(subject))[0].set_inputs(&mut model);
    for output in model.run().unwrap().iter() {
        let mut copy = vec![f32::NAN; output.element_count()];
        output.copy_to(&mut copy).unwrap();
        assert_eq!(copy, output.as_slice::<f32>().unwrap());
    }
}

/// Its kernels look sorts up by name, through a context that two loads of one file would share.
fn ssd_matches_onnxruntime_after_its_twin_is_dropped(subject: Subject) {
    let mut model = ssd(subject);
    drop(ssd(subject));
    check_cases(&mut model, ssd_folder(subject));
}

fn ssd_is_pooled_by_default(subject: Subject) {
    in_own_process(&[], || assert_eq!(ssd(subject).allocator(), Some(Allocator::Pooled)));
}

fn ssd_is_naive_if_the_environment_says_so(subject: Subject) {
    let check = || assert_eq!(ssd(subject).allocator(), after_wishing_for_naive(subject));
    in_own_process(&[("DLR_RELAYVM_ALLOCATOR", "naive")], check);
}

fn ssd_is_pooled_if_the_variable_is_empty(subject: Subject) {
    in_own_process(&[("DLR_RELAYVM_ALLOCATOR", "")], || {
        assert_eq!(ssd(subject).allocator(), Some(Allocator::Pooled))
    });
}

fn ssd_from_parts_takes_its_allocator_from_the_metadata(subject: Subject) {
    let folder = ssd_folder(subject);
    let mut metadata: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("compiled.meta")).unwrap()).unwrap();
    metadata["Model"]["RelayVMAllocator"] = json!("naive");
    let metadata = metadata.to_string();
    let parts = Artifact::builder().executable(folder.join("code.ro")).library(folder.join("compiled.so"));
    let mut model = subject.builder().load(&parts.metadata_bytes(&metadata).open().unwrap()).unwrap();
    assert_eq!(model.allocator(), after_wishing_for_naive(subject));
    let case = &cases(folder)[0];
    case.set_inputs(&mut model);
    case.check(model.run().unwrap());
}

fn resnet18_as_a_graph_matches_onnxruntime(subject: Subject) {
    let folder = built("resnet18_graph");
    let artifact = Artifact::open(&folder).unwrap();
    assert_eq!(artifact.kind(), ModelKind::Graph);
    check_cases(&mut subject.builder().load(&artifact).unwrap(), folder);
}

fn a_forest_has_missing_values(subject: Subject) {
    let folder = built("treelite");
    let mut model = subject.try_load(&folder).unwrap();
    expect_error(model.last_outputs(), ErrorKind::NotRun, &[]);
    check_cases(&mut model, &folder);
    check_cases(&mut model.fork().unwrap(), &folder);
    assert_eq!(model.allocator(), (subject == Subject::Builtin).then_some(Allocator::Pooled));

    // The three trees give 1 for a first feature of 0.5 or more, and 0.5 and 8 for missing ones.
    model.set_input("data", &[1, 1], &[0.75_f32]).unwrap();
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [9.5]);
    model.set_input("data", &[1, 4], &[f32::NAN; 4]).unwrap();
    assert_eq!(model.run().unwrap().slice::<f32>(0).unwrap(), [7.5]);
    model.set_input::<f32>("data", &[0, 4], &[]).unwrap();
    assert_eq!(model.run().unwrap().get(0).unwrap().shape(), [0, 1]);
    model.set_input("data", &[1, 5], &[0.0_f32; 5]).unwrap();
    let limit = if subject == Subject::Builtin { "at most 4" } else { "4 or less" };
    expect_error(model.run(), ErrorKind::ShapeMismatch, &["\"data\"", limit]);
    check_cases(&mut model, &folder);
}

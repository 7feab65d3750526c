//! The library opens the model folders that release 0.1.0 stored.
#![cfg(target_arch = "x86_64")]

use std::fs;
use std::path::Path;

use blake2::{Blake2s256, Digest};
use dlr::{Artifact, ErrorKind, Model, TensorInfo};
use dlr_testkit::{cases, check_cases, copy_of, expect_error, released};
use serde_json::Value;

fn described(tensors: &[TensorInfo]) -> Vec<String> {
    tensors.iter().map(TensorInfo::to_string).collect()
}

#[test]
fn the_models_keep_their_names_and_shapes() {
    for (name, batch) in [("vm", "?"), ("graph", "2")] {
        let artifact = Artifact::open(released(name)).unwrap();
        assert_eq!(described(artifact.input_info()), [format!("\"x\": float32[{batch}, 6]")]);
        let outputs = ["logits", "probabilities"].map(|output| format!("\"{output}\": float32[{batch}, 3]"));
        assert_eq!(described(artifact.output_info().unwrap()), outputs);
    }
}

#[test]
fn the_models_pass_both_their_cases() {
    for folder in ["vm", "graph"].map(released) {
        let names: Vec<_> = cases(&folder).into_iter().map(|case| case.name).collect();
        assert_eq!(names, ["onnxruntime", "recorded"]);
        check_cases(&mut Model::load(&folder).unwrap(), &folder);
    }
}

/// Changes that digest and no other byte.
fn list_the_new_library(folder: &Path) {
    let text = fs::read_to_string(folder.join("manifest")).unwrap();
    let manifest: Value = serde_json::from_str(&text).unwrap();
    let entry =
        manifest["files"].as_array().unwrap().iter().find(|file| file["name"] == "compiled.so").unwrap();
    let digest = Blake2s256::digest(fs::read(folder.join("compiled.so")).unwrap());
    let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    fs::write(folder.join("manifest"), text.replace(entry["hash"].as_str().unwrap(), &digest)).unwrap();
}

#[test]
fn the_manifests_still_tell_a_changed_file() {
    for name in ["vm", "graph"] {
        let folder = copy_of(released(name));
        list_the_new_library(folder.path());
        Artifact::open(&folder).unwrap().verify().unwrap();
        let metadata = folder.path().join("compiled.meta");
        fs::write(&metadata, fs::read_to_string(&metadata).unwrap() + "\n").unwrap();
        expect_error(Artifact::open(&folder).unwrap().verify(), ErrorKind::Integrity, &["compiled.meta"]);
    }
}

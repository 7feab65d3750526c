//! Reading `.meta` files, and looking into a model.

use dlr::ErrorKind::*;
use dlr::{Artifact, Dim, Layout, Model, Result};
use dlr_testkit::{check_cases, expect_error, fixture};

fn open(metadata: impl AsRef<[u8]>) -> Result<Artifact> {
    let folder = fixture("dense_softmax");
    let parts = Artifact::builder().library(folder.join("compiled.so")).executable(folder.join("code.ro"));
    parts.metadata_bytes(&metadata).open()
}

fn with_input(dtype: &str, shape: &str) -> String {
    let tensor =
        |name, dtype, shape| format!(r#"[{{"name": "{name}", "dtype": {dtype}, "shape": {shape}, "x": 1}}]"#);
    let inputs = tensor("ignored", dtype, shape);
    let outputs = tensor("y", "\"float32\"", "[\"batch\", 8]");
    format!("{{\"Unknown\": {{}},\r\n\"Model\": {{\"Inputs\": {inputs},\r\n\"Outputs\": {outputs}}}}}\r\n")
}

#[test]
fn every_spelling_of_a_dynamic_dimension_means_the_same() {
    for shape in ["[null, 16]", "[-1, 16]", "[\"?\", \"16\"]", "[\"batch\", 16.0]"] {
        let artifact = open(format!("\u{feff}{}", with_input("\"float32\"", shape))).unwrap();
        let input = &artifact.input_info()[0];
        assert_eq!((input.name(), input.dims().unwrap()), ("x", &[Dim::Dynamic, Dim::Fixed(16)][..]));
        check_cases(&mut Model::builder().load(&artifact).unwrap(), fixture("dense_softmax"));
    }
}

#[test]
fn bad_metadata_is_explained() {
    let wide: Vec<_> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    expect_error(open(wide), InvalidModel, &["UTF-16"]);
    for (metadata, words) in [
        (with_input("\"float\"", "[1]"), "Model.Inputs.0.dtype, found the string \"float\""),
        (with_input("\"float32\"", "[1.5]"), "Model.Inputs.0.shape.0, found 1.5"),
        (with_input("\"float32\"", "16"), "expected a list at Model.Inputs.0.shape"),
        (r#"{"Model": {"Inputs": []}}"#.into(), "each of the model's inputs (\"x\"), found 0"),
        ("{\n\"Model\": ,}".into(), "line 2"),
        ("[]".into(), "expected an object"),
        (String::new(), "expected JSON"),
    ] {
        expect_error(open(metadata), InvalidModel, &["<metadata>", words]);
    }
    expect_error(open(format!("{{\"a\": {}", "[".repeat(100_000))), LimitExceeded, &["nested"]);
}

#[test]
fn a_wrong_number_of_outputs_is_an_error() {
    let mut model = Model::builder().load(&open(r#"{"Model": {"Outputs": [{}, {}]}}"#).unwrap()).unwrap();
    model.input_mut::<f32>("x", &[1, 16]).unwrap();
    expect_error(model.run(), InvalidModel, &["lists 2 outputs", "returned 1"]);
}

#[test]
fn values_are_read_as_the_type_that_is_asked_for() {
    let document =
        r#"{"A": {"n": 300, "x": 0.5, "s": "hi", "b": true, "ns": [1, null], "ss": ["a"], "bs": [false]}}"#;
    let artifact = open(document).unwrap();
    assert_eq!(artifact.metadata::<i64>("A.n").unwrap(), 300);
    assert_eq!(artifact.metadata::<f64>("A.n").unwrap(), 300.0);
    assert_eq!(artifact.metadata::<f32>("A.x").unwrap(), 0.5);
    assert_eq!(artifact.metadata::<String>("A.s").unwrap(), "hi");
    assert!(artifact.metadata::<bool>("A.b").unwrap());
    assert_eq!(artifact.metadata::<u8>("A.ns.0").unwrap(), 1);
    assert_eq!(artifact.metadata::<Vec<Option<f64>>>("A.ns").unwrap(), [Some(1.0), None]);
    assert_eq!(artifact.metadata::<Vec<String>>("A.ss").unwrap(), ["a"]);
    assert_eq!(artifact.metadata::<Vec<bool>>("A.bs").unwrap(), [false]);

    expect_error(artifact.metadata::<u8>("A.n"), TypeMismatch, &["u8", "\"A.n\"", "300"]);
    expect_error(artifact.metadata::<i64>("A.x"), TypeMismatch, &["integer", "0.5"]);
    expect_error(artifact.metadata::<Vec<i64>>("A.ns"), TypeMismatch, &["in the list", "null"]);
    for path in ["B", "A.n.deeper", "A.ns.2", ""] {
        assert!(!artifact.has_attribute(path));
        expect_error(artifact.metadata::<i64>(path), NotFound, &[path]);
    }
    assert!(artifact.has_attribute("A.ns.1"));
}

#[test]
fn an_artifact_describes_itself() {
    let artifact = Artifact::open(fixture("add")).unwrap();
    assert_eq!((artifact.layout(), artifact.architecture()), (Some(Layout::G6), std::env::consts::ARCH));
    assert!(artifact.tvm_version().unwrap().starts_with("0.19"));
    assert!(
        artifact.has_input("b")
            && artifact.has_input(1)
            && !artifact.has_input("sum")
            && !artifact.has_input(2)
    );
    assert!(artifact.has_output("sum") && !artifact.has_output("a"));
    let [kernel] = artifact.kernels() else { panic!("{:?}", artifact.kernels()) };
    assert!(kernel.name().ends_with("fused_add") && kernel.attribute("hash").is_some());
    let text = artifact.disassembly().unwrap().to_string();
    assert!(text.starts_with("function \"main\"($0 \"a\", $1 \"b\")"), "{text}");
    assert!(text.contains(&format!("InvokePacked {:?}($0, $1) -> $", kernel.name())), "{text}");
    assert!(
        Artifact::open(fixture("graph")).unwrap().kernels().iter().all(|it| it.attribute("hash").is_some())
    );
}

#[test]
fn provenance_is_read_as_far_as_it_is_recorded() {
    assert!(open("{}").unwrap().provenance().is_none());
    let artifact =
        open(r#"{"Provenance": {"opset": 17, "properties": {"a.b": "cat"}, "later": 1}}"#).unwrap();
    let provenance = artifact.provenance().unwrap();
    assert_eq!((provenance.opset(), provenance.recipe()), (Some(17), None));
    assert_eq!((provenance.property("a.b"), provenance.property("a")), (Some("cat"), None));
}

#[test]
fn another_tools_provenance_is_only_a_warning() {
    for record in [r#""our farm""#, r#"{"properties": {"count": 3}}"#] {
        let artifact = open(format!(r#"{{"Provenance": {record}}}"#)).unwrap();
        assert!(artifact.provenance().is_none());
        assert!(artifact.warnings().next().unwrap().contains("at Provenance"));
    }
}

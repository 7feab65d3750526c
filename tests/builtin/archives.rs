//! Models in `.tar.gz` and `.tar` files.

use std::fs;
use std::io::Write;

use dlr::ErrorKind::*;
use dlr::{Artifact, Model};
use dlr_testkit::{check_cases, expect_error, fixture};
use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

/// Names go in as they are, which the `tar` crate's own setters would not allow.
fn header(name: &str, size: u64, kind: EntryType) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size);
    header.set_entry_type(kind);
    header.set_cksum();
    header
}

pub fn tar(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, contents) in files {
        archive.append(&header(name, contents.len() as u64, EntryType::Regular), &contents[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn files(name: &str, prefix: &str) -> Vec<(String, Vec<u8>)> {
    let paths =
        fs::read_dir(fixture(name)).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    paths
        .map(|path| (format!("{prefix}{}", path.file_name().unwrap().display()), fs::read(path).unwrap()))
        .collect()
}

#[test]
fn neos_archive_opens_with_or_without_a_top_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tar.gz");
    for name in ["dense_softmax", "graph"] {
        for prefix in ["", "./", "model/", "/opt/ml/model/"] {
            let mut files = files(name, prefix);
            for extra in
                ["._model", "__MACOSX/._compiled.so", "README.txt", &format!("{prefix}old/compiled.so")]
            {
                files.push((extra.into(), b"extra".into()));
            }
            fs::write(&path, gzip(&tar(&files))).unwrap();
            check_cases(&mut Model::load(&path).unwrap(), fixture(name));
        }
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    expect_error(Artifact::open(&folder), InvalidModel, &["model.tar.gz"]);
}

#[test]
fn tvmcs_packages_open() {
    let file = |packed: &str, name, file| (packed.to_owned(), fs::read(fixture(name).join(file)).unwrap());
    let vm = [file("lib.so", "single_vm", "compiled.so")];
    let graph =
        [("mod.so", "compiled.so"), ("mod.json", "compiled_model.json"), ("mod.params", "compiled.params")];
    let graph = graph.map(|(packed, name)| file(packed, "graph", name));
    for (files, name) in [(&vm[..], "single_vm"), (&graph, "graph")] {
        let artifact = Artifact::from_archive(&tar(files)[..]).unwrap();
        check_cases(&mut Model::builder().load(&artifact).unwrap(), fixture(name));
    }
    let unlinked = tar(&[("mod.tar".into(), tar(&[])), graph[1].clone(), graph[2].clone()]);
    expect_error(Artifact::from_archive(&unlinked[..]), Unsupported, &["mod.tar", "linked"]);
}

#[test]
fn archives_that_are_damaged_or_ambiguous_are_refused() {
    let whole = gzip(&tar(&files("add", "")));
    for len in [10, whole.len() / 2, whole.len() - 2] {
        expect_error(Artifact::from_archive(&whole[..len]), InvalidModel, &["truncated or damaged"]);
    }
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    expect_error(Artifact::from_archive(&wrong_checksum[..]), InvalidModel, &["damaged"]);
    let two = tar(&[files("add", "first/"), files("add", "second/")].concat());
    expect_error(Artifact::from_archive(&two[..]), InvalidModel, &["first", "second"]);
    expect_error(Artifact::from_archive(&tar(&files("add", "../"))[..]), InvalidModel, &["leads out"]);
}

#[test]
fn links_lead_to_other_entries_and_nowhere_else() {
    let mut files = files("add", "model/");
    files.iter_mut().find(|(name, _)| name == "model/compiled.so").unwrap().0 = "blobs/1".into();
    let link = |name, kind, target: &str| {
        let mut link = header(name, 0, kind);
        link.set_link_name(target).unwrap();
        link.set_cksum();
        link.as_bytes().to_vec()
    };
    let open = |target| {
        let links = [
            link("model/compiled.so", EntryType::Symlink, target),
            link("blobs/2", EntryType::Link, "blobs/1"),
        ];
        Artifact::from_archive(&[links.concat(), tar(&files)].concat()[..])
    };
    check_cases(&mut Model::builder().load(&open("../blobs/2").unwrap()).unwrap(), fixture("add"));
    for target in ["/proc/self/exe", "../../blobs/1", "compiled.so"] {
        expect_error(open(target), InvalidModel, &["expected a kernel library"]);
    }
}

#[test]
fn endless_contents_are_refused_early() {
    use std::io::{Read, repeat};
    let endless = |header: Header| Artifact::from_archive(header.as_bytes().chain(repeat(b'a')));
    expect_error(endless(header("bomb", 5 << 30, EntryType::Regular)), LimitExceeded, &["unpacked size"]);
    expect_error(
        endless(header("name", 3 << 30, EntryType::GNULongName)),
        InvalidModel,
        &["1 MiB of headers"],
    );
}

//! Turns each folder of `models/fixtures` into a model in `OUT_DIR`, by linking its kernels.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

const FIXTURES: &str = "models/fixtures";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={FIXTURES}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    let compiler = cc::Build::new().try_get_compiler().context("the fixtures need a C compiler")?;
    println!("cargo::rustc-env=DLR_TEST_CC={}", compiler.path().display());

    let models = out.join("fixtures");
    if models.exists() {
        fs::remove_dir_all(&models)?;
    }
    for entry in fs::read_dir(FIXTURES)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            let model = models.join(entry.file_name());
            copy_data(&entry.path(), &model)?;
            let sources = unpack_kernels(&entry.path().join("kernels"), &architecture, &out)?;
            let mut link = Command::new(compiler.path());
            link.args(["-shared", "-fPIC", "-O2", "-w", "-o"]).arg(model.join("compiled.so")).args(sources);
            let status =
                link.status().with_context(|| format!("the fixtures need a C compiler: {link:?}"))?;
            ensure!(status.success(), "{link:?} failed");
        }
    }
    Ok(())
}

fn copy_data(source: &Path, target: &Path) -> Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            fs::copy(entry.path(), target.join(entry.file_name()))?;
        } else if entry.file_name() != "kernels" {
            copy_data(&entry.path(), &target.join(entry.file_name()))?;
        }
    }
    Ok(())
}

fn unpack_kernels(kernels: &Path, architecture: &str, scratch: &Path) -> Result<Vec<PathBuf>> {
    let folder =
        [architecture, "any"].map(|name| kernels.join(name)).into_iter().find(|folder| folder.exists());
    let folder = folder.with_context(|| format!("{} has nothing for {architecture}", kernels.display()))?;
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder)? {
        let packed = entry?.path();
        let source = scratch.join(packed.file_stem().context("a file has a name")?);
        io::copy(&mut GzDecoder::new(fs::File::open(&packed)?), &mut fs::File::create(&source)?)?;
        sources.push(source);
    }
    sources.sort();
    Ok(sources)
}

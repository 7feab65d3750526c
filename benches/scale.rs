//! Time and memory at the size of a usual model, and at ten times that: `cargo bench --bench scale`.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use dlr::{Artifact, DType, Model, Tensor};
use dlr_testkit::assembler::{Executable, new_tensor};
use dlr_testkit::{copy_of, fixture, process_status};

/// MiniLM's weights, with about as many instructions as the SSD has.
const USUAL_BYTES: usize = 90_000_000;
const USUAL_CALLS: usize = 250;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    if let [flag, folder] = &arguments[..]
        && flag == "--measure"
    {
        return measure(Path::new(folder));
    }
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    println!("| Weights | Kernel calls | Load | Run | Peak RSS |\n|--:|--:|--:|--:|--:|");
    for scale in [1, 10] {
        let folder = copy_of(fixture("add"));
        fs::write(folder.path().join("code.ro"), program(scale * USUAL_CALLS)?.to_bytes())?;
        let child = Command::new(env::current_exe()?).arg("--measure").arg(folder.path()).output()?;
        ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
        let megabytes = scale * USUAL_BYTES / 1_000_000;
        let calls = scale * USUAL_CALLS;
        print!("| {megabytes} MB | {calls} | {}", String::from_utf8_lossy(&child.stdout));
    }
    Ok(())
}

/// Adds `b` to `a` that many times, and has one weight for each call.
fn program(calls: usize) -> Result<Executable> {
    let mut code = Vec::new();
    let mut sum = 0;
    for call in 0..calls as i64 {
        let result = 2 + 4 * call;
        code.extend(new_tensor(DType::F32, &[2, 3], result));
        code.extend([vec![11, call, 0, result + 3], vec![4, 0, 3, 1, sum, 1, result]]);
        sum = result;
    }
    code.push(vec![1, sum]);
    let mut program =
        Executable::with_main(&["a", "b"], code).kernel(Artifact::open(fixture("add"))?.kernels()[0].name());
    let weight = vec![1_u8; USUAL_BYTES / USUAL_CALLS];
    program.constants = vec![Tensor::new(&[weight.len()], &weight)?; calls];
    program.functions[0].registers = 2 + 4 * calls as u64;
    Ok(program)
}

fn measure(folder: &Path) -> Result<()> {
    const RUNS: u32 = 1000;
    let start = Instant::now();
    let mut model = Model::load(folder)?;
    let load = start.elapsed();
    model.input_mut::<f32>("a", &[2, 3])?;
    model.input_mut::<f32>("b", &[2, 3])?;
    let start = Instant::now();
    (0..RUNS).try_for_each(|_| model.run().map(drop))?;
    println!("{load:.0?} | {:.0?} | {} MiB |", start.elapsed() / RUNS, process_status("VmHWM") / 1024);
    Ok(())
}

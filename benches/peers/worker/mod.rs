//! The child process of a peer. Every runtime but those that read ONNX is timed by this one piece of code.

mod engine;
mod libdlr;
mod libdlr_forest;
mod relax;
mod tvm;

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail};
use dlr::{Allocator, Artifact, Model, Runtime, Tensor, Worker};
use dlr_cases::{Case, Role};
use dlr_sys::abi::{kDLCPU, kDLCUDA};
use dlr_testkit::process_status;
use engine::Engine;

use crate::peer::Peer;
use crate::statistics::median;

/// A sample is at least this long, so that reading the clock counts for nothing.
const SHORTEST_SAMPLE: f64 = 200e-6;
const FRAME_INTERVAL: Duration = Duration::from_millis(500);

/// Two sets of inputs, between which runs alternate.
type Inputs<'a> = [&'a [Tensor]; 2];
type Engines = Vec<Box<dyn Engine>>;

/// Answers each line of standard input:
///
/// | Request | Reply |
/// |---|---|
/// | `ready` | nothing |
/// | `opening` | seconds that it took to open the runtime's shared library, if it is one |
/// | `load` | seconds to load, and to load and run once |
/// | `select N` | nothing; case `N` becomes both inputs, in place of the first two cases |
/// | `select N M` | nothing; those two cases become the inputs. The peers that read ONNX lack it |
/// | `outputs N` | every element of every output, for input `N` |
/// | `time SECONDS` | seconds per run, measured for that long |
/// | `pace FRAMES` | CPU time per second, and its share outside runs, with a pause after each frame |
/// | `resident` | the bytes that are resident |
/// | `peak` | the most bytes that have been resident |
/// | `buffers` | the most bytes that have been in the harness's own buffers |
/// | `operations` | the arithmetic of a run; only the peers that read ONNX know it |
pub fn serve(arguments: &[String]) -> Result<()> {
    let [peer, device, model, original, library] = arguments else {
        bail!("expected 5 arguments, found {arguments:?}")
    };
    let peer = Peer::ALL.into_iter().find(|it| it.name() == peer).context("unknown peer")?;
    let device_type = if device == "cpu" { kDLCPU } else { kDLCUDA };
    let model = Path::new(model);
    let cases = &input_sets(Path::new(original))?;
    let mut inputs: Inputs = [0, 1].map(|index| &cases[index % cases.len()][..]);
    let before_opening = Instant::now();
    let load: Box<dyn Fn() -> Result<Engines>> = match peer {
        Peer::Tvm | Peer::TvmNaive | Peer::TvmWithoutSpinning => {
            let api = tvm::open(library)?;
            let allocator = if peer == Peer::TvmNaive { tvm::NAIVE } else { tvm::POOLED };
            Box::new(move || Ok(vec![tvm::load(api, model, &cases[0], device_type, allocator)?]))
        }
        Peer::TvmRelax => {
            let api = relax::open(library)?;
            Box::new(move || Ok(vec![relax::load(api, model, &cases[0], device_type)?]))
        }
        Peer::Libdlr => {
            let api = libdlr::open(library)?;
            let is_forest = model.parent().is_some_and(|folder| folder.ends_with("xgboost_large"));
            let load = if is_forest { libdlr_forest::load } else { libdlr::load };
            Box::new(move || Ok(vec![load(api, model)?]))
        }
        Peer::Isolated => Box::new(|| {
            let runtime = Runtime::builtin().isolated(Worker::this_program());
            Ok(vec![Box::new(Model::builder().runtime(runtime).load(&Artifact::open(model)?)?)])
        }),
        Peer::Naive => Box::new(|| {
            Ok(vec![Box::new(Model::builder().allocator(Allocator::Naive).load(&Artifact::open(model)?)?)])
        }),
        Peer::TwoForks => Box::new(|| {
            let first = Model::load(model)?;
            Ok(vec![Box::new(first.fork()?), Box::new(first)])
        }),
        _ => Box::new(|| Ok(vec![Box::new(Model::load(model)?)])),
    };
    let opening = before_opening.elapsed();

    let mut engines = Engines::new();
    for request in io::stdin().lines() {
        let request = request?;
        let reply = match request.split_whitespace().collect::<Vec<_>>()[..] {
            ["ready"] => Vec::new(),
            ["opening"] => vec![opening.as_secs_f64()],
            ["load"] => {
                let start = Instant::now();
                engines = load()?;
                let loaded = start.elapsed();
                run(&mut *engines[0], inputs[0])?;
                vec![loaded.as_secs_f64(), start.elapsed().as_secs_f64()]
            }
            ["select", index] => {
                inputs = [&cases[index.parse::<usize>()?]; 2];
                Vec::new()
            }
            ["select", first, second] => {
                inputs = [&cases[first.parse::<usize>()?], &cases[second.parse::<usize>()?]];
                Vec::new()
            }
            ["outputs", index] => {
                let mut numbers = Vec::new();
                let mut collect = |output: &[f32]| numbers.extend(output.iter().copied().map(f64::from));
                engines[0].run(inputs[index.parse::<usize>()?], &mut collect)?;
                numbers
            }
            ["time", seconds] => vec![time_together(&mut engines, inputs, seconds.parse()?)?],
            ["pace", frames] => pace(&mut *engines[0], inputs, frames.parse()?)?.into(),
            ["resident"] => vec![process_status("VmRSS") as f64 * 1024.0],
            ["peak"] => vec![process_status("VmHWM") as f64 * 1024.0],
            ["buffers"] => {
                let input_bytes: usize = cases.iter().flatten().map(|input| input.as_bytes().len()).sum();
                vec![(input_bytes + tvm::largest_file_held()) as f64]
            }
            _ => bail!("unknown request {request:?}"),
        };
        println!("{}", reply.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
    }
    Ok(())
}

fn input_sets(model: &Path) -> Result<Vec<Vec<Tensor>>> {
    let floats = |shape: &[usize], seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        Tensor::new(shape, &[(); 16].map(|()| rng.f32()))
    };
    let is_named = |name: &str| model.ends_with(name) || model.ends_with(format!("relax_{name}"));
    if is_named("dense_softmax") {
        return Ok(vec![vec![floats(&[1, 16], 1)?], vec![floats(&[1, 16], 2)?]]);
    }
    if is_named("while_loop") {
        let steps = Tensor::new(&[], &[1000_i32])?;
        return Ok(vec![vec![steps.clone(), floats(&[16], 1)?], vec![steps, floats(&[16], 2)?]]);
    }
    Case::find_all(model)?.iter().map(|case| case.tensors(Role::Input)).collect()
}

fn run(engine: &mut dyn Engine, inputs: &[Tensor]) -> Result<()> {
    engine.run(inputs, &mut |output| {
        black_box(output);
    })
}

/// Seconds per run, with each engine on a thread of its own. The first keeps this thread, and with it
/// the thread pool that TVM has made for it.
fn time_together(engines: &mut Engines, inputs: Inputs, seconds: f64) -> Result<f64> {
    let (first, others) = engines.split_first_mut().context("nothing is loaded")?;
    thread::scope(|scope| {
        let others: Vec<_> =
            others.iter_mut().map(|it| scope.spawn(|| time(&mut **it, inputs, seconds))).collect();
        let mut runs_per_second = time(&mut **first, inputs, seconds)?.recip();
        for other in others {
            runs_per_second += other.join().expect("a fork does not panic")?.recip();
        }
        Ok(runs_per_second.recip())
    })
}

/// The median seconds per run, after a pair of runs that wakes threads and warms caches.
fn time(engine: &mut dyn Engine, inputs: Inputs, seconds: f64) -> Result<f64> {
    let mut time_pairs = |pairs: usize| -> Result<f64> {
        let start = Instant::now();
        inputs.iter().cycle().take(2 * pairs).try_for_each(|inputs| run(engine, inputs))?;
        Ok(start.elapsed().as_secs_f64())
    };
    let mut pairs = 1;
    while time_pairs(pairs)? < SHORTEST_SAMPLE {
        pairs *= 2;
    }
    let start = Instant::now();
    let mut samples = Vec::new();
    while samples.is_empty() || start.elapsed().as_secs_f64() < seconds {
        samples.push(time_pairs(pairs)? / (2 * pairs) as f64);
    }
    Ok(median(samples))
}

fn pace(engine: &mut dyn Engine, inputs: Inputs, frames: u32) -> Result<[f64; 2]> {
    let start = Instant::now();
    let cpu_at_start = cpu_seconds();
    let mut in_runs = 0.0;
    for (frame, inputs) in (1..=frames).zip(inputs.iter().cycle()) {
        let before = cpu_seconds();
        run(engine, inputs)?;
        in_runs += cpu_seconds() - before;
        thread::sleep((FRAME_INTERVAL * frame).saturating_sub(start.elapsed()));
    }
    let total = cpu_seconds() - cpu_at_start;
    Ok([total / start.elapsed().as_secs_f64(), 1.0 - in_runs / total])
}

/// Each thread's own clock is exact, whereas the process's lags by up to a tick for those that are running.
fn cpu_seconds() -> f64 {
    let threads = fs::read_dir("/proc/self/task").expect("/proc is readable");
    let ids = threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<libc::clockid_t>().ok());
    let seconds_of = |id: libc::clockid_t| {
        // How Linux numbers a thread's scheduler clock, which is what `pthread_getcpuclockid` gives.
        let clock = !id << 3 | 6;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes only `time`, and leaves it at zero if the thread has ended.
        unsafe { libc::clock_gettime(clock, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
    };
    ids.map(seconds_of).sum()
}

//! The built-in runtime alone: `cargo bench`. `peers` compares it with the others.

use criterion::{Criterion, criterion_main};
use dlr::{Allocator, Artifact, Model};
use dlr_testkit::{built, cases, fixture};

fn benchmarks() {
    let mut criterion = Criterion::default().configure_from_args();
    for (name, folder) in
        [("dense_softmax", fixture("dense_softmax")), ("ssd_mobilenet", built("ssd_mobilenet"))]
    {
        let artifact = Artifact::open(&folder).unwrap();
        let case = &cases(&folder)[0];
        let mut group = criterion.benchmark_group(name);
        group.sample_size(30);
        group.bench_function("load", |bencher| bencher.iter(|| Model::load(&folder).unwrap()));

        let mut model = Model::builder().load(&artifact).unwrap();
        group.bench_function("set_input", |bencher| bencher.iter(|| case.set_inputs(&mut model)));

        for allocator in [Allocator::Pooled, Allocator::Naive] {
            for threads in [1, 2] {
                let mut model =
                    Model::builder().allocator(allocator).threads(threads).load(&artifact).unwrap();
                case.set_inputs(&mut model);
                group.bench_function(format!("run/{allocator}/threads={threads}"), |bencher| {
                    bencher.iter(|| model.run().unwrap().len());
                });
            }
        }
    }
}

criterion_main!(benchmarks);

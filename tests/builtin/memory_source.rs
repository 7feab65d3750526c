//! Memory from the application's own allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dlr::{Artifact, ErrorKind, Model, Runtime, Worker};
use dlr_testkit::{check_cases, expect_error, fixture};

#[derive(Clone)]
struct Counting {
    held: Arc<AtomicUsize>,
    largest: usize,
}

// SAFETY: every block is the system's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > self.largest {
            return std::ptr::null_mut();
        }
        self.held.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.held.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn a_model_and_its_forks_take_from_the_source_and_give_all_back() {
    let source = Counting { held: Arc::default(), largest: 1 << 20 };
    let folder = fixture("dense_softmax");
    let model =
        Model::builder().memory_source(source.clone()).load(&Artifact::open(&folder).unwrap()).unwrap();
    let mut fork = model.fork().unwrap();
    expect_error(fork.input_mut::<f32>("x", &[1 << 15, 16]), ErrorKind::OutOfMemory, &["refused 2097152"]);
    check_cases(&mut fork, &folder);
    fork.input_mut::<f32>("x", &[1000, 16]).unwrap();
    fork.run().unwrap();
    assert!(source.held.load(Relaxed) >= 1000 * (16 + 8) * 4);
    drop((model, fork));
    assert_eq!(source.held.load(Relaxed), 0);
}

#[test]
fn a_worker_process_cannot_take_from_it() {
    let runtime = Runtime::builtin().isolated(Worker::this_program());
    let builder = Model::builder().runtime(runtime).memory_source(System);
    expect_error(
        builder.load(&Artifact::open(fixture("add")).unwrap()),
        ErrorKind::Unsupported,
        &["isolated"],
    );
}

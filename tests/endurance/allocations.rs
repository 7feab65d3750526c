//! A warm run with the pooled allocator asks for no memory, from anyone.
//!
//! This program defines `malloc`, its relatives and `mmap` itself, so that it sees the calls of Rust,
//! of the C library and of kernels alike.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dlr::{Allocator, Artifact, Model};
use dlr_testkit::{built, cases, fixture, fixture_names};

use crate::cap::under_cap;

static CALLS: AtomicUsize = AtomicUsize::new(0);

macro_rules! counted {
    ($($name:ident($($arg:ident: $type:ty),*) = $real:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> *mut c_void {
            unsafe extern "C" {
                fn $real($($arg: $type),*) -> *mut c_void;
            }
            CALLS.fetch_add(1, Relaxed);
            // SAFETY: this is glibc's other name for the same function.
            unsafe { $real($($arg),*) }
        }
    )*};
}

counted! {
    malloc(size: usize) = __libc_malloc;
    calloc(count: usize, size: usize) = __libc_calloc;
    realloc(old: *mut c_void, size: usize) = __libc_realloc;
    memalign(alignment: usize, size: usize) = __libc_memalign;
    mmap(at: *mut c_void, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) = mmap64;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: the caller gives a place for the result.
    unsafe {
        *result = memalign(alignment, size);
        if (*result).is_null() { libc::ENOMEM } else { 0 }
    }
}

/// The calls in five runs of each case, after one run of it to warm up.
fn calls(folder: &Path, allocator: Allocator) -> usize {
    let mut model =
        Model::builder().allocator(allocator).threads(2).load(&Artifact::open(folder).unwrap()).unwrap();
    let mut run = |case: &dlr_testkit::Case| {
        let before = CALLS.load(Relaxed);
        case.set_inputs(&mut model);
        model.run().unwrap();
        CALLS.load(Relaxed) - before
    };
    cases(folder).iter().map(|case| (0..6).map(|_| run(case)).skip(1).sum::<usize>()).sum()
}

#[test]
fn the_small_models_allocate_nothing() {
    under_cap(|| {
        assert!(calls(&fixture("add"), Allocator::Naive) >= 5, "the count sees nothing");
        // `random` has no cases, and the crate behind `cblas` allocates its own packing buffers.
        for name in fixture_names().iter().filter(|name| !["random", "cblas"].contains(&name.as_str())) {
            assert_eq!(calls(&fixture(name), Allocator::Pooled), 0, "{name}");
        }
    });
}

#[test]
fn the_real_models_allocate_nothing() {
    let folders = ["ssd_mobilenet", "ssd_mobilenet_default", "resnet18_graph", "minilm_relax"].map(built);
    under_cap(|| {
        for folder in &folders {
            assert_eq!(calls(folder, Allocator::Pooled), 0, "{}", folder.display());
        }
    });
}

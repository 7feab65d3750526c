//! Kernels that need more than the CPU has. qemu-user plays the older CPUs.
#![cfg(target_arch = "x86_64")]

use std::fs;

use dlr::{Artifact, ErrorKind, Model};
use dlr_testkit::{check_cases, copy_of, expect_error, fixture, in_own_process, link_c};

/// A library with `instruction` in a function that nothing calls, as one that dispatches by CPU has.
fn expect_refusal_on(cpu: &str, instruction: &str, extension: &str) {
    in_own_process(&[("DLR_TEST_RUNNER", &format!("qemu-x86_64 -cpu {cpu}"))], || {
        check_cases(&mut Model::load(fixture("conv")).unwrap(), fixture("conv"));

        let folder = copy_of(fixture("add"));
        let kernel = Artifact::open(&folder).unwrap().kernels()[0].name().to_owned();
        let source =
            format!("int {kernel}(void) {{ return 0; }} void fast(void) {{ __asm__(\"{instruction}\"); }}");
        fs::remove_file(folder.path().join("compiled.so")).unwrap();
        link_c(&source, &folder.path().join("compiled.so"), &[]);
        let artifact = Artifact::open(&folder).unwrap();
        expect_error(Model::builder().load(&artifact), ErrorKind::Unsupported, &[extension, "CPU check"]);
        Model::builder().cpu_check(false).load(&artifact).unwrap();
    });
}

#[test]
fn avx512_is_refused_without_it() {
    expect_refusal_on("Haswell", "vaddps %zmm0, %zmm1, %zmm2", "AVX-512");
}

#[test]
fn avx512_on_short_vectors_is_refused_too() {
    expect_refusal_on("Haswell", "vaddps %ymm16, %ymm1, %ymm2", "AVX-512");
}

#[test]
fn avx2_is_refused_without_it() {
    expect_refusal_on("SandyBridge", "vpaddd %ymm0, %ymm1, %ymm2", "AVX2");
}

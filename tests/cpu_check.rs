//! Kernels that need more than the CPU has.
#![cfg(target_arch = "x86_64")]

use dlr::{Artifact, ErrorKind, Model};
use dlr_testkit::{check_cases, copy_of, expect_error, fixture, in_own_process, link_c};

const AVX2: &str = "vpaddd %ymm0, %ymm1, %ymm2";
const AVX512: &str = "vaddps %zmm0, %zmm1, %zmm2";
const AVX512_ON_SHORT_VECTORS: &str = "vaddps %ymm16, %ymm1, %ymm2";

/// The library has `instruction` in a function that nothing calls, as one that dispatches by CPU has.
fn expect_verdict(instruction: &str, extension: &str, is_present: bool) {
    let folder = copy_of(fixture("add"));
    let kernel = Artifact::open(&folder).unwrap().kernels()[0].name().to_owned();
    let source =
        format!("int {kernel}(void) {{ return 0; }} void fast(void) {{ __asm__(\"{instruction}\"); }}");
    link_c(&source, &folder.path().join("compiled.so"), &[]);
    let artifact = Artifact::open(&folder).unwrap();
    let checked = Model::builder().load(&artifact);
    if is_present {
        checked.unwrap();
    } else {
        expect_error(checked, ErrorKind::Unsupported, &[extension, "CPU check"]);
    }
    Model::builder().cpu_check(false).load(&artifact).unwrap();
}

#[test]
fn the_verdicts_follow_this_cpu() {
    expect_verdict(AVX2, "AVX2", is_x86_feature_detected!("avx2"));
    expect_verdict(AVX512, "AVX-512", is_x86_feature_detected!("avx512f"));
}

#[test]
#[ignore = "needs qemu-x86_64; .ci/run includes it"]
fn haswell_takes_avx2_and_no_avx512() {
    in_own_process(&[("DLR_TEST_RUNNER", "qemu-x86_64 -cpu Haswell")], || {
        expect_verdict(AVX2, "AVX2", true);
        expect_verdict(AVX512, "AVX-512", false);
        expect_verdict(AVX512_ON_SHORT_VECTORS, "AVX-512", false);
    });
}

#[test]
#[ignore = "needs qemu-x86_64; .ci/run includes it"]
fn sandy_bridge_takes_baseline_kernels_and_no_avx2() {
    in_own_process(&[("DLR_TEST_RUNNER", "qemu-x86_64 -cpu SandyBridge")], || {
        check_cases(&mut Model::load(fixture("conv")).unwrap(), fixture("conv"));
        expect_verdict(AVX2, "AVX2", false);
    });
}

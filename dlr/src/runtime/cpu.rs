//! Finding x86-64 instructions that this CPU lacks, since no model declares what it needs.

use std::collections::BTreeSet;

use iced_x86::{Code, CpuidFeature, Decoder, DecoderOptions, Instruction};

use crate::value::{Result, ensure};

macro_rules! lacking {
    ($($feature:ident: $name:literal, $detected:tt;)*) => {
        [$((CpuidFeature::$feature, $name, is_x86_feature_detected!($detected)),)*]
            .into_iter()
            .filter_map(|(feature, name, is_present)| (!is_present).then_some((feature, name)))
    };
}

/// The extensions that LLVM uses in kernels, and that this CPU does not have.
fn lacking() -> Vec<(CpuidFeature, &'static str)> {
    // Without BMI1, `tzcnt` runs as `bsf`, and compilers count on that.
    let lacking = lacking! {
        SSSE3: "SSSE3", "ssse3";
        SSE4_1: "SSE4.1", "sse4.1";
        SSE4_2: "SSE4.2", "sse4.2";
        AVX: "AVX", "avx";
        AVX2: "AVX2", "avx2";
        FMA: "FMA", "fma";
        F16C: "F16C", "f16c";
        BMI2: "BMI2", "bmi2";
        AVX512F: "AVX-512 F", "avx512f";
        AVX512BW: "AVX-512 BW", "avx512bw";
        AVX512CD: "AVX-512 CD", "avx512cd";
        AVX512DQ: "AVX-512 DQ", "avx512dq";
        AVX512VL: "AVX-512 VL", "avx512vl";
        AVX512_BF16: "AVX-512 BF16", "avx512bf16";
        AVX512_FP16: "AVX-512 FP16", "avx512fp16";
        AVX512_VBMI: "AVX-512 VBMI", "avx512vbmi";
        AVX512_VBMI2: "AVX-512 VBMI2", "avx512vbmi2";
        AVX512_VNNI: "AVX-512 VNNI", "avx512vnni";
    };
    lacking.collect()
}

pub(super) fn check<'a>(sections: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let lacking = lacking();
    if lacking.is_empty() {
        return Ok(());
    }
    let mut seen = vec![false; Code::values().len()];
    let mut missing = BTreeSet::new();
    let mut instruction = Instruction::default();
    for section in sections {
        let mut decoder = Decoder::new(64, section, DecoderOptions::NONE);
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            if !std::mem::replace(&mut seen[instruction.code() as usize], true) {
                let needed = instruction.cpuid_features();
                missing.extend(
                    lacking.iter().filter(|(feature, _)| needed.contains(feature)).map(|(_, name)| *name),
                );
            }
        }
    }
    ensure!(
        missing.is_empty(),
        Unsupported,
        "the kernels use {}, which this CPU lacks; compile the model for this CPU or, if the library picks its \
         code at run time, turn the CPU check off",
        Vec::from_iter(missing).join(", ")
    );
    Ok(())
}

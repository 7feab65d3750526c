//! Reading a library's code for the extensions that it uses.
#![forbid(unsafe_code)]

use std::collections::BTreeSet;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction};

use super::extensions;
use crate::format::x86_level::level_of;
use crate::value::{Result, ensure};

/// Without BMI1, `tzcnt` runs as `bsf`, and compilers count on that.
const HARMLESS: [Code; 3] = [Code::Tzcnt_r16_rm16, Code::Tzcnt_r32_rm32, Code::Tzcnt_r64_rm64];

pub(in crate::runtime) fn check<'a>(sections: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let level = extensions::level();
    let mut missing = BTreeSet::new();
    for section in sections.filter(|code| level_of(code).is_none_or(|needed| Some(needed) > level)) {
        missing.extend(lacking_in(section));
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

fn lacking_in(code: &[u8]) -> Vec<&'static str> {
    let mut seen = vec![false; Code::values().len()];
    HARMLESS.into_iter().for_each(|code| seen[code as usize] = true);
    let mut missing = Vec::new();
    let mut instruction = Instruction::default();
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        if !std::mem::replace(&mut seen[instruction.code() as usize], true) {
            let needed = instruction.cpuid_features();
            let lacking = extensions::lacking().iter().filter(|(feature, _)| needed.contains(feature));
            missing.extend(lacking.map(|&(_, name)| name));
        }
    }
    missing
}

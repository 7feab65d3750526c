//! BLAKE2s-256 (RFC 7693), in the hexadecimal form that manifests use.
//!
//! An app's debug build compiles its dependencies without optimisation too. The `blake2` crate then
//! hashes 12 MB a second, and this, which calls next to nothing, 84. Optimised, they are alike.

use std::io::{self, BufRead, BufReader, Read};

const BLOCK: usize = 64;
const INITIAL: [u32; 8] =
    [0x6A09_E667, 0xBB67_AE85, 0x3C6E_F372, 0xA54F_F53A, 0x510E_527F, 0x9B05_688C, 0x1F83_D9AB, 0x5BE0_CD19];
/// No key, a fan-out and a depth of 1, and a digest of 32 bytes.
const PARAMETERS: u32 = 0x0101_0020;

pub(crate) fn of_chunks<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = Hasher::new();
    chunks.into_iter().for_each(|chunk| hasher.update(chunk));
    hasher.finish()
}

pub(crate) fn of_stream(source: impl Read) -> io::Result<String> {
    let mut source = BufReader::with_capacity(64 << 10, source);
    let mut hasher = Hasher::new();
    while let chunk @ [_, ..] = source.fill_buf()? {
        hasher.update(chunk);
        let len = chunk.len();
        source.consume(len);
    }
    Ok(hasher.finish())
}

struct Hasher {
    state: [u32; 8],
    /// The last block is compressed differently, so a full one waits here until more bytes come.
    block: [u8; BLOCK],
    filled: usize,
    total: u64,
}

impl Hasher {
    fn new() -> Self {
        let mut state = INITIAL;
        state[0] ^= PARAMETERS;
        Self { state, block: [0; BLOCK], filled: 0, total: 0 }
    }

    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.filled == BLOCK {
                compress(&mut self.state, &self.block, self.total, false);
                self.filled = 0;
            }
            let (taken, rest) = bytes.split_at(bytes.len().min(BLOCK - self.filled));
            self.block[self.filled..][..taken.len()].copy_from_slice(taken);
            self.filled += taken.len();
            self.total += taken.len() as u64;
            bytes = rest;
        }
    }

    fn finish(mut self) -> String {
        self.block[self.filled..].fill(0);
        compress(&mut self.state, &self.block, self.total, true);
        self.state.iter().map(|word| format!("{:08x}", word.swap_bytes())).collect()
    }
}

#[allow(clippy::manual_rotate, reason = "`rotate_right` is a call in a debug build")]
fn compress(state: &mut [u32; 8], block: &[u8; BLOCK], total: u64, is_last: bool) {
    let words: [u32; 16] = zerocopy::transmute!(*block);
    let message = if cfg!(target_endian = "little") { words } else { words.map(u32::swap_bytes) };
    let [mut a0, mut a1, mut a2, mut a3, mut b0, mut b1, mut b2, mut b3] = *state;
    let [mut c0, mut c1, mut c2, mut c3, mut d0, mut d1, mut d2, mut d3] = INITIAL;
    d0 ^= total as u32;
    d1 ^= (total >> 32) as u32;
    if is_last {
        d2 = !d2;
    }

    macro_rules! half_mix {
        ($a:ident $b:ident $c:ident $d:ident, $word:literal, $first:literal $second:literal) => {
            $a = $a.wrapping_add($b).wrapping_add(message[$word]);
            $d ^= $a;
            $d = $d >> $first | $d << const { 32 - $first };
            $c = $c.wrapping_add($d);
            $b ^= $c;
            $b = $b >> $second | $b << const { 32 - $second };
        };
    }
    macro_rules! mix {
        ($a:ident $b:ident $c:ident $d:ident, $x:literal $y:literal) => {
            half_mix!($a $b $c $d, $x, 16 12);
            half_mix!($a $b $c $d, $y, 8 7);
        };
    }
    macro_rules! rounds {
        ($([$m0:tt $m1:tt $m2:tt $m3:tt $m4:tt $m5:tt $m6:tt $m7:tt
            $m8:tt $m9:tt $m10:tt $m11:tt $m12:tt $m13:tt $m14:tt $m15:tt])*) => {$(
            mix!(a0 b0 c0 d0, $m0 $m1);
            mix!(a1 b1 c1 d1, $m2 $m3);
            mix!(a2 b2 c2 d2, $m4 $m5);
            mix!(a3 b3 c3 d3, $m6 $m7);
            mix!(a0 b1 c2 d3, $m8 $m9);
            mix!(a1 b2 c3 d0, $m10 $m11);
            mix!(a2 b3 c0 d1, $m12 $m13);
            mix!(a3 b0 c1 d2, $m14 $m15);
        )*};
    }
    rounds! {
        [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]
        [14 10 4 8 9 15 13 6 1 12 0 2 11 7 5 3]
        [11 8 12 0 5 2 15 13 10 14 3 6 7 1 9 4]
        [7 9 3 1 13 12 11 14 2 6 5 10 4 0 15 8]
        [9 0 5 7 2 4 10 15 14 1 11 12 6 8 3 13]
        [2 12 6 10 0 11 8 3 4 13 7 5 15 14 1 9]
        [12 5 1 15 14 13 4 10 0 7 6 3 9 2 8 11]
        [13 11 7 14 12 1 3 9 5 0 15 4 8 6 2 10]
        [6 15 14 9 11 3 0 8 12 2 13 7 1 4 10 5]
        [10 2 8 4 7 6 1 5 15 11 9 14 3 12 13 0]
    }

    let [s0, s1, s2, s3, s4, s5, s6, s7] = *state;
    *state = [
        s0 ^ a0 ^ c0,
        s1 ^ a1 ^ c1,
        s2 ^ a2 ^ c2,
        s3 ^ a3 ^ c3,
        s4 ^ b0 ^ d0,
        s5 ^ b1 ^ d1,
        s6 ^ b2 ^ d2,
        s7 ^ b3 ^ d3,
    ];
}

#[cfg(test)]
mod tests {
    use blake2::{Blake2s256, Digest};

    use super::*;

    #[test]
    fn it_gives_the_digest_of_the_rfc() {
        let expected = "508c5e8c327c14e2e1a72ba34eeb452f37458b209ed63a294d999b4c86675982";
        assert_eq!(of_chunks([&b"abc"[..]]), expected);
    }

    #[test]
    fn it_agrees_with_the_blake2_crate_however_the_bytes_are_split() {
        let mut random = fastrand::Rng::with_seed(7);
        for len in (0..300).chain([65_536, 200_001]) {
            let bytes: Vec<_> = (0..len).map(|_| random.u8(..)).collect();
            let expected: String =
                Blake2s256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(of_chunks(bytes.chunks(random.usize(1..150))), expected, "{len} bytes");
            assert_eq!(of_stream(&bytes[..]).unwrap(), expected, "{len} bytes");
        }
    }
}

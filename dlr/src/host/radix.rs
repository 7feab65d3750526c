//! Ordering packed keys: radix sort for long rows, selection when only the first few are wanted.
#![forbid(unsafe_code)]

/// Below this, clearing and summing the histograms costs more than comparing.
const RADIX_FROM: usize = 192;

/// Puts the `wanted` smallest of `items`, which are all different, first and in order.
pub(super) fn select<T: Ord>(items: &mut [T], wanted: usize) {
    if wanted < items.len() {
        items.select_nth_unstable(wanted);
    }
    items[..wanted].sort_unstable();
}

/// Like `select`, for items whose low halves rise. `spare` is as long as `items`.
pub(super) fn order_by_high_half(items: &mut [u64], spare: &mut [u64], wanted: usize) {
    if items.len() < RADIX_FROM || wanted < items.len() / 4 {
        return select(items, wanted);
    }
    let digit = |item: u64, pass: usize| (item >> (32 + 8 * pass)) as u8 as usize;
    let mut counts = [[0_u32; 256]; 4];
    for &item in &*items {
        (0..4).for_each(|pass| counts[pass][digit(item, pass)] += 1);
    }
    let (mut source, mut target, mut is_home) = (items, spare, true);
    for (pass, counts) in counts.iter_mut().enumerate() {
        if counts[digit(source[0], pass)] as usize == source.len() {
            continue;
        }
        counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &item in &*source {
            let next = &mut counts[digit(item, pass)];
            target[*next as usize] = item;
            *next += 1;
        }
        (source, target, is_home) = (target, source, !is_home);
    }
    if !is_home {
        target.copy_from_slice(source);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mask = [0, 0xFF, 0xFF00, 0x3_0003, 0xFF_FFFF, u32::MAX][random.usize(..6)];
            let len = random.u64(..700);
            let mut items: Vec<u64> =
                (0..len).map(|index| u64::from(random.u32(..) & mask) << 32 | index).collect();
            let (mut expected, wanted) = (items.clone(), random.usize(..=items.len()));
            expected.sort_by_key(|item| item >> 32);
            super::order_by_high_half(&mut items, &mut vec![0; len as usize], wanted);
            assert_eq!(items[..wanted], expected[..wanted]);
        }
    }
}

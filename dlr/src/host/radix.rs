//! Ordering packed keys: radix sort for long rows, selection when only the first few are wanted.
#![forbid(unsafe_code)]

/// Below this, clearing and summing the histograms costs more than comparing.
const RADIX_FROM: usize = 192;
const DIGIT_BITS: u32 = 10;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Puts the `wanted` smallest of `items`, which are all different, first and in order.
pub(super) fn select<T: Ord>(items: &mut [T], wanted: usize) {
    if wanted < items.len() {
        items.select_nth_unstable(wanted);
    }
    items[..wanted].sort_unstable();
}

/// Like `select`, for items whose low halves rise. `spare` is as long as `items`.
///
/// Two passes order the items by the top bits of the range that their high halves span. That leaves
/// few neighbours undecided, and those are compared.
pub(super) fn order_by_high_half(items: &mut [u64], spare: &mut [u64], wanted: usize) {
    if items.len() < RADIX_FROM || wanted < items.len() / 8 {
        return select(items, wanted);
    }
    let high = |item: u64| (item >> 32) as u32;
    let (least, most) = items
        .iter()
        .fold((u32::MAX, 0), |(least, most), &item| (least.min(high(item)), most.max(high(item))));
    let Some(top_bit) = (most - least).checked_ilog2() else { return };
    let shift = (top_bit + 1).saturating_sub(2 * DIGIT_BITS);
    let prefix = |item: u64| ((high(item) - least) >> shift) as usize;

    let mut low_counts = [0; DIGITS];
    let mut high_counts = [0; DIGITS];
    for &item in &*items {
        low_counts[prefix(item) % DIGITS] += 1;
        high_counts[prefix(item) / DIGITS % DIGITS] += 1;
    }
    distribute(items, spare, &mut low_counts, prefix);
    distribute(spare, items, &mut high_counts, |item| prefix(item) / DIGITS);

    let mut done = 0;
    while let Some(step) = items[done..].windows(2).position(|pair| pair[0] > pair[1]) {
        let at = done + step;
        let shared = prefix(items[done + step]);
        let start = at - items[..at].iter().rev().take_while(|&&item| prefix(item) == shared).count();
        done = at + items[at..].iter().take_while(|&&item| prefix(item) == shared).count();
        items[start..done].sort_unstable();
    }
}

/// One stable pass, given how many items have each digit.
fn distribute(source: &[u64], target: &mut [u64], counts: &mut [u32; DIGITS], digit: impl Fn(u64) -> usize) {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for &item in source {
        let next = &mut counts[digit(item) % DIGITS];
        target[*next as usize] = item;
        *next += 1;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mask = [0, 0xFF, 0xFF00, 0x3_0003, 0xFF_FFFF, 0x8000_00FF, u32::MAX][random.usize(..7)];
            let len = random.u64(..700);
            let mut items: Vec<u64> =
                (0..len).map(|index| u64::from(random.u32(..) & mask) << 32 | index).collect();
            let mut expected = items.clone();
            let wanted = random.usize(..=items.len());
            expected.sort_by_key(|item| item >> 32);
            super::order_by_high_half(&mut items, &mut vec![0; len as usize], wanted);
            assert_eq!(items[..wanted], expected[..wanted]);
        }
    }
}

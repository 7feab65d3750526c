//! Numbers in text, read as C's `strtof` reads them, since that is what DLR's models have been fed.

/// The number that `text` begins with, unless there is none or it is out of the range of `f32`.
pub(super) fn leading_float(text: &str) -> Option<f32> {
    let text = text.trim_start_matches(is_space);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let magnitude = if strip_word(unsigned, "inf").is_some() {
        f32::INFINITY
    } else if strip_word(unsigned, "nan").is_some() {
        f32::NAN
    } else if let Some(digits) = strip_word(unsigned, "0x").and_then(|rest| Digits::read(rest, 16, "p")) {
        hexadecimal(&digits)?
    } else {
        decimal(unsigned)?
    };
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// C's `isspace`, which unlike Rust's counts the vertical tab.
pub(super) fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r')
}

/// What follows `word`, in either case.
pub(super) fn strip_word<'t>(text: &'t str, word: &str) -> Option<&'t str> {
    text.split_at_checked(word.len())
        .filter(|(head, _)| head.eq_ignore_ascii_case(word))
        .map(|(_, rest)| rest)
}

struct Digits<'t> {
    whole: &'t str,
    fraction: &'t str,
    exponent: i32,
    /// Of all three, as they were written.
    len: usize,
}

impl<'t> Digits<'t> {
    fn read(text: &'t str, radix: u32, exponent_mark: &str) -> Option<Self> {
        let (whole, rest) = split_digits(text, radix);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), |rest| split_digits(rest, radix));
        let (exponent, rest) = strip_word(rest, exponent_mark).and_then(split_exponent).unwrap_or((0, rest));
        let len = text.len() - rest.len();
        (!whole.is_empty() || !fraction.is_empty()).then_some(Self { whole, fraction, exponent, len })
    }

    fn values(&self) -> impl Iterator<Item = u32> {
        self.whole.chars().chain(self.fraction.chars()).filter_map(|digit| digit.to_digit(16))
    }
}

fn split_digits(text: &str, radix: u32) -> (&str, &str) {
    text.split_at(text.find(|character: char| !character.is_digit(radix)).unwrap_or(text.len()))
}

fn split_exponent(text: &str) -> Option<(i32, &str)> {
    let (digits, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text), 10);
    let magnitude = digits.parse().unwrap_or(i32::MAX);
    (!digits.is_empty()).then_some((if text.starts_with('-') { -magnitude } else { magnitude }, rest))
}

fn decimal(text: &str) -> Option<f32> {
    let digits = Digits::read(text, 10, "e")?;
    let value: f32 = text[..digits.len].parse().ok()?;
    (value.is_normal() || digits.values().all(|digit| digit == 0)).then_some(value)
}

fn hexadecimal(digits: &Digits) -> Option<f32> {
    // Few enough bits for an f64, so that the only rounding is the last. Further digits just break ties.
    let mut mantissa = 0_u64;
    let mut exponent = i64::from(digits.exponent) - 4 * digits.fraction.len() as i64;
    for digit in digits.values() {
        if mantissa < 1 << 48 {
            mantissa = mantissa << 4 | u64::from(digit);
        } else {
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    let scale = f64::from_bits(((exponent.clamp(-500, 500) + 1023) as u64) << 52);
    let exact = mantissa as f64 * scale;
    let value = exact as f32;
    (value.is_normal() || f64::from(value) == exact).then_some(value)
}

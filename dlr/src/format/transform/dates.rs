//! Dates and times in text, as the seven numbers that DLR makes of them.
//!
//! DLR tries patterns with glibc's `strptime` on one record, so text that fits none keeps whatever the
//! failed attempts had read. That is kept here, or a model would answer otherwise than it has.

use super::numbers::{is_space, strip_word};

/// Weekday from Monday as 1, year, hour, minute, second, month and ISO week.
pub(super) const FEATURES: usize = 7;

/// Each need only match the start of the text, so DLR's further ones, with a zone, would add nothing.
const DATED: [&str; 6] = [
    "%h %dth, %Y, %I:%M:%S%p",
    "%h %dth, %Y, %I:%M%p",
    "%h %dth, %Y, %I%p",
    "%Y-%m-%d %I:%M:%S%p",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d",
];
const BARE_TIME: &str = "%H:%M:%S";

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const SECONDS_IN_A_DAY: i64 = 24 * 60 * 60;
const SUNDAY: i64 = 7;

/// `today`, in days since 1970, is the date of a bare time.
pub(super) fn features(text: &str, today: i64) -> [f32; FEATURES] {
    let mut record = Record { year: 1900, month: 1, day: 0, hour: 0, minute: 0, second: 0 };
    let weekday = if DATED.iter().any(|pattern| record.read(text, pattern).is_some()) {
        weekday_of(record.date())
    } else if record.read(text, BARE_TIME).is_some() {
        record.set_date(today);
        weekday_of(today)
    } else {
        SUNDAY
    };
    let Record { year, month, hour, minute, second, .. } = record;
    // A week belongs to the year of its Thursday. A leap second counts as the next minute.
    let thursday = record.date() + 4 - weekday + ((hour * 60 + minute) * 60 + second) / SECONDS_IN_A_DAY;
    let week = (thursday - first_of(year_of(thursday), 1)) / 7 + 1;
    [weekday, year, hour, minute, second, month, week].map(|number| number as f32)
}

struct Record {
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    minute: i64,
    second: i64,
}

impl Record {
    fn read(&mut self, mut text: &str, pattern: &str) -> Option<()> {
        let mut pattern = pattern.chars();
        while let Some(expected) = pattern.next() {
            text = match expected {
                '%' => self.read_field(text, pattern.next()?)?,
                ' ' => text.trim_start_matches(is_space),
                _ => text.strip_prefix(expected)?,
            };
        }
        Some(())
    }

    /// Returns the rest of the text.
    fn read_field<'t>(&mut self, text: &'t str, letter: char) -> Option<&'t str> {
        match letter {
            'Y' => read_number(text, 0, 9999, &mut self.year),
            'm' => read_number(text, 1, 12, &mut self.month),
            'd' => read_number(text, 1, 31, &mut self.day),
            'H' => read_number(text, 0, 23, &mut self.hour),
            'I' => read_number(text, 1, 12, &mut self.hour).inspect(|_| self.hour %= 12),
            'M' => read_number(text, 0, 59, &mut self.minute),
            'S' => read_number(text, 0, 61, &mut self.second),
            'p' => strip_word(text, "pm").inspect(|_| self.hour += 12).or_else(|| strip_word(text, "am")),
            _ => (1..).zip(MONTHS).find_map(|(month, name)| {
                strip_word(text, name)
                    .or_else(|| strip_word(text, &name[..3]))
                    .inspect(|_| self.month = month)
            }),
        }
    }

    /// In days since 1970. A day past the end of its month runs into the next.
    fn date(&self) -> i64 {
        first_of(self.year, self.month) + self.day - 1
    }

    fn set_date(&mut self, date: i64) {
        self.year = year_of(date);
        self.month = (1..=12).rfind(|&month| first_of(self.year, month) <= date).unwrap_or(1);
        self.day = date - first_of(self.year, self.month) + 1;
    }
}

/// Takes digits for as long as one more could still be in range.
fn read_number<'t>(text: &'t str, least: i64, most: i64, field: &mut i64) -> Option<&'t str> {
    let text = text.trim_start_matches(is_space);
    let mut value = 0;
    let mut len = 0;
    for digit in text.bytes().take(most.ilog10() as usize + 1).take_while(u8::is_ascii_digit) {
        if value * 10 > most {
            break;
        }
        value = value * 10 + i64::from(digit - b'0');
        len += 1;
    }
    (len > 0 && (least..=most).contains(&value)).then(|| {
        *field = value;
        &text[len..]
    })
}

/// The first day of a month, in days since 1970.
fn first_of(year: i64, month: i64) -> i64 {
    const FIRST_OF_MARCH_IN_YEAR_0: i64 = -719_468;
    // Years that begin in March have their leap day last.
    let (years, months) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
    FIRST_OF_MARCH_IN_YEAR_0 + 365 * years + leap_days + (153 * months + 2) / 5
}

fn year_of(date: i64) -> i64 {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let mut year = 1971 + (date * 400).div_euclid(DAYS_IN_400_YEARS);
    while first_of(year, 1) > date {
        year -= 1;
    }
    year
}

fn weekday_of(date: i64) -> i64 {
    // 1970 began on a Thursday.
    (date + 3).rem_euclid(7) + 1
}

//! Dates and times in text, as the seven numbers that a `DateTime` transform makes of them.
//!
//! Such a model was trained on what Python's `dateutil` parsed from its cells. DLR tries a few
//! patterns on the start of a cell and keeps whatever they matched. Here the whole cell must be an
//! unambiguous date.

use std::ops::RangeInclusive;

use super::calendar::{date_of, month_of, week_of, weekday_of, year_of};
use super::numbers::strip_word;
use super::table::means_missing;

/// The number of features: weekday from Monday as 1, year, hour, minute, second, month and ISO
/// week.
pub(super) const FEATURES: usize = 7;

/// The features that DLR produces for an empty cell.
const MISSING: [f32; FEATURES] = [7.0, 1900.0, 0.0, 0.0, 0.0, 1.0, 52.0];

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
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Hour, minute and second.
type Time = [i64; 3];

/// Returns the features of `text`, or `None` if it is not a valid date or time. `today` is the date
/// of a time without one.
pub(super) fn features(text: &str, today: i64) -> Option<[f32; FEATURES]> {
    let text = text.trim();
    if means_missing(text) {
        return Some(MISSING);
    }
    let bare_time = || Some((today, Scanner(text).time_to_end(false)?));
    let (date, [hour, minute, second]) = Scanner(text).date_and_time().or_else(bare_time)?;
    let numbers = [weekday_of(date), year_of(date), hour, minute, second, month_of(date), week_of(date)];
    Some(numbers.map(|number| number as f32))
}

/// A cursor over the unread text. Each method consumes what it names from the front.
struct Scanner<'t>(&'t str);

impl Scanner<'_> {
    fn date_and_time(mut self) -> Option<(i64, Time)> {
        let weekday = self.attempt(|it| it.name(&WEEKDAYS));
        self.separator();
        let date = self.attempt(Self::numeric_date).or_else(|| self.attempt(Self::written_date))?;
        if weekday.is_some_and(|weekday| weekday != weekday_of(date)) || year_of(date) == 0 {
            return None;
        }
        if self.0.is_empty() {
            return Some((date, [0; 3]));
        }
        let is_iso = self.word("t");
        if !is_iso && !self.separator() {
            return None;
        }
        self.word("at ");
        Some((date, self.time_to_end(is_iso)?))
    }

    /// Reads a date in digits. The year must come first, since `03/05/2024` could be in March or in
    /// May.
    fn numeric_date(&mut self) -> Option<i64> {
        if let Some(digits) = self.number(8..=8) {
            return date_of(digits / 10_000, digits / 100 % 100, digits % 100);
        }
        let year = self.number(4..=4)?;
        let mark = ["-", "/", "."].into_iter().find(|mark| self.word(mark))?;
        let month = self.number(1..=2)?;
        self.word(mark).then_some(())?;
        date_of(year, month, self.number(1..=2)?)
    }

    /// Reads a date with the month's name, before or after the day.
    fn written_date(&mut self) -> Option<i64> {
        let early_month = self.attempt(|it| it.name(&MONTHS));
        self.date_separator();
        let day = self.number(1..=2)?;
        // Any ordinal ending is accepted, since DLR's own format has `th` after every day.
        ["st", "nd", "rd", "th"].into_iter().find(|ending| self.word(ending));
        self.date_separator();
        let month = early_month.or_else(|| {
            self.word("of ");
            self.name(&MONTHS)
        })?;
        self.date_separator();
        date_of(self.number(4..=4)?, month, day)
    }

    /// Reads a time that only a time zone may follow. After ISO's `T` it may lack its colons or its
    /// minutes.
    fn time_to_end(mut self, is_iso: bool) -> Option<Time> {
        let mut fields = vec![self.number(1..=2).or_else(|| self.leading_pair().filter(|_| is_iso))?];
        while fields.len() < 3 {
            let field = if self.word(":") { Some(self.number(1..=2)?) } else { self.leading_pair() };
            let Some(field) = field else { break };
            fields.push(field);
        }
        // A fraction is skipped, since the model takes whole seconds.
        if fields.len() == 3 && (self.word(".") || self.word(",")) {
            self.0 = self.0.strip_prefix(is_digit)?.trim_start_matches(is_digit);
        }
        self.0 = self.0.trim_start();
        let hour = match fields[0] {
            hour @ 0..=12 if self.word("am") || self.word("a.m.") => hour % 12,
            hour @ 1..=23 if self.word("pm") || self.word("p.m.") => hour % 12 + 12,
            hour @ 0..=23 if is_iso || fields.len() > 1 => hour,
            _ => return None,
        };
        fields.resize(3, 0);
        let time = [hour, fields[1], fields[2]];
        // Second 60 is a leap second.
        (time[1] < 60 && time[2] <= 60 && self.only_a_zone_remains()).then_some(time)
    }

    /// Whether the rest is empty or a time zone. The zone is ignored, since the model was trained
    /// on the time of day as written.
    fn only_a_zone_remains(mut self) -> bool {
        self.0 = self.0.trim_start();
        let (name, rest) =
            self.0.split_at(self.0.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(self.0.len()));
        let is_abbreviation = (3..=4).contains(&name.len())
            && name.ends_with('T')
            && name.bytes().all(|it| it.is_ascii_uppercase());
        if is_abbreviation || ["z", "utc", "gmt"].iter().any(|known| known.eq_ignore_ascii_case(name)) {
            self.0 = rest.trim_start();
        }
        if self.word("+") || self.word("-") {
            let hours = self.number(1..=2).or_else(|| self.leading_pair());
            let minutes = if self.word(":") || !self.0.is_empty() { self.number(2..=2) } else { Some(0) };
            if !matches!((hours, minutes), (Some(0..24), Some(0..60))) {
                return false;
            }
        }
        self.0.is_empty()
    }

    /// Reads one of `names`, whole or abbreviated to three letters or more, and returns its
    /// position from 1.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let (word, rest) =
            self.0.split_at(self.0.find(|it: char| !it.is_alphabetic()).unwrap_or(self.0.len()));
        let index = names.iter().position(|name| word.len() >= 3 && strip_word(name, word).is_some())?;
        self.0 = rest.strip_prefix('.').unwrap_or(rest);
        Some(index as i64 + 1)
    }

    /// Reads a run of digits whose length is in `counts`.
    fn number(&mut self, counts: RangeInclusive<usize>) -> Option<i64> {
        let count = self.0.len() - self.0.trim_start_matches(is_digit).len();
        self.digits(count, counts.contains(&count))
    }

    /// Reads the next two digits of a time that has no colons.
    fn leading_pair(&mut self) -> Option<i64> {
        let count = self.0.len() - self.0.trim_start_matches(is_digit).len();
        self.digits(2, count > 0 && count.is_multiple_of(2))
    }

    fn digits(&mut self, count: usize, is_wanted: bool) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(count).filter(|_| is_wanted)?;
        self.0 = rest;
        digits.parse().ok()
    }

    /// Takes `word`, in either case, and says whether it was there.
    fn word(&mut self, word: &str) -> bool {
        strip_word(self.0, word).inspect(|rest| self.0 = rest).is_some()
    }

    /// Takes spaces with one comma at most among them, and says whether there were any.
    fn separator(&mut self) -> bool {
        let len = self.0.len();
        self.0 = self.0.trim_start();
        self.word(",");
        self.0 = self.0.trim_start();
        self.0.len() < len
    }

    fn date_separator(&mut self) {
        if !self.word("-") && !self.word("/") {
            self.separator();
        }
    }

    /// Runs `read`, and consumes nothing if it fails.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = Self(self.0);
        let found = read(&mut ahead)?;
        *self = ahead;
        Some(found)
    }
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

//! Numbers and dates in a table's cells, against the C library's functions that DLR reads them with.

use std::ffi::{CStr, CString};
use std::{io, mem, ptr};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::tables::with_columns;

const PATTERNS: [&CStr; 10] = [
    c"%h %dth, %Y, %I:%M:%S%p",
    c"%h %dth, %Y, %I:%M%p",
    c"%h %dth, %Y, %I%p",
    c"%Y-%m-%d %I:%M:%S%p",
    c"%Y-%m-%d %H:%M:%S+%Z",
    c"%Y-%m-%d %H:%M:%S-%Z ",
    c"%Y-%m-%d %H:%M:%S",
    c"%Y-%m-%d",
    c"%H:%M:%S+00",
    c"%H:%M:%S",
];

fn encode(transform: Value, cells: &[String]) -> Vec<f32> {
    let rows: Vec<_> = cells.iter().map(|cell| [cell]).collect();
    with_columns(json!([transform])).encode_table(json!(rows).to_string()).unwrap()[0].to_vec().unwrap()
}

fn by_strtof(text: &str) -> f32 {
    let text = CString::new(text).unwrap();
    let mut end = ptr::null_mut();
    // SAFETY: the text is a C string, and `errno` is this thread's.
    let value = unsafe {
        *libc::__errno_location() = 0;
        libc::strtof(text.as_ptr(), &mut end)
    };
    let is_out_of_range = io::Error::last_os_error().raw_os_error() == Some(libc::ERANGE);
    if is_out_of_range || end.cast_const() == text.as_ptr() { f32::NAN } else { value }
}

fn by_strptime(text: &str) -> [f32; 7] {
    let text = CString::new(text).unwrap();
    // SAFETY: zeros are a valid `tm`, and each call gets C strings and that record.
    unsafe {
        let mut tm: libc::tm = mem::zeroed();
        let read =
            |pattern: &CStr, tm: &mut _| !libc::strptime(text.as_ptr(), pattern.as_ptr(), tm).is_null();
        let matched = PATTERNS.into_iter().find(|pattern| read(pattern, &mut tm));
        if let Some(pattern) = matched.filter(|pattern| pattern.to_bytes().starts_with(b"%H")) {
            libc::localtime_r(&libc::time(ptr::null_mut()), &mut tm);
            read(pattern, &mut tm);
        }
        let weekday = (tm.tm_wday + 6) % 7 + 1;
        let mut thursday = libc::tm { tm_mday: tm.tm_mday + 4 - weekday, ..tm };
        libc::timegm(&mut thursday);
        let week = thursday.tm_yday / 7 + 1;
        [weekday, tm.tm_year + 1900, tm.tm_hour, tm.tm_min, tm.tm_sec, tm.tm_mon + 1, week]
            .map(|it| it as f32)
    }
}

#[test]
fn numbers_are_read_as_strtof_reads_them() {
    let pieces = [
        "0",
        "1",
        "5",
        "9",
        "00",
        "16777217",
        "999999999999",
        ".",
        ".",
        "e",
        "E-",
        "e+",
        "e38",
        "e-45",
        "-",
        "+",
        " ",
        "\u{b}",
        "0x",
        "0X1",
        "f",
        "ffffff8",
        "0000000000001",
        "p",
        "p-",
        "p127",
        "p-140",
        "inf",
        "INFINITY",
        "nan",
        ",",
        "é",
    ];
    let mut random = Rng::with_seed(1);
    let cell = |_| (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
    let cells: Vec<String> = (0..20_000).map(cell).collect();
    for (cell, found) in cells.iter().zip(encode(json!({ "Type": "Float" }), &cells)) {
        let expected = by_strtof(cell);
        let is_same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
        assert!(is_same, "{cell:?}: expected {expected:e}, found {found:e}");
    }
}

#[test]
fn dates_are_read_as_strptime_reads_them() {
    let mut random = Rng::with_seed(2);
    let cell = |_| {
        let name = random.choice(["Jan", "february", "MAY", "Sept", "Dec"]).unwrap();
        let suffix = random.choice(["am", "PM", " pm", "", "+00", "-07 ", ".5"]).unwrap();
        // Within what a `time_t` of 32 bits can hold.
        let year = random.u32(1903..2037);
        let [month, day, hour, minute, second] = [14, 33, 26, 62, 64].map(|end| random.u32(..end));
        let mut cell = match random.u32(..7) {
            0 => format!("{name} {day}th, {year}, {hour}:{minute:02}:{second:02}{suffix}"),
            1 => format!("{name}  {day}th,{year}, {hour}:{minute}{suffix}"),
            2 => format!("{name} {day}th, {year}, {hour}{suffix}"),
            3 => format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{suffix}"),
            4 => format!(" {year}-{month}-{day}T{hour}:{minute}:{second}"),
            5 => format!("{year}-{month}-{day} 23:59:{}", 59 + second % 3),
            _ => return format!("{}:{}:{}{suffix}", hour % 24, minute % 60, second % 60),
        };
        if cell.starts_with(|first: char| first.is_ascii_digit()) && random.bool() {
            cell.truncate(random.usize(4..=cell.len()));
        }
        cell
    };
    // Text whose year is never reached stays in 1900, which 32 bits cannot.
    let is_in_reach = |cell: &String| size_of::<libc::time_t>() > 4 || by_strptime(cell)[1] > 1900.0;
    let cells: Vec<_> = (0..5_000).map(cell).filter(is_in_reach).collect();
    let encode_all = || encode(json!({ "Type": "DateTime", "DateCol": [0] }), &cells);
    let before = encode_all();
    let expected: Vec<_> = cells.iter().map(|cell| by_strptime(cell)).collect();
    // Midnight may have come in between.
    let after = encode_all();
    for (index, expected) in expected.iter().enumerate() {
        let found = [&before, &after].map(|all| &all[7 * index..][..7]);
        assert!(found.contains(&&expected[..]), "{:?}: expected {expected:?}, found {found:?}", cells[index]);
    }
}

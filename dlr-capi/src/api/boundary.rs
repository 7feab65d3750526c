//! What every function does: find its model, stop a panic, and turn an error into -1 and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Result, anyhow};

use super::turns::Shared;
use crate::foreign::{arguments, cancellation};
use crate::served::model::Served;

/// A `DLRModelHandle *`.
pub type Handle = *mut *mut Shared;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// What `body` returns, or -1.
pub fn number(body: impl FnOnce() -> Result<c_int>) -> c_int {
    let outcome = cancellation::put_off(|| panic::catch_unwind(AssertUnwindSafe(body)));
    let outcome = outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Err(anyhow!("a bug in dlr: {}", text.unwrap_or("it panicked")))
    });
    outcome.unwrap_or_else(|error| {
        // A thread that is ending has nowhere to keep it.
        let _ = LAST_ERROR.try_with(|message| message.replace(ascii(&error.to_string())));
        -1
    })
}

pub fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    number(|| body().map(|()| 0))
}

pub unsafe fn with_model(handle: Handle, body: impl FnOnce(&mut Served) -> Result<()>) -> c_int {
    status(|| {
        // SAFETY: a handle is null, or a model that `Create...` made and nothing has deleted.
        let model = unsafe { arguments::items(handle, 1, "the handle's address")?[0].as_ref() };
        let model =
            model.context("the handle is null: its model has not been created, or has been deleted")?;
        body(&mut *model.take()?)
    })
}

/// Writes what `ask` says of the model to `target`.
pub unsafe fn answer<T>(handle: Handle, target: *mut T, ask: impl FnOnce(&mut Served) -> Result<T>) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe { with_model(handle, |model| arguments::write(target, ask(model)?)) }
}

pub unsafe fn write_size(dims: &[i64], elements: *mut i64, rank: *mut c_int) -> Result<()> {
    let count = crate::served::port::element_count(dims)?;
    // SAFETY: passed on to the caller.
    unsafe { arguments::write(elements, count).and(arguments::write(rank, dims.len().try_into()?)) }
}

/// DLR's Python wrapper decodes a message as ASCII, and names and paths can hold anything.
fn ascii(text: &str) -> CString {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            ' '..='~' | '\n' => escaped.push(character),
            _ => escaped.extend(character.escape_unicode()),
        }
    }
    CString::new(escaped).unwrap_or_default()
}

//! Small helpers for results.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Makes an incomplete result of a panic, so that the measures before and after it keep theirs.
pub fn attempt(measure: impl FnOnce() -> Value) -> Value {
    catch_unwind(AssertUnwindSafe(measure)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        json!({"complete": false, "error": text.unwrap_or("it panicked")})
    })
}

//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    wait_some(what, || condition().then_some(()));
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn wait_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}

/// Checks again and again that something does not happen. A slow machine makes this weaker, never red.
#[track_caller]
pub fn holds_for(seconds: u64, what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(seconds) {
        assert!(condition(), "this stopped being true: {what}");
        sleep(Duration::from_millis(200));
    }
}

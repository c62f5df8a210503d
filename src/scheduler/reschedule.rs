//! When a failed allocation is replaced.

use crate::model::{DelayFunction, Duration, ReschedulePolicy, Retries, Timestamp};
use crate::state::Alloc;

/// When to replace `failed`, and the history for its replacement to carry. `None` means never.
///
/// It depends on the time of the failure and not on the present, so "never" stays never.
pub(crate) fn next_retry(failed: &Alloc, policy: &ReschedulePolicy) -> Option<(Timestamp, Retries)> {
    let failed_at = failed.ended_at();
    let before = failed.spec().retries.clone().unwrap_or_default();
    let (window_start, in_window) = if before.in_window > 0 && failed_at.since(before.window_start) < policy.interval {
        (before.window_start, before.in_window)
    } else {
        (failed_at, 0)
    };
    if !policy.unlimited && in_window >= policy.attempts {
        return None;
    }
    let ran_long = failed_at.since(failed.object.metadata.creation_timestamp) >= policy.interval;
    let in_a_row = if ran_long { 0 } else { before.in_a_row };
    let retries =
        Retries { in_a_row: in_a_row.saturating_add(1), window_start, in_window: in_window.saturating_add(1) };
    Some((failed_at + delay(policy, in_a_row), retries))
}

fn delay(policy: &ReschedulePolicy, earlier_failures: u32) -> Duration {
    let steps = earlier_failures.min(90);
    let factor = match policy.delay_function {
        DelayFunction::Constant => 1,
        DelayFunction::Exponential => 2u64.saturating_pow(steps),
        DelayFunction::Fibonacci => {
            (0..steps).fold((1u64, 1u64), |(this, next), _| (next, this.saturating_add(next))).0
        }
    };
    Duration::from_millis(policy.delay.as_millis().saturating_mul(factor)).min(policy.max_delay.max(policy.delay))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_by_their_function_up_to_the_limit() {
        let seconds = |delay_function| {
            let policy = ReschedulePolicy { delay_function, ..ReschedulePolicy::default() };
            [0, 1, 2, 3, 4, u32::MAX].map(|failures| delay(&policy, failures).as_millis() / 1000)
        };
        assert_eq!(seconds(DelayFunction::Constant), [30; 6]);
        assert_eq!(seconds(DelayFunction::Exponential), [30, 60, 120, 240, 480, 3600]);
        assert_eq!(seconds(DelayFunction::Fibonacci), [30, 30, 60, 90, 150, 3600]);
    }
}

//! The wall clock. The layers above this one are handed the time instead.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::model::Timestamp;

pub(crate) fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_millis(i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX))
}

//! Cron lines and time zones.

/// Why a cron line cannot be used.
pub(crate) fn check_schedule(_line: &str) -> Result<(), String> {
    Ok(()) // SKELETON
}

/// Why a time zone's name cannot be used.
pub(crate) fn check_time_zone(_name: &str) -> Result<(), String> {
    Ok(()) // SKELETON
}

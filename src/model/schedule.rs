//! Cron lines and time zones.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::TimeZone;

use super::{Periodic, Timestamp};

const LONGEST_LINE: usize = 256;

/// Why a cron line cannot be used.
pub(crate) fn check_schedule(line: &str) -> Result<(), String> {
    if ever_fires(&parse(line)?, &TimeZone::UTC) {
        Ok(())
    } else {
        Err(format!("{line:?} never fires: no date matches it"))
    }
}

/// A search goes on until a fixed year. Starting 40 before it is quick, and meets every shape of year.
fn ever_fires(line: &Cron, zone: &TimeZone) -> bool {
    let start = jiff::civil::date(croner::YEAR_UPPER_LIMIT as i16 - 40, 1, 1).to_zoned_datetime(zone.clone());
    start.is_ok_and(|start| line.find_next_occurrence(&start, true).is_ok())
}

/// Why a time zone's name cannot be used.
pub(crate) fn check_time_zone(name: &str) -> Result<(), String> {
    zone(name).map(drop)
}

fn parse(line: &str) -> Result<Cron, String> {
    if line.len() > LONGEST_LINE || !line.is_ascii() {
        return Err(format!("a cron line has at most {LONGEST_LINE} characters, all of them ASCII"));
    }
    let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    parser.parse(line).map_err(|error| {
        let why = match line.split_whitespace().count() {
            5 | 6 => error.to_string(),
            _ => "write minute, hour, day, month and weekday, perhaps after seconds".into(),
        };
        format!("{line:?} is not a cron line such as \"30 2 * * *\" or \"@hourly\": {why}")
    })
}

fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let name: String = name.chars().take(64).collect();
        format!("{name:?} is not an IANA time zone such as \"Europe/Berlin\" or \"UTC\"")
    })
}

/// The times at which a periodic job is due, all of them whole seconds.
pub(crate) struct Schedule {
    lines: Vec<Cron>,
    zone: TimeZone,
}

impl Schedule {
    pub fn of(periodic: &Periodic) -> Result<Self, String> {
        let zone = zone(&periodic.time_zone)?;
        let mut lines: Vec<Cron> = periodic.schedules.iter().map(|line| parse(line)).collect::<Result<_, _>>()?;
        // A line that matches only what daylight saving skips would be searched for over thousands of years.
        lines.retain(|line| ever_fires(line, &zone));
        Ok(Self { lines, zone })
    }

    /// The first that is later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = jiff::Timestamp::from_second(time.unix_millis().div_euclid(1000))
            .ok()?
            .to_zoned_datetime(self.zone.clone());
        let next = self.lines.iter().filter_map(|line| line.find_next_occurrence(&start, false).ok());
        next.map(|next| Timestamp::from_unix_millis(next.timestamp().as_millisecond()))
            .filter(|next| *next > time)
            .min()
    }

    /// The last that is later than `after` and not later than `until`.
    ///
    /// It bisects with [`Self::next_after`], so the two agree, and a year of missed seconds costs some 35 steps.
    pub fn latest_between(&self, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let due_after = |time: Timestamp| self.next_after(time).filter(|next| *next <= until);
        let (mut latest, mut none_after) = (due_after(after)?, until);
        while let Some(later) = due_after(latest) {
            let middle = Timestamp::from_unix_millis(later.unix_millis().midpoint(none_after.unix_millis()));
            match due_after(middle) {
                Some(found) => latest = found.max(later),
                None => (latest, none_after) = (later, middle),
            }
        }
        Some(latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Duration;

    #[test]
    fn a_bad_line_or_zone_says_why() {
        for line in ["30 2 * * *", "@weekly", "*/5 * * * * *", "15 2 * * MON-FRI", "0 0 29 2 *", "0 0 * 2 1#5"] {
            assert_eq!(check_schedule(line), Ok(()), "{line}");
        }
        for (line, why) in [
            ("", "write minute"),
            ("* * * *", "write minute"),
            ("0 0 0 1 1 * 2020", "write minute"),
            ("@reboot", "not a cron line"),
            ("61 * * * *", "not a cron line"),
            ("*/0 * * * *", "not a cron line"),
            ("0 0 30 2 *", "never fires"),
            ("0 0 31 4,6 *", "never fires"),
            ("é * * * *", "ASCII"),
        ] {
            assert!(check_schedule(line).is_err_and(|error| error.contains(why)), "{line}: {:?}", check_schedule(line));
        }
        assert_eq!(["UTC", "Europe/Lisbon"].map(check_time_zone), [Ok(()), Ok(())]);
        for name in ["", "Mars/Olympus", "Etc/Unknown", "../etc/passwd"] {
            assert!(check_time_zone(name).is_err(), "{name}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_line_panics(line in "([0-9*/,LW#?+-]{1,4} ){4,5}[0-9*/,L#?+-]{1,4}") {
            let _ = check_schedule(&line);
        }

        #[test]
        fn the_latest_missed_time_is_the_one_that_stepping_reaches(
            day in proptest::sample::select(vec!["2030-03-10T04:00:00Z", "2030-11-03T03:00:00Z"]),
            line in proptest::sample::select(vec!["*/20 * * * *", "30 1,2 * * *", "0 2 * * *", "0 */2 * * *"]),
            start in 0..18_000_000u64,
            length in 0..18_000_000u64,
        ) {
            let schedule = Schedule { lines: vec![parse(line).unwrap()], zone: zone("America/New_York").unwrap() };
            let after = day.parse::<Timestamp>().unwrap() + Duration::from_millis(start);
            let until = after + Duration::from_millis(length);
            let steps = std::iter::successors(schedule.next_after(after), |time| schedule.next_after(*time));
            assert_eq!(schedule.latest_between(after, until), steps.take_while(|time| *time <= until).last());
        }
    }
}

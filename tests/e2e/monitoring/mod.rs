//! What an operator watches: metrics, alerts, logs and probes.

mod logs;
mod metrics;
mod probes;
mod rules;

use std::collections::BTreeMap;
use std::process::Command;

use crate::harness::*;

const SLEEP: &str = "exec sleep 600";

/// One answer to `GET /metrics`.
struct Scrape {
    text: String,
    /// By name and labels, as they are written.
    series: BTreeMap<String, f64>,
}

impl Scrape {
    #[track_caller]
    fn of(daemon: &Daemon) -> Self {
        Self::by(http(), &daemon.url())
    }

    #[track_caller]
    fn by(client: &reqwest::blocking::Client, url: &str) -> Self {
        let text = client.get(format!("{url}/metrics")).send().unwrap().error_for_status().unwrap().text().unwrap();
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
        Self { series: samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect(), text }
    }

    /// The sum of the series of `NAME LABEL=VALUE...`, if there are any.
    fn get(&self, query: &str) -> Option<f64> {
        let (name, labels) = query.split_once(' ').unwrap_or((query, ""));
        let matches = |series: &str| {
            let mut words = series.split(['{', ',', '}']).map(|word| word.replace('"', ""));
            words.next().as_deref() == Some(name)
                && labels.split_whitespace().all(|label| words.clone().any(|word| word == label))
        };
        self.series.iter().filter(|(series, _)| matches(series)).map(|(_, value)| *value).reduce(|a, b| a + b)
    }

    #[track_caller]
    fn assert_positive(&self, queries: &[&str]) {
        for query in queries {
            assert!(self.get(query) > Some(0.0), "{query} is {:?} in\n{}", self.get(query), self.text);
        }
    }

    #[track_caller]
    fn assert_well_formed(&self) {
        run(Command::new("promtool").args(["check", "metrics"]), &self.text).ok();
    }
}

#[track_caller]
fn wait_metrics(daemon: &Daemon, wanted: &[(&str, f64)]) -> Scrape {
    wait_some(&format!("{} to show {wanted:?}", daemon.name), || {
        Some(Scrape::of(daemon)).filter(|scrape| wanted.iter().all(|(query, value)| scrape.get(query) == Some(*value)))
    })
}

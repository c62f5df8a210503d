//! One answer to `GET /metrics`, of a controller or an agent.

use std::sync::atomic::AtomicU64;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use crate::net::tls::Credentials;

pub(crate) type Labels = Vec<(&'static str, String)>;

/// It is made afresh for each scrape, so what is gone or not known has no series, and never a stale value.
pub(crate) struct Page(Registry);

impl Page {
    /// Every series gets `labels`.
    pub fn new(labels: Labels) -> Self {
        let mut page = Self(Registry::with_labels(labels.into_iter().map(|(name, value)| (name.into(), value.into()))));
        let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
        page.gauges("orch_build_info", "Always 1, with orchd's version", [(version, 1.0)]);
        page.add_process();
        page
    }

    /// A counter's name gets `_total` here.
    pub fn add(&mut self, name: &str, help: &str, metric: &(impl Metric + Clone)) {
        self.0.register(name, help, metric.clone());
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) {
        self.gauges(name, help, value.into().map(|value| (Labels::new(), value)));
    }

    pub fn gauges(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        self.add(name, help, &family);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.counters(name, help, value.map(|value| (Labels::new(), value)));
    }

    pub fn counters(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.add(name, help, &family);
    }

    /// The folders of `--tls` and `--etcd-tls`, as they are in use.
    pub fn add_certificates(&mut self, own: Option<&Credentials>, etcd: Option<&Credentials>) {
        let folders = [("tls", own), ("etcd-tls", etcd)].into_iter().filter_map(|(name, it)| Some((name, it?)));
        let expiries = folders.flat_map(|(folder, credentials)| {
            [("tls.crt", credentials.subject().not_after), ("ca.crt", credentials.authorities_expire())]
                .map(|(file, time)| (vec![("folder", folder.to_owned()), ("file", file.to_owned())], time as f64))
        });
        self.gauges("orch_certificate_expiry_timestamp_seconds", "When a certificate in use expires", expiries);
    }

    fn add_process(&mut self) {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // Numbered as in proc(5). The second field is a name that may hold anything.
        let field = |number: usize| stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse::<f64>().ok();
        let ticks = field(14).zip(field(15)).map(|(user, system)| user + system);
        let seconds = ticks.map(|ticks| ticks / rustix::param::clock_ticks_per_second() as f64);
        self.counter("process_cpu_seconds", "CPU time that orchd has used", seconds);
        let resident = field(24).map(|pages| pages * rustix::param::page_size() as f64);
        self.gauge("process_resident_memory_bytes", "Memory that orchd uses", resident);
        let open = std::fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
        self.gauge("process_open_fds", "Files and connections that orchd has open", open);
        let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        self.gauge("process_max_fds", "How many it may have open", most.map(|most| most as f64));
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let mut text = String::new();
        match prometheus_text::encode(&mut text, &self.0) {
            Ok(()) => ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response(),
            Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "the metrics cannot be written out\n").into_response(),
        }
    }
}

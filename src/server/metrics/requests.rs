//! Counts and times the API's requests. No label takes its value from the request, so nobody can add series.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::Page;
use crate::runtime::Meters;
use crate::server::Api;
use crate::state::Table;

const METHODS: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    method: &'static str,
    resource: &'static str,
    code: u16,
}

pub(super) struct Requests {
    counts: Family<Answered, Counter>,
    seconds: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Default for Requests {
    fn default() -> Self {
        Self { counts: Family::default(), seconds: Family::new_with_constructor(Meters::round_trips) }
    }
}

impl Requests {
    pub fn add_to(&self, page: &mut Page) {
        page.add("orch_api_requests", "Requests that were answered", &self.counts);
        page.add("orch_api_request_duration_seconds", "Time until the answer began", &self.seconds);
    }
}

/// Middleware.
pub(in crate::server) async fn count_request(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    if matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics") {
        return next.run(request).await;
    }
    let method = METHODS.into_iter().find(|known| request.method().as_str() == *known).unwrap_or("other");
    let (resource, started) = (resource(request.uri().path()), Instant::now());
    let response = next.run(request).await;
    let Requests { counts, seconds } = &api.metrics.requests;
    counts.get_or_create(&Answered { method, resource, code: response.status().as_u16() }).inc();
    seconds.get_or_create(&[("method", method)]).observe(started.elapsed().as_secs_f64());
    response
}

fn resource(path: &str) -> &'static str {
    let mut segments = path.split('/').skip(1);
    let plural = match std::array::from_fn(|_| segments.next().unwrap_or_default()) {
        ["apis", _, _, "", _, _] => return "other",
        ["apis", "orch.io", _, "namespaces", _, "" | "apply" | "preview"] => "namespaces",
        ["apis", "orch.io", _, "namespaces", _, plural] | ["apis", "orch.io", _, plural, _, _] => plural,
        ["apis", _, _, _, _, _] => return "custom",
        _ => return "other",
    };
    Table::named(plural).map_or("other", Table::name)
}

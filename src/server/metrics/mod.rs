//! A controller's `GET /metrics`. It only copies figures that are at hand: it neither calls etcd nor locks the mirror.

mod page;
mod requests;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use parking_lot::Mutex;

pub(crate) use page::{Labels, Page};
pub(super) use requests::count_request;

use super::Api;
use crate::model::{AllocationPhase, Bytes, JobPhase, NodePhase};
use crate::runtime::Meters;
use crate::state::Census;
use crate::store::{Space, StoreError, election};

const ASK_ETCD_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Metrics {
    pub loops: Arc<Meters>,
    requests: requests::Requests,
    etcd: Mutex<EtcdState>,
    /// For an etcd that does not tell its own.
    quota: Option<Bytes>,
}

#[derive(Clone, Copy, Default)]
struct EtcdState {
    answers: bool,
    space: Option<Space>,
    is_full: Option<bool>,
}

impl Metrics {
    pub fn new(quota: Option<Bytes>) -> Self {
        Self { loops: Arc::default(), requests: requests::Requests::default(), etcd: Mutex::default(), quota }
    }
}

/// Keeps what has to be asked of etcd up to date. Never returns.
pub(super) async fn observe_etcd(api: Arc<Api>) {
    let ask = async {
        let mut has_warned = false;
        loop {
            let mut state = EtcdState { answers: api.etcd.read([election::KEY]).await.is_ok(), ..EtcdState::default() };
            if state.answers {
                match api.etcd.space().await {
                    Ok(space) => (state.space, state.is_full) = (Some(space), Some(space.is_full)),
                    Err(error) => {
                        if matches!(error, StoreError::Refused(_)) && !std::mem::replace(&mut has_warned, true) {
                            tracing::warn!("the metrics cannot show etcd's size, so watch etcd's own: {error}");
                        }
                        state.is_full = api.etcd.is_full().await.ok();
                    }
                }
            }
            *api.metrics.etcd.lock() = state;
            tokio::time::sleep(ASK_ETCD_EVERY).await;
        }
    };
    tokio::select! {
        () = ask => {}
        () = api.mirror.measure_lag(&api.etcd) => {}
    }
}

pub(super) async fn serve(State(api): State<Arc<Api>>) -> Page {
    let mut page = Page::new(Labels::new());
    add_etcd(&mut page, &api);
    add_loops(&mut page, &api.metrics.loops);
    let census = api.metrics.loops.census.lock().clone();
    census.iter().for_each(|census| add_census(&mut page, census));
    api.metrics.requests.add_to(&mut page);
    page.add_certificates(api.tls.as_ref(), api.etcd.tls());
    page
}

fn add_etcd(page: &mut Page, api: &Api) {
    let EtcdState { answers, space, is_full } = *api.metrics.etcd.lock();
    let is_ready = answers && api.fitness().is_ok();
    page.gauge("orch_controller_ready", "Whether it is fit to serve the API", f64::from(is_ready));
    page.gauge("orch_etcd_up", "Whether etcd answered the last read", f64::from(answers));
    page.gauge("orch_etcd_full", "Whether etcd's NOSPACE alarm is raised", is_full.map(f64::from));
    page.gauge("orch_etcd_size_bytes", "The size of etcd's database file", space.map(|it| it.size as f64));
    page.gauge("orch_etcd_used_bytes", "What defragmenting would leave of it", space.map(|it| it.used as f64));
    let quota = space.and_then(|it| it.quota).map(|it| it as f64).or(api.metrics.quota.map(|it| it.get() as f64));
    page.gauge("orch_etcd_quota_bytes", "The size at which etcd refuses writes", quota);
    let lag = api.mirror.lag().ok().filter(|_| answers).map(|lag| lag.as_secs_f64());
    page.gauge("orch_watch_lag_seconds", "How long the mirror takes to show what etcd holds", lag);
}

fn add_loops(page: &mut Page, meters: &Meters) {
    page.add("orch_watch_lists", "Times that the whole cluster was listed", &meters.lists);
    page.add("orch_leader", "Whether it runs the loops", &meters.is_leader);
    page.add("orch_leader_terms", "Times that it has taken the lead", &meters.terms);
    page.gauge("orch_loops_silence_seconds", "Time since the loops' thread came round", meters.silence().as_secs_f64());
    page.add("orch_queue_depth", "Keys that wait for their turn", &meters.queued);
    page.add("orch_reconcile_duration_seconds", "Time to decide on one key", &meters.reconcile_seconds);
    page.add("orch_reconcile_failures", "Decisions that ended in an error or a panic", &meters.failures);
    page.add("orch_reconcile_failing_keys", "Keys whose last decision failed", &meters.failing);
    page.add("orch_reconcile_conflicts", "Decisions that lost a race and were made again", &meters.conflicts);
    page.add("orch_commit_duration_seconds", "Time for one transaction of the loops", &meters.commit_seconds);
    page.add("orch_commit_failures", "Transactions that failed or were fenced off", &meters.commit_failures);
    page.add("orch_commit_changes", "Changes that landed", &meters.committed_changes);
    page.add("orch_commit_pending_decisions", "Decisions on their way to etcd and back", &meters.pending_decisions);
}

fn add_census(page: &mut Page, census: &Census) {
    use AllocationPhase::{Complete, Failed, Lost, Pending, Running, Unknown};

    let phases = [NodePhase::Ready, NodePhase::Unreachable, NodePhase::Down];
    page.gauges("orch_nodes", "Nodes", by_phase(&census.nodes, phases));
    page.gauges("orch_jobs", "Jobs", by_phase(&census.jobs, [JobPhase::Pending, JobPhase::Running, JobPhase::Dead]));
    let phases = [Pending, Running, Complete, Failed, Lost, Unknown];
    page.gauges("orch_allocations", "Allocations", by_phase(&census.allocations, phases));
    let slots = Census::SLOT_STATES
        .map(|state| (vec![("state", state.to_owned())], census.slots.get(state).map_or(0.0, |count| *count as f64)));
    page.gauges("orch_slots", "The instances that jobs which are not dead ask for", slots);
    page.gauge("orch_blocked_jobs", "Jobs with work that cannot be placed", census.blocked_jobs as f64);
    page.gauge("orch_damaged_keys", "Keys in etcd that cannot be read", census.damaged_keys as f64);
    for (name, amount, help) in [
        ("offered", census.offered, "What the nodes that hold their leases offer"),
        ("reserved", census.reserved, "What the allocations that should run reserve"),
    ] {
        page.gauge(&format!("orch_cluster_{name}_cpu_cores"), help, amount.millicores as f64 / 1000.0);
        page.gauge(&format!("orch_cluster_{name}_memory_bytes"), help, amount.bytes as f64);
    }
}

/// With a zero for each phase that nothing is in, so that a rule can tell none from not known.
fn by_phase<P: Ord + Debug, const N: usize>(counts: &BTreeMap<P, i64>, phases: [P; N]) -> [(Labels, f64); N] {
    phases.map(|phase| (vec![("phase", format!("{phase:?}"))], counts.get(&phase).map_or(0.0, |count| *count as f64)))
}

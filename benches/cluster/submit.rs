//! The jobs that are placed, and their way in through the API.

use std::time::{Duration, Instant};

use reqwest::{RequestBuilder, StatusCode};
use serde_json::json;

use crate::harness;
use crate::rig::{PATIENCE, Rig};

const SUBMITTERS: u32 = 8;

pub fn job_name(index: u32) -> String {
    format!("job-{index:06}")
}

/// Applies a service whose instances take 25m and 64Mi.
pub async fn apply(rig: &Rig, name: &str, count: u32, spread: bool) {
    let mut job = harness::job(name, "service", count, "exec sleep 3600");
    job["spec"]["update"] = json!({});
    job["spec"]["datacenters"] = json!(["dc1"]);
    job["spec"]["groups"][0]["tasks"][0]["resources"] = json!({"cpu": "25m", "memory": "64Mi"});
    if spread {
        job["spec"]["groups"][0]["spreads"] = json!([{"attribute": "meta.rack", "weight": 100}]);
    }
    send(rig.http.put(rig.url(&format!("namespaces/default/jobs/{name}/apply"))).json(&job)).await;
}

/// Calls `submit` with the name of each of the first `jobs` jobs, from several submitters at once.
pub async fn for_each_job(jobs: u32, submit: impl AsyncFn(&str)) {
    let lane = async |first: u32| {
        for index in (first..jobs).step_by(SUBMITTERS as usize) {
            submit(&job_name(index)).await;
        }
    };
    futures::future::join_all((0..SUBMITTERS).map(lane)).await;
}

/// Gives the body of a success. A controller that is too busy is asked again, and the clock runs on.
pub async fn send(request: RequestBuilder) -> String {
    let start = Instant::now();
    loop {
        let response = request.try_clone().unwrap().send().await.unwrap();
        let (status, path) = (response.status(), response.url().path().to_owned());
        let body = response.text().await.unwrap();
        if status.is_success() {
            return body;
        }
        assert!(status == StatusCode::SERVICE_UNAVAILABLE && start.elapsed() < PATIENCE, "{path}: {status} {body}");
        eprintln!("  asking again after {path}: {body}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

//! Runs of periodic and parameterized jobs that somebody asks for.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;

use super::Api;
use super::error::ApiResult;
use super::target::Target;
use super::write::{Written, answer, retrying};
use crate::controllers::runs;
use crate::model::{ApplyOutcome, Dispatch};
use crate::state::edit::{Edit, EditResult};
use crate::state::{Cluster, Context, ObjectKey, Record, View};

pub(super) async fn dispatch(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    let wish: Dispatch = written.arguments(&target)?;
    launch(&api, &target, |cluster, parent, context| runs::dispatch(cluster, parent, &wish, context)).await
}

pub(super) async fn run_now(State(api): State<Arc<Api>>, target: Target, written: Written) -> ApiResult<Response> {
    written.no_arguments(&target)?;
    launch(&api, &target, runs::run_now).await
}

/// Decides on a mirror that has caught up, and again whenever another write got there first.
async fn launch(
    api: &Api,
    target: &Target,
    decide: impl Fn(&Cluster, &ObjectKey, &Context) -> EditResult,
) -> ApiResult<Response> {
    let parent = ObjectKey::new(&target.namespace, &target.name);
    let attempt = || async {
        api.mirror.sync(&api.etcd).await?;
        let (Edit { outcome, job, change }, stored) = {
            let cluster = api.mirror.cluster.read();
            let edit = decide(&cluster, &parent, &Api::context())?;
            let stored = cluster.view_at(&Record::from(&edit.job).key());
            (edit, stored)
        };
        if outcome == ApplyOutcome::Unchanged {
            return Ok(stored.map(|view| (outcome, view)));
        }
        Ok(api.commit(&change, Vec::new()).await?.map(|revision| (outcome, View::Job(job, None).at(revision))))
    };
    retrying(attempt).await.map(|(outcome, view)| answer(outcome, view))
}

//! Everything that can be done with a kind: what it asks of the caller, and who serves it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::Method;
use axum::response::Response;
use futures::future::BoxFuture;

use super::error::{ApiError, ApiResult};
use super::target::Target;
use super::{Api, agents, enrol, inputs, jobs, launch, read, write};
use crate::model::Verb::{self, Create, Delete, Exec, Get, Logs, Update};
use crate::state::Table;

/// What the caller must be allowed.
#[derive(Clone, Copy)]
pub(super) enum Asks {
    /// All of these, on the kind in the path's namespace.
    Verbs(&'static [Verb]),
    ListOrWatch,
    /// To be the agent that has the allocation.
    ItsAgent,
    /// To enrol the node.
    Enrol,
}

type Serve = fn(Request, Arc<Api>) -> BoxFuture<'static, Response>;

pub(super) struct Operation {
    /// `None` is every kind.
    table: Option<Table>,
    method: &'static str,
    /// What follows the object's name in the path. `None` is the collection.
    name: Option<&'static str>,
    pub asks: Asks,
    serve: Serve,
}

const fn on_collection(method: &'static str, asks: Asks, serve: Serve) -> Operation {
    Operation { table: None, method, name: None, asks, serve }
}

const fn on_any(method: &'static str, name: &'static str, verbs: &'static [Verb], serve: Serve) -> Operation {
    Operation { table: None, method, name: Some(name), asks: Asks::Verbs(verbs), serve }
}

const fn on(table: Table, method: &'static str, name: &'static str, asks: Asks, serve: Serve) -> Operation {
    Operation { table: Some(table), method, name: Some(name), asks, serve }
}

const READ: Serve = |request, api| read::get.call(request, api);
const WRITE: Serve = |request, api| write::serve.call(request, api);
const ON_AGENT: Serve = |request, api| on_agent.call(request, api);

/// The first that fits is taken.
static OPERATIONS: &[Operation] = &[
    on(Table::Job, "POST", "preview", Asks::Verbs(&[Create, Update]), |r, api| jobs::preview.call(r, api)),
    on(Table::Job, "POST", "dispatch", Asks::Verbs(&[Create]), |r, api| launch::dispatch.call(r, api)),
    on(Table::Job, "POST", "run", Asks::Verbs(&[Create]), |r, api| launch::run_now.call(r, api)),
    on(Table::Job, "POST", "stop", Asks::Verbs(&[Update]), WRITE),
    on(Table::Job, "POST", "resize", Asks::Verbs(&[Update]), WRITE),
    on(Table::Job, "POST", "undo", Asks::Verbs(&[Update]), WRITE),
    on(Table::Job, "POST", "restart", Asks::Verbs(&[Update]), WRITE),
    on(Table::Allocation, "GET", "log", Asks::Verbs(&[Logs]), ON_AGENT),
    on(Table::Allocation, "GET", "exec", Asks::Verbs(&[Exec]), ON_AGENT),
    // A task's files may hold whatever it was given, secrets too.
    on(Table::Allocation, "GET", "files", Asks::Verbs(&[Exec]), ON_AGENT),
    on(Table::Allocation, "POST", "signal", Asks::Verbs(&[Update]), ON_AGENT),
    on(Table::Allocation, "POST", "restart", Asks::Verbs(&[Update]), ON_AGENT),
    on(Table::Allocation, "POST", "inputs", Asks::ItsAgent, |r, api| inputs::stream.call(r, api)),
    on(Table::Node, "POST", "enrol", Asks::Enrol, |r, api| enrol::serve.call(r, api)),
    on_collection("GET", Asks::ListOrWatch, |r, api| read::list.call(r, api)),
    on_collection("POST", Asks::Verbs(&[Create]), WRITE),
    on_any("GET", "", &[Get], READ),
    on_any("PUT", "", &[Update], WRITE),
    on_any("PATCH", "", &[Update], WRITE),
    on_any("DELETE", "", &[Delete], WRITE),
    on_any("PUT", "apply", &[Create, Update], WRITE),
    on_any("POST", "preview", &[Create, Update], WRITE),
    on_any("GET", "status", &[Get], READ),
    on_any("PUT", "status", &[Update], WRITE),
    on_any("PATCH", "status", &[Update], WRITE),
    on_any("GET", "scale", &[Get], READ),
    on_any("PUT", "scale", &[Update], WRITE),
    on_any("PATCH", "scale", &[Update], WRITE),
];

pub(super) fn find(method: &Method, target: &Target) -> ApiResult<&'static Operation> {
    let (kind, name) = (&target.kind, (!target.name.is_empty()).then_some(target.operation.as_str()));
    let is_subresource = kind.subresources().any(|subresource| Some(subresource) == name);
    let is_lacking = matches!(name, Some("status" | "scale")) && !is_subresource;
    let wanted = if method == Method::HEAD { "GET" } else { method.as_str() };
    let fits = |it: &&Operation| {
        it.method == wanted && it.name == name && it.table.is_none_or(|table| table == kind.table) && !is_lacking
    };
    OPERATIONS.iter().find(fits).ok_or_else(|| match name {
        None if method == Method::DELETE => target.cannot("deleted as a collection"),
        Some(name) if !name.is_empty() && !is_subresource => {
            ApiError::new(404, "NotFound", format!("{} have no operation {method} {name:?}", kind.names.plural))
        }
        _ => not_served(method),
    })
}

pub(super) fn not_served(method: &Method) -> ApiError {
    ApiError::new(405, "MethodNotAllowed", format!("{method} is not served here"))
}

pub(super) async fn serve(State(api): State<Arc<Api>>, target: Target, request: Request) -> ApiResult<Response> {
    let serve = find(request.method(), &target)?.serve;
    Ok(serve(request, api).await)
}

async fn on_agent(State(api): State<Arc<Api>>, target: Target, request: Request) -> ApiResult<Response> {
    agents::operation(api, target, request).await
}

/// Each as `POST jobs/NAME/stop`, with `KIND` where it is for all.
pub(super) fn names() -> Vec<String> {
    let describe = |Operation { table, method, name, .. }: &Operation| {
        let tail = name.map(|name| format!("/NAME/{name}")).unwrap_or_default();
        format!("{method} {}{}", table.map_or("KIND", Table::name), tail.trim_end_matches('/'))
    };
    OPERATIONS.iter().map(describe).collect()
}

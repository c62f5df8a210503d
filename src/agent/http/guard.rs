//! Who may call an agent that serves TLS.

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Refusal;
use crate::model::identity::{ADMIN, CONTROLLER, MONITOR};
use crate::server::connection::Peer;
use crate::store::clock;

/// Middleware. A route that is not named here is for controllers alone.
pub(super) async fn authorise(
    State(has_tls): State<bool>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let allowed: &[&str] = match request.uri().path() {
        _ if !has_tls => return next.run(request).await,
        "/healthz" | "/readyz" => return next.run(request).await,
        "/metrics" => &[CONTROLLER, MONITOR, ADMIN],
        _ => &[CONTROLLER],
    };
    // A connection can outlive the certificate that it began with.
    let caller = peer
        .subject
        .as_ref()
        .filter(|subject| peer.is_trusted() && subject.not_after >= clock::now().unix_millis() / 1000);
    let code = match caller {
        Some(caller) if allowed.contains(&caller.name.as_str()) => return next.run(request).await,
        Some(_) => StatusCode::FORBIDDEN,
        None => StatusCode::UNAUTHORIZED,
    };
    Refusal(code, format!("an agent serves that only to a certificate for {}", allowed.join(" or "))).into_response()
}

//! Keeps an unauthenticated listener to this machine, and away from web pages open on it.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::model::Status;

/// Middleware. A foreign `Host` means DNS rebinding, and a foreign `Origin` another site's page.
pub(crate) async fn refuse_foreign(State(is_local_only): State<bool>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(HOST).and_then(parse).filter(|host| !is_local_only || is_loopback(host));
    let same_origin =
        |origin: &HeaderValue| parse(origin).zip(host.as_ref()).is_some_and(|(a, b)| a.authority() == b.authority());
    let refusal = match host {
        None if is_local_only => "the Host header must name a loopback address",
        None => "the Host header is missing or malformed",
        Some(_) if !headers.get_all(ORIGIN).iter().all(same_origin) => "requests from another Origin are refused",
        Some(_) => return next.run(request).await,
    };
    (StatusCode::FORBIDDEN, axum::Json(Status::failure(403, "Forbidden", refusal))).into_response()
}

fn parse(header: &HeaderValue) -> Option<Uri> {
    header.to_str().ok()?.parse().ok()
}

fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

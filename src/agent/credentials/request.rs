//! Asks a controller for a node's credentials.

use std::error::Error;
use std::time::Duration;

use reqwest::{RequestBuilder, Response};

use crate::model::{API_VERSION, EnrolAnswer, EnrolRequest, Status};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Each goes on from "the controller".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Waiting may help.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

pub(crate) async fn ask(
    http: &reqwest::Client,
    server: &str,
    node: &str,
    token: Option<&str>,
    request: &EnrolRequest,
) -> Result<EnrolAnswer, Failure> {
    let post = http.post(format!("{server}/apis/{API_VERSION}/nodes/{node}/enrol")).json(request);
    let answer = send(token.into_iter().fold(post, RequestBuilder::bearer_auth)).await?;
    let body = answer.bytes().await.map_err(|error| unreached(&error))?;
    // The parser's message could quote a key.
    serde_json::from_slice(&body).map_err(|_| Failure::Refused("sent something that this orchd cannot read".into()))
}

/// Gives only an answer of success.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let answer = request.timeout(TIMEOUT).send().await.map_err(|error| unreached(&error))?;
    let code = answer.status();
    if code.is_success() {
        return Ok(answer);
    }
    let message = answer.json::<Status>().await.map_or(code.to_string(), |status| status.message);
    let why = format!("says: {:.500}", message.replace(char::is_control, " "));
    Err(if matches!(code.as_u16(), 429 | 502..=504) { Failure::Unavailable(why) } else { Failure::Refused(why) })
}

fn unreached(error: &reqwest::Error) -> Failure {
    let mut cause: &(dyn Error + 'static) = error;
    // An I/O error's source skips the error that it wraps.
    while let Some(next) = match cause.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => cause.source(),
    } {
        cause = next;
    }
    match cause.is::<rustls::Error>() || error.is_builder() {
        true => Failure::Refused(format!("cannot be reached securely: {cause}")),
        false => Failure::Unavailable(format!("cannot be reached: {cause}")),
    }
}

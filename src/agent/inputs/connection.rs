//! One stream from one controller. Each error goes on from "the controller", and quotes nothing of the stream.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::model::{INPUTS_HEARTBEAT, Inputs, InputsLine, InputsRequest, Status};

/// After this long without a word, a controller counts as frozen or cut off.
const PATIENCE: Duration = INPUTS_HEARTBEAT.saturating_mul(4);
const LONGEST_LINE: usize = 64 << 20;

pub(super) struct Connection {
    pub address: String,
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
}

impl Connection {
    /// Also gives the first answer.
    pub async fn open(
        http: &reqwest::Client,
        address: &str,
        path: &str,
        request: &InputsRequest,
    ) -> Result<(Self, Inputs), String> {
        let response = promptly(http.post(format!("{address}{path}")).json(request).send()).await?;
        let response =
            response.map_err(|error| format!("cannot be reached: {}", anyhow::Error::from(error).root_cause()))?;
        let code = response.status();
        if !code.is_success() {
            let status = promptly(response.json::<Status>()).await?;
            return Err(format!("says: {}", status.map_or(code.to_string(), |status| status.message)));
        }
        let body = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
        let lines = FramedRead::new(body, LinesCodec::new_with_max_length(LONGEST_LINE)).boxed();
        let mut connection = Self { address: address.into(), lines };
        let first = connection.next().await?;
        Ok((connection, first))
    }

    pub async fn next(&mut self) -> Result<Inputs, String> {
        loop {
            let line = match promptly(self.lines.next()).await? {
                Some(Ok(line)) => line,
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                    return Err(format!("sent more than the limit of {} MiB", LONGEST_LINE >> 20));
                }
                _ => return Err("closed the connection".into()),
            };
            match serde_json::from_str(&line).map_err(|_| "sent something that this agent cannot read")? {
                InputsLine::Inputs(inputs) => return Ok(inputs),
                InputsLine::Heartbeat => {}
                InputsLine::Error(why) => return Err(format!("says: {why}")),
            }
        }
    }
}

async fn promptly<T>(step: impl Future<Output = T>) -> Result<T, String> {
    tokio::time::timeout(PATIENCE, step).await.map_err(|_| format!("was silent for {PATIENCE:?}"))
}

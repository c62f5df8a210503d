//! What passes to and from a command in a task, and its form as WebSocket messages: Kubernetes' channel protocol, in
//! which each message starts with the number of its channel.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const EXEC_PROTOCOL: &str = "v5.channel.k8s.io";
/// In bytes. Servers break off a connection that sends a larger message.
pub(crate) const LARGEST_EXEC_MESSAGE: usize = 1 << 20;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const OUTCOME: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// Its width.
    #[serde(rename = "Width")]
    pub columns: u16,
    /// Its height.
    #[serde(rename = "Height")]
    pub rows: u16,
}

/// Something for a command that runs in a task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecInput {
    /// Bytes for its standard input.
    Stdin(Vec<u8>),
    /// Its standard input ends here.
    EndOfStdin,
    /// Its terminal has a new size.
    Resize(TerminalSize),
}

impl ExecInput {
    pub(crate) fn encode(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Stdin(bytes) => bytes.chunks(64 << 10).map(|part| message(STDIN, part)).collect(),
            Self::EndOfStdin => vec![vec![CLOSE, STDIN]],
            Self::Resize(size) => vec![message(RESIZE, json!(size).to_string())],
        }
    }

    pub(crate) fn decode(message: &[u8]) -> Result<Self, String> {
        match message {
            [STDIN, bytes @ ..] => Ok(Self::Stdin(bytes.into())),
            [CLOSE, STDIN] => Ok(Self::EndOfStdin),
            [RESIZE, size @ ..] => {
                serde_json::from_slice(size).map(Self::Resize).map_err(|error| format!("bad terminal size: {error}"))
            }
            _ => Err(format!("a message is not input in the protocol {EXEC_PROTOCOL}")),
        }
    }
}

/// Something from a command that runs in a task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecOutput {
    /// Bytes of its standard output. On a terminal, of both streams.
    Stdout(Vec<u8>),
    /// Bytes of its standard error.
    Stderr(Vec<u8>),
    /// It ended with this code, or 128 plus a signal. Nothing follows.
    Exit(i32),
}

impl ExecOutput {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let outcome = match self {
            Self::Stdout(bytes) => return message(STDOUT, bytes),
            Self::Stderr(bytes) => return message(STDERR, bytes),
            Self::Exit(0) => json!({"status": "Success"}),
            Self::Exit(code) => json!({
                "status": "Failure",
                "reason": "NonZeroExitCode",
                "message": format!("the command exited with code {code}"),
                "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
            }),
        };
        message(OUTCOME, outcome.to_string())
    }

    /// The last message when nobody knows how the command ended.
    pub(crate) fn encode_failure(why: &str) -> Vec<u8> {
        message(OUTCOME, json!({"status": "Failure", "reason": "InternalError", "message": why}).to_string())
    }

    /// The error says why there is no exit code.
    pub(crate) fn decode(message: &[u8]) -> Result<Self, String> {
        let outcome: Value = match message {
            [STDOUT, bytes @ ..] => return Ok(Self::Stdout(bytes.into())),
            [STDERR, bytes @ ..] => return Ok(Self::Stderr(bytes.into())),
            [OUTCOME, json @ ..] => serde_json::from_slice(json).unwrap_or_default(),
            _ => Value::Null,
        };
        let code = outcome["details"]["causes"][0]["message"].as_str().and_then(|code| code.parse().ok());
        match (code, outcome["message"].as_str()) {
            _ if outcome["status"] == "Success" => Ok(Self::Exit(0)),
            (Some(code), _) if outcome["reason"] == "NonZeroExitCode" => Ok(Self::Exit(code)),
            (_, Some(why)) => Err(why.into()),
            (_, None) => Err(format!("a message is not output in the protocol {EXEC_PROTOCOL}")),
        }
    }
}

fn message(channel: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    [&[channel], payload.as_ref()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_has_the_form_that_kubernetes_gives_it() {
        for (input, bytes) in [
            (ExecInput::Stdin(vec![0, 255]), &b"\x00\x00\xff"[..]),
            (ExecInput::EndOfStdin, b"\xff\x00"),
            (ExecInput::Resize(TerminalSize { columns: 80, rows: 24 }), b"\x04{\"Width\":80,\"Height\":24}"),
        ] {
            assert_eq!(input.encode(), [bytes]);
            assert_eq!(ExecInput::decode(bytes), Ok(input));
        }
        let parts = ExecInput::Stdin(vec![7; 2 * LARGEST_EXEC_MESSAGE]).encode();
        assert!(parts.iter().all(|part| part.len() <= LARGEST_EXEC_MESSAGE));
        assert_eq!(parts.iter().map(|part| part.len() - 1).sum::<usize>(), 2 * LARGEST_EXEC_MESSAGE);
    }

    #[test]
    fn only_a_success_is_read_as_exit_code_zero() {
        for output in [ExecOutput::Stderr(vec![3]), ExecOutput::Exit(0), ExecOutput::Exit(137)] {
            assert_eq!(ExecOutput::decode(&output.encode()), Ok(output));
        }
        assert_eq!(ExecOutput::decode(&ExecOutput::encode_failure("gone")), Err("gone".into()));
        for message in [&b""[..], b"\x03", b"\x03{}", b"\x03[1]", b"\x09x"] {
            assert!(ExecOutput::decode(message).is_err() && ExecInput::decode(message).is_err(), "{message:?}");
        }
    }
}

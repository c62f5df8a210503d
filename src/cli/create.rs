//! `create`.

use anyhow::Result;

use super::output::Exit;
use super::secret::CreateSecret;
use super::session::Session;
use super::token::CreateToken;

#[derive(clap::Subcommand)]
pub(super) enum Create {
    /// Create or replace a secret from text and files
    Secret(CreateSecret),
    /// Create a bearer token and print it, this once
    Token(CreateToken),
}

impl Create {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        match self {
            Self::Secret(secret) => secret.run(session).await,
            Self::Token(token) => token.run(session).await,
        }
    }
}

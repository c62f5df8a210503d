//! `orchd probe`: a health check for an image that has no other program.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::{Response, Url};

use crate::model::{self, Status};
use crate::net::direct_client;
use crate::net::tls::{Credentials, Trust};

#[derive(clap::Args)]
pub(super) struct Probe {
    /// What to get, such as a daemon's /readyz
    #[arg(value_parser = address)]
    url: Url,
    /// For https: a folder with ca.crt, tls.crt and tls.key. The daemon's own will do, at any address
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
    /// How long to wait for the answer
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    timeout: model::Duration,
}

fn address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write http://HOST:PORT/PATH or https://HOST:PORT/PATH")
}

impl Probe {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!(self.url.username().is_empty() && self.url.password().is_none(), "the URL cannot have a user");
        match (self.url.scheme(), &self.tls) {
            ("https", None) => bail!("an https URL needs --tls DIR, to know whom to trust"),
            ("http", Some(_)) => bail!("--tls needs an https URL"),
            _ => {}
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async { tokio::time::timeout(Duration::from(self.timeout), self.ask()).await });
        // A name lookup that hangs must not outlast the timeout.
        runtime.shutdown_background();
        outcome.ok().with_context(|| format!("{} did not answer within {}", self.url, self.timeout))?
    }

    async fn ask(&self) -> anyhow::Result<()> {
        let answer = match self.tls.as_deref().map(Credentials::open).transpose()? {
            None => self.get(direct_client()).await?,
            Some(folder) => {
                let trusting =
                    |trust| folder.client_config(trust).map(|it| direct_client().tls_backend_preconfigured(it));
                // Between orch's daemons a certificate need not name the address at which it is reached.
                match self.get(trusting(Trust::Name(folder.subject().name))?).await {
                    Ok(answer) => answer,
                    Err(_) => self.get(trusting(Trust::Host)?).await?,
                }
            }
        };
        let code = answer.status();
        if !code.is_success() {
            let why = answer.json::<Status>().await.map(|status| format!(": {:.500}", status.message));
            bail!("{} answered {code}{}", self.url, why.unwrap_or_default().replace(char::is_control, "?"));
        }
        Ok(())
    }

    async fn get(&self, client: reqwest::ClientBuilder) -> anyhow::Result<Response> {
        let answer = client.build()?.get(self.url.clone()).send().await.map_err(anyhow::Error::from);
        answer.map_err(|error| anyhow::anyhow!("cannot reach {}: {}", self.url, error.root_cause()))
    }
}

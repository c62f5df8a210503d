//! Which server a command goes to, and as whom.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::session::Session;
use crate::client::Client;
use crate::client::kubeconfig::Kubeconfig;

const DEFAULT_SERVER: &str = "127.0.0.1:7646";

// The variables are read by hand, because it matters whether a value came from a flag.
#[derive(clap::Args)]
pub(super) struct Connection {
    /// The address of a controller [env: ORCH_SERVER] [default: the context's, or 127.0.0.1:7646]
    #[arg(short, long, global = true, value_name = "URL", help_heading = "Global options")]
    server: Option<String>,
    /// The file of contexts [env: ORCH_KUBECONFIG] [default: ~/.orch/config]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    kubeconfig: Option<PathBuf>,
    /// The context to use [default: the file's current one]
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    context: Option<String>,
    /// A bearer token, in the place of any other identity [env: ORCH_TOKEN]
    #[arg(long, global = true, help_heading = "Global options")]
    token: Option<String>,
    /// A folder with ca.crt and, unless there is a token, tls.crt and tls.key [env: ORCH_TLS]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    tls: Option<PathBuf>,
}

impl Connection {
    pub fn session(&self, chosen_namespace: Option<String>) -> Result<Session> {
        let names_context = self.kubeconfig.is_some() || self.context.is_some();
        // The credentials in the environment belong to the server in it, and are set aside with it.
        let is_set_aside = names_context && variable("ORCH_SERVER").is_some();
        let inherited = |name: &str| variable(name).filter(|_| !is_set_aside);
        let server = self.server.clone().or_else(|| inherited("ORCH_SERVER"));
        let folder = self.tls.clone().or_else(|| inherited("ORCH_TLS").map(PathBuf::from));
        let token = self.token.clone().or_else(|| inherited("ORCH_TOKEN").filter(|_| self.tls.is_none()));
        let is_elsewhere = inherited("ORCH_SERVER").is_some_and(|usual| Some(usual) != server);
        if is_elsewhere && token.is_some() && self.token.is_none() {
            bail!(
                "ORCH_TOKEN is for ORCH_SERVER, and --server names another: change or unset one of them, or give --token"
            );
        }

        // A server that is named alone gets nothing from any context.
        let has_file = || variable("ORCH_KUBECONFIG").is_some() || default_file().is_some_and(|path| path.exists());
        let (mut builder, mut home) = (Client::builder(DEFAULT_SERVER), None);
        if names_context || (server.is_none() && has_file()) {
            let file = self.file()?;
            let context = file.context(self.context.as_deref())?;
            builder = file.cluster(&context)?;
            if folder.is_some() {
                builder.authority = None;
            } else if token.is_none() {
                builder = file.with_user(builder, &context)?;
            }
            home = Some(context.namespace).filter(|namespace| !namespace.is_empty());
        }
        if let Some(server) = server {
            builder.address = server;
        }
        if let Some(folder) = folder {
            builder = builder.tls_folder(folder);
        }
        if let Some(token) = token {
            builder = builder.token(token);
        }
        Ok(Session::new(builder.build()?, chosen_namespace, home))
    }

    pub fn file(&self) -> Result<Kubeconfig> {
        let path = self.kubeconfig.clone().or_else(|| variable("ORCH_KUBECONFIG").map(PathBuf::from));
        let path = path.or_else(default_file).context("there is no home folder: name a file with --kubeconfig")?;
        Ok(Kubeconfig::read(&path)?)
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

fn default_file() -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(".orch/config"))
}

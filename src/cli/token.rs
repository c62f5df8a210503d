//! `create token`.

use anyhow::{Result, anyhow};
use serde_json::json;

use super::output::{self, Exit, say};
use super::session::Session;
use super::text::{moment, reference};
use crate::model::{Duration, ObjectMeta, Resource, Status, Token, TokenEnrolment, TokenSpec, TokenStatus};

const ENROLMENT_TTL: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(super) struct CreateToken {
    /// The name under which it is listed and deleted [default: a random one]
    name: Option<String>,
    /// The user that it stands for; orch:admin may do everything, and orch:monitor read metrics
    #[arg(long, value_name = "NAME", required_unless_present = "enrol", conflicts_with = "enrol")]
    user: Option<String>,
    /// One of the user's groups; may be repeated
    #[arg(long = "group", value_name = "NAME", conflicts_with = "enrol")]
    groups: Vec<String>,
    /// Make a token that only enrols nodes, and print the command that does so
    #[arg(long)]
    enrol: bool,
    /// The only node that it can enrol
    #[arg(long, value_name = "NAME", requires = "enrol", conflicts_with = "user")]
    node: Option<String>,
    /// How long it lasts, up to 366d [default: 24h, or 1h with --enrol]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Duration>,
}

impl CreateToken {
    pub async fn run(self, session: &Session) -> Result<Exit> {
        let Self { name, user, groups, enrol, node, ttl } = self;
        let name = name.unwrap_or_else(|| {
            format!("{}-{:.8}", if enrol { "enrol" } else { "token" }, uuid::Uuid::new_v4().simple().to_string())
        });
        let spec = TokenSpec {
            user: user.unwrap_or_default(),
            groups,
            enrol: enrol.then(|| TokenEnrolment { node: node.clone() }),
            ttl: ttl.unwrap_or(if enrol { ENROLMENT_TTL } else { TokenSpec::default().ttl }),
        };
        let token = Token::decode(json!(Token::new(ObjectMeta::named("", &name), spec, None)))
            .map_err(|mistakes| anyhow!(Status::invalid(Token::KIND, &name, mistakes).message))?;
        let token = session.client.create(&token).await?;
        let TokenStatus { expires_at, value, ca_hash } = token.status.clone().unwrap_or_default();
        output::note(&format!("{} created; it expires at {}", reference(&token), moment(expires_at)));
        if enrol {
            let (server, name) = (session.client.address(), node.map(|node| format!(" --name {node}")));
            say!("orchd join --server {server} --token {value} --ca-hash {ca_hash}{}", name.unwrap_or_default())?;
        } else {
            say!("{value}")?;
        }
        Ok(Exit::Success)
    }
}

//! Making tokens, and knowing them again. A value is `orch.NAME.SECRET`, and only its hash is kept.

use axum::http::HeaderValue;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

use super::{Caller, unauthorized};
use crate::model::{FieldError, StoredToken, Token};
use crate::server::Api;
use crate::server::error::{ApiError, ApiResult};
use crate::server::target::Target;
use crate::server::write::Plan;
use crate::state::{Record, View};

const PREFIX: &str = "orch.";
const SECRET_BYTES: usize = 32;

/// What only the answer to a token's creation shows.
pub(in crate::server) struct NewToken {
    value: String,
    ca_hash: String,
}

impl NewToken {
    pub fn shown_with(self, stored: &View) -> Option<Token> {
        let View::Whole(Record::Token(stored)) = stored else { return None };
        let mut token = stored.without_hash();
        let status = token.status.as_mut()?;
        (status.value, status.ca_hash) = (self.value, self.ca_hash);
        Some(token)
    }
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The secret is random and long, so a slow hash would add nothing, and timing a comparison of hashes tells nothing.
fn hash(value: &str) -> String {
    hexadecimal(digest(&SHA256, value.as_bytes()).as_ref())
}

pub(super) async fn authenticate(api: &Api, header: &HeaderValue) -> ApiResult<Caller> {
    let value = header.to_str().ok().and_then(|text| text.split_once(' '));
    let value = value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, value)| value.trim());
    let value = value.ok_or_else(|| unauthorized("the Authorization header must be `Bearer TOKEN`"))?;
    let parts = value.strip_prefix(PREFIX).and_then(|rest| rest.rsplit_once('.'));
    let (name, _) = parts.filter(|(_, secret)| secret.len() == 2 * SECRET_BYTES).ok_or_else(|| {
        unauthorized("the token is not one of orch's, or is cut short: `orchctl create token` makes one")
    })?;
    api.mirror.sync(&api.etcd).await?;
    let (hash, cluster) = (hash(value), api.mirror.cluster.read());
    let token = cluster.token(name).filter(|token| token.hash == hash);
    token.map(Caller::with_token).ok_or_else(|| unauthorized("the token is wrong, has expired or has been revoked"))
}

pub(in crate::server) fn plan_token(api: &Api, target: &Target, found: Option<&View>, token: Token) -> ApiResult<Plan> {
    let Token { metadata, spec, .. } = token;
    if let Some(View::Whole(Record::Token(stored))) = found {
        if stored.spec != spec {
            let why = "cannot be changed: make another token, and delete this one";
            return Err(target.invalid(vec![FieldError::new("spec", why)]));
        }
        return Ok(Plan::storing(found, StoredToken::new(metadata, spec, stored.hash.clone()).into()));
    }
    let ca_hash = match (&spec.enrol, &api.tls) {
        (None, _) => String::new(),
        (Some(_), Some(tls)) => tls.authority_hash(),
        (Some(_), None) => {
            let why = "this controller runs without --tls, so its agents are not enrolled";
            return Err(target.invalid(vec![FieldError::new("spec.enrol", why)]));
        }
    };
    let mut secret = [0; SECRET_BYTES];
    let random = SystemRandom::new().fill(&mut secret);
    random.map_err(|_| ApiError::new(500, "InternalError", "the system gives no random numbers"))?;
    let value = format!("{PREFIX}{}.{}", metadata.name, hexadecimal(&secret));
    let mut plan = Plan::storing(found, StoredToken::new(metadata, spec, hash(&value)).into());
    plan.notes.extend(api.tls.is_none().then(|| "this controller runs without --tls, and asks for no token".into()));
    plan.new_token = Some(NewToken { value, ca_hash });
    Ok(plan)
}

//! etcd's users and roles, which keep each part of orch to its own keys.

use std::collections::BTreeSet;

use etcd_client::{Client, Permission, PermissionType, RoleRevokePermissionOptions, UserAddOptions};

use super::etcd::{CALL_TIMEOUT, after_prefix};
use super::{Etcd, StoreError};

pub(crate) const ROOT: &str = "root";
pub(crate) const CONTROLLER: &str = "orch-controller";
pub(crate) const AGENT: &str = "orch-agent";
pub(crate) const EXTENSION: &str = "orch-extension";

/// A user, and the role of the same name. What is empty or ends in a slash is a prefix.
struct Role {
    name: &'static str,
    reads: &'static [&'static str],
    writes: &'static [&'static str],
}

const ROLES: [Role; 3] = [
    Role { name: CONTROLLER, reads: &[], writes: &[""] },
    Role {
        name: AGENT,
        reads: &["format", "controllers/", "allocations/", "jobversions/"],
        writes: &["nodeleases/", "allocstatus/"],
    },
    Role { name: EXTENSION, reads: &[""], writes: &["custom/", "events/", "requests/", "leaders/", "sync"] },
];

/// A permission's key, the end of its range, and its type.
type Grant = (Vec<u8>, Vec<u8>, i32);

/// Makes what is missing and turns authentication on. Gives what it did. It needs etcd's root user.
pub(crate) async fn ensure(etcd: &Etcd) -> Result<Vec<String>, StoreError> {
    let mut done = Vec::new();
    for role in &ROLES {
        ensure_role(etcd, role, &mut done).await?;
    }
    for name in ROLES.iter().map(|role| role.name).chain([ROOT]) {
        ensure_user(etcd, name, &mut done).await?;
    }
    // Not every version can be asked whether it is on. Turning it on again changes nothing.
    etcd.call(CALL_TIMEOUT, async |mut client| client.auth_enable().await).await?;
    Ok(done)
}

async fn ensure_role(etcd: &Etcd, role: &Role, done: &mut Vec<String>) -> Result<(), StoreError> {
    let name = role.name;
    add_role(etcd, name, done).await?;
    let held = etcd.call(CALL_TIMEOUT, async |mut client| client.role_get(name).await).await?.permissions();
    let held: BTreeSet<Grant> = held.iter().map(|it| (it.key().into(), it.range_end().into(), it.get_type())).collect();
    let grant = |key: &str, kind: PermissionType| -> Grant {
        let key = etcd.full_key(key);
        let end = if key.ends_with('/') { after_prefix(&key) } else { String::new() };
        (key.into(), end.into(), kind.into())
    };
    let reads = role.reads.iter().map(|key| grant(key, PermissionType::Read));
    let wanted: BTreeSet<Grant> =
        reads.chain(role.writes.iter().map(|key| grant(key, PermissionType::Readwrite))).collect();

    // Grants outside the prefix are another cluster's. One for a wanted range is replaced by granting anew.
    let prefix = etcd.full_key("");
    let is_stray = |(key, end, _): &&Grant| {
        key.starts_with(prefix.as_bytes()) && !wanted.iter().any(|wanted| wanted.0 == *key && wanted.1 == *end)
    };
    for (key, end, _) in held.iter().filter(is_stray) {
        let range = RoleRevokePermissionOptions::new().with_range_end(end.clone());
        if change(etcd, async |mut client| client.role_revoke_permission(name, key.clone(), Some(range)).await).await? {
            done.push(format!("took {:?} from the role {name}", String::from_utf8_lossy(key)));
        }
    }
    for (key, end, kind) in wanted.difference(&held) {
        let (permission, verb) = match *kind == i32::from(PermissionType::Read) {
            true => (Permission::read(key.clone()), "read"),
            false => (Permission::read_write(key.clone()), "write"),
        };
        let permission = permission.with_range_end(end.clone());
        change(etcd, async |mut client| client.role_grant_permission(name, permission).await).await?;
        done.push(format!("let the role {name} {verb} {}", String::from_utf8_lossy(key)));
    }
    Ok(())
}

async fn add_role(etcd: &Etcd, name: &str, done: &mut Vec<String>) -> Result<(), StoreError> {
    let roles = etcd.call(CALL_TIMEOUT, async |mut client| client.role_list().await).await?;
    if !roles.roles().iter().any(|role| role == name)
        && change(etcd, async |mut client| client.role_add(name).await).await?
    {
        done.push(format!("added the role {name}"));
    }
    Ok(())
}

async fn ensure_user(etcd: &Etcd, name: &str, done: &mut Vec<String>) -> Result<(), StoreError> {
    let users = etcd.call(CALL_TIMEOUT, async |mut client| client.user_list().await).await?;
    let by_certificate_only = Some(UserAddOptions::new().with_no_pwd());
    if !users.users().iter().any(|user| user == name)
        && change(etcd, async |mut client| client.user_add(name, "", by_certificate_only).await).await?
    {
        done.push(format!("added the user {name}"));
    }
    let user = etcd.call(CALL_TIMEOUT, async |mut client| client.user_get(name).await).await?;
    if !user.roles().iter().any(|role| role == name) {
        add_role(etcd, name, done).await?;
        change(etcd, async |mut client| client.user_grant_role(name, name).await).await?;
        done.push(format!("gave the user {name} its role"));
    }
    Ok(())
}

/// False when another process has just done the same.
async fn change<T>(
    etcd: &Etcd,
    call: impl AsyncFnOnce(Client) -> Result<T, etcd_client::Error>,
) -> Result<bool, StoreError> {
    let is_done = |message: &str| message.contains("already exists") || message.contains("is not granted");
    let attempt = async |client| match call(client).await {
        Err(etcd_client::Error::GRpcStatus(status)) if is_done(status.message()) => Ok(false),
        result => result.map(|_| true),
    };
    etcd.call(CALL_TIMEOUT, attempt).await
}

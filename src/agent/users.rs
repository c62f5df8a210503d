//! Whom a task runs as.

use std::ffi::CString;

use nix::unistd::{self, Gid, Group, Uid};

use super::handle::Handle;
use super::shim::protocol::User;
use crate::model::Task;

/// `nobody`, which the kernel too keeps for this purpose. As a number, it needs no entry in the user database.
const UNPRIVILEGED: &str = "65534";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// Who should own the task's folders and files. `None` leaves them the agent's: the task runs as the agent's user,
/// or is a container whose user has no number here.
pub(super) fn owner(handle: &Handle, task: &Task) -> Result<Option<Owner>, String> {
    if task.docker.is_some() {
        return Ok(task.user.as_deref().and_then(numeric).filter(|_| handle.node.isolation.user.is_ok()));
    }
    Ok(account(handle, task)?.map(|user| Owner { uid: user.uid, gid: user.gid }))
}

/// Whom a process task runs as, if not as the agent's user.
pub(super) fn account(handle: &Handle, task: &Task) -> Result<Option<User>, String> {
    let (isolation, sandboxed) = (&handle.node.isolation, task.is_isolated());
    let Some(written) = task.user.as_deref().or(sandboxed.then_some(UNPRIVILEGED)) else { return Ok(None) };
    if sandboxed {
        isolation.sandbox.as_ref().map_err(|why| format!("this agent cannot sandbox a process: {why}"))?;
    }
    isolation.user.as_ref().map_err(|why| format!("this agent cannot run a process as {written:?}: {why}"))?;
    let account = look_up(written)?;
    if sandboxed && account.uid == 0 {
        return Err(format!("a sandboxed task cannot run as {written:?}, who is root: choose another user, or none"));
    }
    Ok(Some(account))
}

/// Names mean what the image says, which is not known here.
fn numeric(written: &str) -> Option<Owner> {
    let (user, group) = split(written);
    let uid = number(user)?;
    Some(Owner { uid, gid: group.and_then(number).unwrap_or(uid) })
}

fn look_up(written: &str) -> Result<User, String> {
    let (user, group) = split(written);
    let failed = |error| format!("cannot look up the user {written:?}: {error}");
    let entry = match number(user) {
        Some(uid) => unistd::User::from_uid(Uid::from_raw(uid)).ok().flatten(),
        None => unistd::User::from_name(user).map_err(failed)?,
    };
    let uid = entry.as_ref().map(|entry| entry.uid.as_raw()).or(number(user));
    let uid = uid.ok_or_else(|| format!("this node has no user {user:?}"))?;
    let gid = match group.map(|group| (group, number(group))) {
        Some((_, Some(gid))) => gid,
        Some((name, None)) => {
            let group = Group::from_name(name).map_err(failed)?;
            group.ok_or_else(|| format!("this node has no group {name:?}"))?.gid.as_raw()
        }
        None => entry.as_ref().map_or(uid, |entry| entry.gid.as_raw()),
    };
    let groups = match entry.as_ref().and_then(|entry| CString::new(entry.name.as_str()).ok()) {
        Some(name) => unistd::getgrouplist(&name, Gid::from_raw(gid)).map_err(failed)?,
        None => vec![Gid::from_raw(gid)],
    };
    let (name, home) = entry.map_or((user.into(), None), |entry| (entry.name, entry.dir.to_str().map(Into::into)));
    Ok(User { uid, gid, groups: groups.into_iter().map(Gid::as_raw).collect(), name, home })
}

fn split(written: &str) -> (&str, Option<&str>) {
    written.split_once(':').map_or((written, None), |(user, group)| (user, Some(group)))
}

/// To the kernel the largest number means "leave it as it is", which would be root.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_a_name_or_a_number_with_an_optional_group() {
        let root = look_up("root").unwrap();
        assert_eq!((root.uid, root.gid, root.name.as_str()), (0, 0, "root"));
        assert_eq!(look_up("0:54321").unwrap().gid, 54321);
        let unlisted = look_up("54321").unwrap();
        assert_eq!(unlisted, User { uid: 54321, gid: 54321, groups: vec![54321], name: "54321".into(), home: None });
        assert_eq!(look_up("54321:root").unwrap().groups, [0]);
    }

    #[test]
    fn an_unknown_user_or_group_is_named() {
        assert_eq!(look_up("no-such").unwrap_err(), "this node has no user \"no-such\"");
        assert_eq!(look_up("root:no-such").unwrap_err(), "this node has no group \"no-such\"");
        assert!(look_up("4294967295").is_err() && look_up("1:4294967295").is_err() && look_up("a\0b").is_err());
    }

    #[test]
    fn only_numbers_count_for_a_container() {
        assert_eq!(numeric("101:102"), Some(Owner { uid: 101, gid: 102 }));
        assert_eq!(numeric("101:staff"), Some(Owner { uid: 101, gid: 101 }));
        assert_eq!(numeric("nginx:101"), None);
    }
}

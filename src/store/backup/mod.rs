//! A copy of a cluster's keys at one revision, and putting one back.

mod file;
mod restore;

use futures::stream::{self, Stream, StreamExt};

use self::file::Writer;
pub(crate) use self::file::{Entry, Header, Reader};
pub(crate) use self::restore::restore;
use super::{Etcd, Raw, StoreError, clock, format};

/// Sorts after every key under the cluster's prefix.
const AFTER_ALL: &str = "\u{10ffff}";

/// Whether a key belongs to a live process, even if its lease was taken from it by hand.
fn is_transient(key: &str) -> bool {
    let table = key.split('/').next().unwrap_or_default();
    matches!(table, "leader" | "leaders" | "controllers" | "nodeleases" | "sync")
}

fn lasts(raw: &Raw) -> bool {
    raw.lease == 0 && !is_transient(&raw.key)
}

/// The bytes of a backup. Each page is read from etcd only when the one before has been taken.
pub(crate) async fn take(etcd: Etcd) -> Result<impl Stream<Item = Result<Vec<u8>, StoreError>> + Send, StoreError> {
    let (revision, stored) = match etcd.read([format::RESTORE_KEY, format::KEY]).await? {
        (revision, [None, Some(stored)]) => (revision, format::decode(&stored.value)?),
        (_, [Some(_), _]) => return Err(StoreError::Restoring),
        (_, [None, None]) => return Err(StoreError::unavailable(etcd.endpoints(), "it holds no cluster yet")),
    };
    let (writer, head) = Writer::begin(&Header::new(&stored, revision, clock::now()));
    let rest = stream::try_unfold(Some((etcd, writer, Vec::new())), move |place| async move {
        let Some((etcd, mut writer, from)) = place else { return Ok(None) };
        let (page, next) = etcd.page(&from, AFTER_ALL, revision).await?;
        let mut text = Vec::new();
        page.into_iter().filter(lasts).for_each(|raw| writer.add(raw, &mut text));
        let place = match next {
            Some(next) => Some((etcd, writer, next)),
            None => {
                writer.end(&mut text);
                None
            }
        };
        Ok::<_, StoreError>(Some((text, place)))
    });
    Ok(stream::iter([Ok(head)]).chain(rest))
}

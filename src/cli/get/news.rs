//! What a watch has yet to print.

use std::collections::BTreeMap;

use crate::client::{Update, WatchEvent};
use crate::model::ObjectMeta;

/// What an update tells that is not known yet, and for each object whether it was deleted.
pub(super) fn news<T: Clone>(
    known: &mut BTreeMap<(String, String), T>,
    update: Update<T>,
    metadata: fn(&T) -> &ObjectMeta,
) -> Vec<(T, bool)> {
    let key = |object: &T| (metadata(object).namespace.clone(), metadata(object).name.clone());
    match update {
        Update::Changed(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
            known.insert(key(&object), object.clone());
            vec![(object, false)]
        }
        Update::Changed(WatchEvent::Deleted(object)) => {
            known.remove(&key(&object));
            vec![(object, true)]
        }
        Update::Listed(mut objects) => {
            let mut before = std::mem::replace(known, objects.iter().map(|it| (key(it), it.clone())).collect());
            let revision = |object: &T| metadata(object).resource_version;
            objects.retain(|now| before.remove(&key(now)).is_none_or(|then| revision(&then) != revision(now)));
            before.into_values().map(|gone| (gone, true)).chain(objects.into_iter().map(|it| (it, false))).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Revision;

    #[test]
    fn listing_again_shows_only_what_changed_meanwhile() {
        let list = |objects: &[(&str, i64)]| {
            let at = |(name, revision): &(&str, i64)| ObjectMeta {
                resource_version: Revision(*revision),
                ..ObjectMeta::named("", *name)
            };
            Update::Listed(objects.iter().map(at).collect())
        };
        let mut known = BTreeMap::new();
        news(&mut known, list(&[("same", 1), ("changed", 2), ("gone", 3)]), |it| it);
        let told = news(&mut known, list(&[("same", 1), ("changed", 4), ("new", 5)]), |it| it);
        let told: Vec<_> = told.iter().map(|(it, deleted)| (it.name.as_str(), *deleted)).collect();
        assert_eq!(told, [("gone", true), ("changed", false), ("new", false)]);
    }
}

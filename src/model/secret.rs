//! Secrets.

use std::collections::BTreeMap;

use super::meta::resource;

resource! {
    /// Values that only the tasks which name it can read.
    pub struct Secret("secrets", namespaced: true) {
        /// The values, in base64.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        data: BTreeMap<String, String>,
        /// Values as plain text, for writing only.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        string_data: BTreeMap<String, String>,
    }
}

resource! {
    /// A secret as etcd holds it.
    pub(crate) struct SealedSecret("secrets", namespaced: true, kind: "Secret") {
        sealed: String,
    }
}

//! Namespaces.

use super::meta::resource;

resource! {
    /// A space of job names. It can be deleted once it holds no job.
    pub struct Namespace("namespaces", namespaced: false) {}
}

//! Gets secrets and services from a controller.

use futures::stream::{BoxStream, StreamExt};

use super::handle::Handle;
use crate::model::{Inputs, Wanted};
use crate::store::Etcd;

pub(super) struct Source {}

impl Source {
    pub fn new(_etcd: Etcd) -> anyhow::Result<Self> {
        Ok(Self {})
    }
}

/// The current values, and then each change. It never ends and never goes back in time: while no controller
/// answers it gives an `Err` that says why, and tries again. When nothing is wanted it needs no controller.
pub(super) fn follow(_handle: &Handle, _wanted: Wanted) -> BoxStream<'static, Result<Inputs, String>> {
    futures::stream::iter([Ok(Inputs::default())]).chain(futures::stream::pending()).boxed() // SKELETON
}

//! Which jobs get another look because one that they depend on has changed.

use crate::runtime::Wake;
use crate::state::{Cluster, Observed};

pub(super) fn wake_dependents(_cluster: &Cluster, _observed: &Observed, _wake: &mut Wake<'_>) {} // SKELETON

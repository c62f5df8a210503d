//! The controller: the HTTP API, beside the loops.

pub(crate) mod loopback;

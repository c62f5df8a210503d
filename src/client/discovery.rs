//! Service discovery.

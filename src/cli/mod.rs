//! The `orchctl` command.

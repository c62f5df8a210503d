//! The `orchd` command.

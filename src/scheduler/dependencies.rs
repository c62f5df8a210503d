//! Which other jobs a job is waiting for.

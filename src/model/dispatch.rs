//! Asking a periodic or parameterized job for a run.

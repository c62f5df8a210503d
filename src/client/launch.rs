//! Runs of periodic and parameterized jobs.

//! What nodes and allocations really use.

//! The names that orch's own certificates have.

/// Serves the API, and is the only client that agents obey.
pub(crate) const CONTROLLER: &str = "orch:controller";
pub(crate) const ADMIN: &str = "orch:admin";
pub(crate) const ENROLLER: &str = "orch:enroller";
pub(crate) const MONITOR: &str = "orch:monitor";
pub(crate) const BRIDGE: &str = "orch:bridge";
const NODE_PREFIX: &str = "orch:node:";

/// The name of a node's agent.
pub(crate) fn of_node(node: &str) -> String {
    format!("{NODE_PREFIX}{node}")
}

/// The node, if `name` is an agent's.
pub(crate) fn node_of(name: &str) -> Option<&str> {
    name.strip_prefix(NODE_PREFIX)
}

//! The Helm chart and the Compose cluster, in containers of images that `deploy/build-images` makes.

mod chart;
mod compose;
mod helm;
mod images;
mod pods;

/// These agents have no sandboxes, since their containers are not privileged.
fn open_default_namespace() -> serde_json::Value {
    serde_json::from_str(OPEN).unwrap()
}

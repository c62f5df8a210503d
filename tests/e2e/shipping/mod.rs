//! The Helm chart and the Compose cluster, in containers of images that `deploy/build-images` makes.

mod chart;
mod compose;
mod helm;
mod images;
mod pods;

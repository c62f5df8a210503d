//! This build's images, under a tag of their own.

use std::path::Path;
use std::process::Command;

use crate::SOURCE;
use crate::harness::{Output, Setup, run};

#[track_caller]
pub fn docker<S: AsRef<std::ffi::OsStr>>(args: impl IntoIterator<Item = S>) -> Output {
    run(Command::new("docker").args(args), "")
}

/// Dropping it removes the images.
pub struct Images {
    pub tag: String,
}

impl Images {
    pub fn build() -> Self {
        let images = Self { tag: format!("test-{}", uuid::Uuid::new_v4().simple()) };
        let mut script = Command::new(Path::new(SOURCE).join("deploy/build-images"));
        crate::build(script.arg(Setup::default().binaries).arg(&images.tag));
        images
    }
}

impl Drop for Images {
    fn drop(&mut self) {
        for image in ["orch-busybox", "orch", "orch-etcd"] {
            docker(["image", "rm", &format!("{image}:{}", self.tag)]);
        }
    }
}

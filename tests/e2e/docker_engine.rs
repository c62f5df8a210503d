//! The Docker engine that tests use: the one at `DOCKER_HOST`, or the machine's.

use std::collections::HashMap;
use std::process::Command;

use bollard::Docker;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse};
use bollard::query_parameters::{
    CreateContainerOptions, CreateImageOptions, ListContainersOptions, PushImageOptions, RemoveContainerOptions,
    RemoveImageOptions,
};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub use crate::harness::skip;
use crate::harness::{Background, Cluster, http_get, wait_for};

/// Dropping it removes the images that it made and their containers. Drop it after the agents.
pub struct Engine {
    pub host: String,
    docker: Docker,
    runtime: Runtime,
    id: String,
    images: Vec<String>,
}

impl Engine {
    /// `None`, said loudly, when there is no engine. In CI that is a failure.
    pub fn find() -> Option<Self> {
        let host = std::env::var("DOCKER_HOST").unwrap_or_else(|_| "unix:///var/run/docker.sock".into());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        match runtime.block_on(async { Docker::connect_with_host(&host)?.negotiate_version().await }) {
            Ok(docker) => {
                Some(Self { host, docker, runtime, id: uuid::Uuid::new_v4().to_string(), images: Vec::new() })
            }
            Err(error) => {
                skip(&format!("Docker at {host} cannot be reached: {error}"));
                None
            }
        }
    }

    /// Makes an image that holds only the static busybox, and gives its name, which starts with `prefix`.
    pub fn import_busybox(&mut self, prefix: &str) -> String {
        let path = std::env::var_os("PATH").unwrap();
        let busybox = std::env::split_paths(&path).map(|folder| folder.join("busybox")).find(|file| file.is_file());
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_path_with_name(busybox.expect("busybox-static is not on PATH"), "bin/busybox").unwrap();
        let name = format!("{prefix}orch-test-{}", self.id);
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            repo: Some(name.clone()),
            message: Some(self.id.clone()),
            ..Default::default()
        };
        let body = bollard::body_full(archive.into_inner().unwrap().into());
        self.runtime
            .block_on(self.docker.create_image(Some(options), Some(body), None).try_collect::<Vec<_>>())
            .unwrap();
        self.images.push(name.clone());
        name
    }

    /// Pushes an image to the registry in its name, and removes it from the engine.
    pub fn move_to_registry(&self, image: &str, login: Option<(&str, &str)>) {
        let login = login.map(|(username, password)| bollard::auth::DockerCredentials {
            username: Some(username.into()),
            password: Some(password.into()),
            ..Default::default()
        });
        let options = PushImageOptions { tag: Some("latest".into()), ..Default::default() };
        self.runtime.block_on(self.docker.push_image(image, Some(options), login).try_collect::<Vec<_>>()).unwrap();
        self.remove_image(image);
    }

    pub fn remove_image(&self, image: &str) {
        self.runtime.block_on(self.docker.remove_image(image, None::<RemoveImageOptions>, None)).unwrap();
    }

    /// A name for a volume of the namespace `default`, which is removed with the images.
    pub fn volume(&self) -> &str {
        &self.id
    }

    /// The containers of this test's images, stopped ones too.
    pub fn containers(&self) -> Vec<ContainerInspectResponse> {
        let inspect = |id: String| self.runtime.block_on(self.docker.inspect_container(&id, None)).ok();
        self.container_ids().into_iter().filter_map(inspect).collect()
    }

    fn container_ids(&self) -> Vec<String> {
        let options = ListContainersOptions { all: true, ..Default::default() };
        let all = self.runtime.block_on(self.docker.list_containers(Some(options))).unwrap_or_default();
        let ours = all.into_iter().filter(|it| it.image.as_ref().is_some_and(|image| image.contains(&self.id)));
        ours.filter_map(|container| container.id).collect()
    }

    /// Creates a container as the agent with that node ID would have, for an allocation that nobody knows.
    pub fn create_orphan(&self, image: &str, node_id: &str) -> String {
        let labels = [("io.orch.node-id", node_id), ("io.orch.allocation", &self.id)];
        let body = ContainerCreateBody {
            image: Some(image.into()),
            cmd: Some(vec!["busybox".into()]),
            labels: Some(HashMap::from(labels.map(|(name, value)| (name.into(), value.into())))),
            ..Default::default()
        };
        self.runtime.block_on(self.docker.create_container(None::<CreateContainerOptions>, body)).unwrap().id
    }

    pub fn remove(&self, container: &str) {
        let options = RemoveContainerOptions { force: true, ..Default::default() };
        let _ = self.runtime.block_on(self.docker.remove_container(container, Some(options)));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.container_ids().iter().for_each(|container| self.remove(container));
        let volume = format!("orch.default.{}", self.volume());
        let _ = self
            .runtime
            .block_on(self.docker.remove_volume(&volume, None::<bollard::query_parameters::RemoveVolumeOptions>));
        for image in &self.images {
            let _ = self.runtime.block_on(self.docker.remove_image(image, None::<RemoveImageOptions>, None));
        }
    }
}

/// A registry on loopback, and its address. `extra` has sections for its configuration.
pub fn start_registry(cluster: &Cluster, mut extra: Value) -> Option<(Background, String)> {
    if Command::new("docker-registry").arg("--version").output().is_err() {
        skip("docker-registry is not on PATH");
        return None;
    }
    let (port, config) = (cluster.port(), cluster.dir().join("registry.yml"));
    let address = format!("127.0.0.1:{port}");
    extra["storage"] = json!({"filesystem": {"rootdirectory": cluster.dir().join("registry")}});
    (extra["version"], extra["http"]) = ("0.1".into(), json!({"addr": address}));
    std::fs::write(&config, extra.to_string()).unwrap();
    let registry = Background::start(Command::new("docker-registry").arg("serve").arg(config), "");
    wait_for("the registry", || http_get(port).is_some());
    Some((registry, address))
}

//! Runs a release's pods as Docker containers, since a kubelet needs a privileged one.
//!
//! Each gets the arguments, variables, mounts, user, confinement and probes of its spec as the API server stored it.
//! Services become names on a network that leads nowhere else.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::helm::{Release, items, text, write_secret};
use super::images::{Images, docker};
use crate::harness::{Cluster, Output, Proxy, wait_for, wait_some};

pub const NODE: &str = "kube-node";

struct Pod {
    template: Value,
    address: Ipv4Addr,
}

/// Dropping it removes its containers, volumes and network.
pub struct Pods<'a> {
    release: &'a Release<'a>,
    images: &'a Images,
    /// This machine's address on the network.
    pub gateway: Ipv4Addr,
    to_kubernetes: Option<Proxy>,
    dir: PathBuf,
    running: BTreeMap<String, Pod>,
}

impl<'a> Pods<'a> {
    pub fn new(machine: &Cluster, release: &'a Release<'a>, images: &'a Images) -> Self {
        let gateway = wait_some("a free subnet", || {
            let gateway = Ipv4Addr::new(10, fastrand::u8(200..250), fastrand::u8(..), 1);
            let subnet = format!("--subnet={}/24", Ipv4Addr::from_bits(gateway.to_bits() - 1));
            (docker(["network", "create", "--internal", &subnet, &images.tag]).code == 0).then_some(gateway)
        });
        let (port, dir) = (release.kubernetes.port, machine.dir().join("pods"));
        let mut pods = Self { release, images, gateway, to_kubernetes: None, dir, running: BTreeMap::new() };
        pods.to_kubernetes = Some(Proxy::between((gateway, port).into(), (Ipv4Addr::LOCALHOST, port).into()));
        pods
    }

    /// Starts what is missing, replaces one by one what has changed, and waits for every probe to pass.
    pub fn sync(&mut self) {
        let mut workloads = self.release.objects("statefulsets,deployments,daemonsets");
        // Init containers wait for other pods, and these are started one after the other.
        workloads.sort_by_key(|it| ["-etcd", "-controller"].map(|end| !text(&it["metadata"]["name"]).ends_with(end)));
        for workload in workloads {
            let mut template = workload["spec"]["template"].clone();
            template["spec"]["subdomain"] = workload["spec"]["serviceName"].clone();
            for claim in items(&workload["spec"]["volumeClaimTemplates"]) {
                let volume = json!({"name": claim["metadata"]["name"], "persistentVolumeClaim": {}});
                template["spec"]["volumes"].as_array_mut().unwrap().push(volume);
            }
            for index in 0..workload["spec"]["replicas"].as_u64().unwrap_or(1) {
                let name = format!("{}-{index}", text(&workload["metadata"]["name"]));
                if self.running.get(&name).is_none_or(|pod| pod.template != template) {
                    self.start(&name, &template);
                }
            }
        }
        self.running.iter().for_each(|(name, pod)| wait_until_ready(name, pod));
    }

    /// Runs a pod that ends by itself.
    pub fn run_once(&mut self, pod: &Value) -> Output {
        let name = text(&pod["metadata"]["name"]);
        self.start(name, pod);
        let (_, container) = (self.running.remove(name), self.container(name));
        let code = docker(["wait", &container]).ok().trim().parse().unwrap();
        Output { code, ..docker(["logs", &container]) }
    }

    /// Does a load balancer's work for a Service, on loopback.
    pub fn expose(&self, service: &str) -> Vec<Proxy> {
        let service =
            self.release.objects("services").into_iter().find(|it| it["metadata"]["name"] == service).unwrap();
        let forward = |port: &Value| {
            let mut selected = self.running.values().filter(|pod| selects(&service, &pod.template));
            let target = selected.find_map(|pod| pod.port(&port["targetPort"])).expect("no pod has that port");
            Proxy::between((Ipv4Addr::LOCALHOST, port["port"].to_string().parse().unwrap()).into(), target)
        };
        items(&service["spec"]["ports"]).iter().map(forward).collect()
    }

    fn container(&self, pod: &str) -> String {
        format!("{}-{pod}", self.images.tag)
    }

    fn start(&mut self, name: &str, template: &Value) {
        let next = Ipv4Addr::from_bits(self.gateway.to_bits() + 1 + u32::try_from(self.running.len()).unwrap());
        let earlier = self.running.get(name).map(|pod| pod.address);
        if earlier.is_some() {
            docker(["stop", "--time=30", &self.container(name)]).ok();
            assert_eq!(docker(["wait", &self.container(name)]).ok().trim(), "0", "{name} did not end well");
            docker(["rm", &self.container(name)]).ok();
        }
        let (spec, address) = (&template["spec"], earlier.unwrap_or(next));
        assert!(spec["hostNetwork"].is_null());
        let sources = self.prepare_volumes(name, spec);
        let mut shared =
            vec!["run".into(), format!("--label={}", self.images.tag), format!("--name={}", self.container(name))];
        shared.extend(self.network_flags(name, template, address));
        let fields = [("metadata.name", name), ("spec.nodeName", NODE), ("status.podIP", &address.to_string())];
        let flags = |mode: &str, container| {
            [shared.clone(), vec![mode.into()], container_flags(spec, container, &fields, &sources)].concat()
        };
        items(&spec["initContainers"]).iter().for_each(|container| drop(docker(flags("--rm", container)).ok()));
        let [container] = items(&spec["containers"]) else { panic!("{name} has several containers") };
        docker(flags("--detach", container)).ok();
        self.running.insert(name.into(), Pod { template: template.clone(), address });
    }

    fn network_flags(&self, name: &str, template: &Value, address: Ipv4Addr) -> Vec<String> {
        let mut flags = vec![
            format!("--network={}", self.images.tag),
            format!("--ip={address}"),
            format!("--hostname={name}"),
            format!("--add-host=kubernetes.default.svc:{}", self.gateway),
            "--env=KUBERNETES_SERVICE_HOST=kubernetes.default.svc".into(),
            format!("--env=KUBERNETES_SERVICE_PORT={}", self.release.kubernetes.port),
        ];
        let services = self.release.objects("services");
        // The exposed Service is for those outside.
        for service in services.iter().filter(|it| it["spec"]["type"] == "ClusterIP" && selects(it, template)) {
            let host = format!("{}.orch.svc", text(&service["metadata"]["name"]));
            if template["spec"]["subdomain"] == service["metadata"]["name"] {
                flags.push(format!("--network-alias={name}.{host}.cluster.local"));
            }
            flags.push(format!("--network-alias={host}"));
        }
        flags
    }

    /// What Docker mounts for each volume.
    fn prepare_volumes(&self, pod: &str, spec: &Value) -> BTreeMap<String, String> {
        let (dir, secrets) = (self.dir.join(pod), self.release.secrets());
        let _ = std::fs::remove_dir_all(&dir);
        let (mut sources, mut script) = (BTreeMap::new(), String::new());
        for volume in items(&spec["volumes"]) {
            let name = text(&volume["name"]);
            let source = if let Some(secret) = volume["secret"]["secretName"].as_str() {
                write_secret(&secrets[secret], &dir.join(name));
                let (mode, group) =
                    (volume["secret"]["defaultMode"].as_u64().unwrap(), &spec["securityContext"]["fsGroup"]);
                script += &format!("chmod {mode:o} /v/{name}/*; chown 0:{} /v/{name}/*;", group.as_u64().unwrap_or(0));
                dir.join(name).display().to_string()
            } else {
                assert!(volume["hostPath"].is_object() || volume["persistentVolumeClaim"].is_object(), "{volume}");
                let kept = format!("{}-{name}", self.container(pod));
                docker(["volume", "create", "--label", &self.images.tag, &kept]).ok().trim().into()
            };
            sources.insert(name.into(), source);
        }
        if let Some(account) =
            spec["serviceAccountName"].as_str().filter(|_| spec["automountServiceAccountToken"] != false)
        {
            let folder = dir.join(ACCOUNT);
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::copy(self.release.kubernetes.authority(), folder.join("ca.crt")).unwrap();
            std::fs::write(folder.join("token"), self.release.kubernetes.token_of("orch", account)).unwrap();
            std::fs::write(folder.join("namespace"), "orch").unwrap();
            script += &format!("chmod 644 /v/{ACCOUNT}/*");
            sources.insert(ACCOUNT.into(), folder.display().to_string());
        }
        let (mount, image) = (format!("--volume={}:/v", dir.display()), format!("orch-busybox:{}", self.images.tag));
        docker(["run", "--rm", "--network=none", "--entrypoint=sh", &mount, &image, "-ec", &script]).ok();
        sources
    }
}

const ACCOUNT: &str = "service-account";

fn container_flags(
    pod: &Value,
    container: &Value,
    fields: &[(&str, &str)],
    sources: &BTreeMap<String, String>,
) -> Vec<String> {
    let (user, security) = (&pod["securityContext"], &container["securityContext"]);
    assert_ne!(security["privileged"], true);
    let mut flags = vec![format!("--user={}:{}", user["runAsUser"], user["runAsGroup"])];
    let switches = [
        (security["readOnlyRootFilesystem"] == true, "--read-only"),
        (security["allowPrivilegeEscalation"] == false, "--security-opt=no-new-privileges"),
        (pod["shareProcessNamespace"] == true, "--init"),
    ];
    flags.extend(switches.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| (*flag).to_owned()));
    flags.extend(items(&security["capabilities"]["drop"]).iter().map(|it| format!("--cap-drop={}", text(it))));
    for mount in items(&container["volumeMounts"]) {
        let mode = if mount["readOnly"] == true { "ro" } else { "rw" };
        flags.push(format!("--volume={}:{}:{mode}", sources[text(&mount["name"])], text(&mount["mountPath"])));
    }
    flags.extend(
        sources.get(ACCOUNT).map(|it| format!("--volume={it}:/var/run/secrets/kubernetes.io/serviceaccount:ro")),
    );

    let words = items(&container["command"]).iter().chain(items(&container["args"]));
    let mut words: Vec<String> = words.map(|word| text(word).into()).collect();
    for variable in items(&container["env"]) {
        let (name, field) = (text(&variable["name"]), &variable["valueFrom"]["fieldRef"]["fieldPath"]);
        let (_, value) = fields.iter().find(|(path, _)| field == path).unwrap();
        flags.push(format!("--env={name}={value}"));
        words.iter_mut().for_each(|word| *word = word.replace(&format!("$({name})"), value));
    }
    flags.extend([format!("--entrypoint={}", words.remove(0)), text(&container["image"]).into()]);
    [flags, words].concat()
}

fn selects(service: &Value, pod: &Value) -> bool {
    service["spec"]["selector"].as_object().unwrap().iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

impl Pod {
    fn port(&self, name: &Value) -> Option<SocketAddr> {
        let port = items(&self.template["spec"]["containers"][0]["ports"]).iter().find(|port| port["name"] == *name)?;
        Some((self.address, port["containerPort"].to_string().parse().unwrap()).into())
    }
}

fn wait_until_ready(name: &str, pod: &Pod) {
    crate::harness::choose_cryptography();
    // A kubelet checks no certificate either.
    let http = reqwest::blocking::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let container = &pod.template["spec"]["containers"][0];
    assert!(container["readinessProbe"].is_object(), "{name} has no readiness probe");
    for probe in
        ["readinessProbe", "livenessProbe"].map(|it| &container[it]["httpGet"]).iter().filter(|it| !it.is_null())
    {
        let url = format!("{}://{}{}", text(&probe["scheme"]), pod.port(&probe["port"]).unwrap(), text(&probe["path"]));
        wait_for(&format!("{url} of {name}"), || {
            http.get(&url).send().is_ok_and(|answer| answer.status().is_success())
        });
    }
}

impl Drop for Pods<'_> {
    fn drop(&mut self) {
        let ours = format!("--filter=label={}", self.images.tag);
        for container in docker(["ps", "--all", "--format={{.Names}}", &ours]).stdout.lines() {
            if std::thread::panicking() {
                let logs = docker(["logs", "--tail=15", container]);
                eprintln!("--- {container}\n{}{}", logs.stdout, logs.stderr);
            }
            docker(["rm", "--force", container]);
        }
        for volume in docker(["volume", "ls", "--quiet", &ours]).stdout.lines() {
            docker(["volume", "rm", volume]);
        }
        docker(["network", "rm", &self.images.tag]);
    }
}

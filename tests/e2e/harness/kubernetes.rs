//! Kubernetes' own API server, with RBAC and service accounts, and without controllers or kubelets.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{Background, Cluster, Etcd, Output, run, wait_for};

/// On loopback. It has an etcd of its own, so that its writes are not taken for orch's.
pub struct Kubernetes {
    pub port: u16,
    dir: PathBuf,
    server: Option<Background>,
    etcd: Etcd,
}

impl Kubernetes {
    /// `None` if kube-apiserver, kubectl or openssl is not on the PATH.
    #[track_caller]
    pub fn start(cluster: &Cluster) -> Option<Self> {
        for (program, argument) in [("kube-apiserver", "--version"), ("kubectl", "options"), ("openssl", "version")] {
            if !Command::new(program).arg(argument).output().is_ok_and(|output| output.status.success()) {
                super::skip(&format!("{program} is not on the PATH"));
                return None;
            }
        }
        let port = cluster.port();
        let (dir, token) = (cluster.dir().join(format!("kubernetes-{port}")), uuid::Uuid::new_v4().to_string());
        fs::create_dir(&dir).unwrap();
        run(Command::new("openssl").args(["genrsa", "-out", "accounts.key", "2048"]).current_dir(&dir), "").ok();
        fs::write(dir.join("tokens.csv"), format!("{token},tester,tester,system:masters\n")).unwrap();
        let etcd = Etcd::new(&dir, cluster.port(), cluster.port(), false, false);
        etcd.start();
        let mut kubernetes = Self { port, dir, server: None, etcd };
        kubernetes.write_kubeconfig("kubeconfig", &token);
        kubernetes.resume();
        Some(kubernetes)
    }

    /// `kill -9`. Its objects stay.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Starts it again, and waits until it serves.
    #[track_caller]
    pub fn resume(&mut self) {
        let flags = format!(
            "--etcd-servers={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} \
             --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-issuer=https://localhost --service-account-key-file=accounts.key --allow-privileged=true \
             --service-account-signing-key-file=accounts.key --service-cluster-ip-range=10.0.0.0/24 --watch-cache=false",
            self.etcd.url(),
            self.port
        );
        let mut command = Command::new("kube-apiserver");
        let mut server = Background::start(command.args(flags.split(' ')).current_dir(&self.dir), "");
        wait_for("kube-apiserver", || {
            assert!(server.is_running(), "{}", server.stderr());
            std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok()
                && ["/readyz", "/api/v1/namespaces/default"]
                    .iter()
                    .all(|it| self.kubectl(&format!("get --raw {it}")).code == 0)
        });
        self.server = Some(server);
    }

    /// An administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// The file that a client must trust.
    pub fn authority(&self) -> PathBuf {
        self.dir.join("certs/apiserver.crt")
    }

    /// A token of a service account that exists.
    #[track_caller]
    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        self.kubectl(&format!("create token {account} -n {namespace}")).ok().trim().into()
    }

    #[track_caller]
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        self.write_kubeconfig(&format!("{namespace}.{account}.kubeconfig"), &self.token_of(namespace, account))
    }

    /// Runs kubectl as the administrator, with the words of `line`.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> Output {
        self.kubectl_with(line, "")
    }

    #[track_caller]
    pub fn kubectl_with(&self, line: &str, stdin: impl ToString) -> Output {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(self.kubeconfig()).arg("--cache-dir").arg(self.dir.join("cache"));
        run(command.args(line.split_whitespace()).env("KUBERC", "off"), &stdin.to_string())
    }

    fn write_kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let cluster =
            json!({"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.authority()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        fs::write(self.dir.join(name), config.to_string()).unwrap();
        self.dir.join(name)
    }
}

//! A cluster with TLS everywhere, set up as an operator would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use reqwest::blocking::Client;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::{Cluster, DEADLINE, Output, Setup, choose_cryptography, run};

impl Cluster {
    /// As [`Cluster::start`], with `orchd init`, etcd's roles and `orchd join`. The harness acts as admin and as root.
    #[track_caller]
    pub fn secure(agents: usize) -> Self {
        let cluster = Self::secure_empty();
        cluster.new_controller().start();
        cluster.allow_everything();
        cluster.start_agents(agents);
        cluster
    }

    /// Only the credentials, and etcd with its roles.
    #[track_caller]
    pub fn secure_empty() -> Self {
        let cluster = Self::secure_stopped();
        cluster.etcd.start();
        cluster.orchd(&format!("init pki --etcd {}", cluster.etcd.url())).ok();
        cluster
    }

    /// Only the credentials.
    #[track_caller]
    pub fn secure_stopped() -> Self {
        let cluster = Self::with(Setup::default(), true);
        cluster.orchd("init pki").ok();
        cluster
    }

    /// Lets jobs in `default` do what they may on a cluster without TLS.
    #[track_caller]
    pub fn allow_everything(&self) {
        self.apply(super::open_namespace("default"));
    }

    /// The folder of `orchd init`.
    pub fn pki(&self) -> PathBuf {
        self.dir().join("pki")
    }

    /// An HTTP client that trusts the cluster's CA, and shows the certificate of that TLS folder or none.
    #[track_caller]
    pub fn http_as(&self, folder: Option<&Path>) -> Client {
        https(&self.pki().join("admin"), folder)
    }

    /// orchd with the words of `line`, in the cluster's folder, to give to `run` or `Background::start`.
    pub fn orchd_command(&self, line: &str) -> Command {
        let mut command = Command::new(self.binary("orchd"));
        command.args(line.split_whitespace()).current_dir(self.dir());
        command
    }

    #[track_caller]
    pub fn orchd(&self, line: &str) -> Output {
        run(&mut self.orchd_command(line), "")
    }
}

#[track_caller]
pub(super) fn https(trusting: &Path, showing: Option<&Path>) -> Client {
    let builder = Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(DEADLINE).tls_info(true);
    let builder = builder.resolve("agent.orch", ([127, 0, 0, 1], 0).into());
    builder.tls_backend_preconfigured(tls_config(trusting, showing)).build().unwrap()
}

/// Both are TLS folders.
#[track_caller]
pub fn tls_config(trusting: &Path, showing: Option<&Path>) -> ClientConfig {
    choose_cryptography();
    let provider = Arc::clone(rustls::crypto::CryptoProvider::get_default().unwrap());
    let certificates = |path: PathBuf| CertificateDer::pem_file_iter(path).unwrap().map(Result::unwrap);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(trusting.join("ca.crt")));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let builder = builder.with_root_certificates(Arc::new(roots));
    let Some(folder) = showing else { return builder.with_no_client_auth() };
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key")).unwrap();
    builder.with_client_auth_cert(certificates(folder.join("tls.crt")).collect(), key).unwrap()
}

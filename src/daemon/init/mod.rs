//! `orchd init`: a cluster's certificate authorities and credentials.

pub(super) mod etcd;
mod folders;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde_json::json;

use crate::manifest;
use crate::model::{DEFAULT_NAMESPACE, Duration, identity};
use crate::net::https_url;
use crate::net::pki::files;
use crate::net::tls::{AUTHORITIES_FILE, CERTIFICATE_FILE, KEY_FILE};
use crate::server::Keyring;
use crate::store::{EtcdConfig, roles};
use folders::Issuing;

const DEFAULT_SERVER: &str = "https://127.0.0.1:7646";
/// What `--peer-cert-allowed-cn` must say. It is no user of etcd.
const ETCD_MEMBER: &str = "orch-etcd";

#[derive(clap::Args)]
pub(super) struct InitOptions {
    /// Where to keep it all; whoever can read this folder owns the cluster
    dir: PathBuf,
    /// A name or address at which users reach the API; repeat it for several
    #[arg(long, value_name = "NAME_OR_IP", value_delimiter = ',', value_parser = host)]
    host: Vec<String>,
    /// A name or address of an etcd member; repeat it for several
    #[arg(long, value_name = "NAME_OR_IP", value_delimiter = ',', value_parser = host)]
    etcd_host: Vec<String>,
    /// The API's URL, for admin.kubeconfig [default: port 7646 of the first --host, or of 127.0.0.1]
    #[arg(long, value_name = "URL", value_parser = https_url)]
    server: Option<String>,
    /// Then wait for etcd at these URLs, and do what init-etcd does
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = https_url)]
    etcd: Vec<String>,
    /// What the cluster's keys in etcd start with [default: /orch/v1/]
    #[arg(long, value_name = "PREFIX", requires = "etcd", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    etcd_prefix: Option<String>,
    /// Issue every certificate again but those of the CAs, for the same keys and with any new hosts added
    #[arg(long)]
    renew: bool,
    /// How long the certificates that it issues are valid
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    lifetime: Duration,
}

pub(super) async fn run(options: InitOptions) -> anyhow::Result<()> {
    make_files(&options)?;
    if options.etcd.is_empty() {
        return Ok(());
    }
    let prefix = options.etcd_prefix.as_deref().unwrap_or(EtcdConfig::DEFAULT_PREFIX);
    etcd::run(&EtcdConfig::new(&options.etcd).with_prefix(prefix).with_tls(options.dir.join("etcd-root"))).await
}

fn make_files(options: &InitOptions) -> anyhow::Result<()> {
    ensure!(options.lifetime >= Duration::from_secs(1), "--lifetime must be at least 1s");
    let dir = options.dir.as_path();
    let _lock = files::lock_private_folder(dir)?;
    let open = |folder, name, witness| Issuing::open(dir, folder, name, witness, options.renew, options.lifetime);

    let is_new = !dir.join("ca").join(CERTIFICATE_FILE).exists();
    let orch = open("ca", "orch CA", "controller/tls")?;
    orch.server("controller/tls", identity::CONTROLLER, hosts(&options.host, options.server.as_slice()))?;
    orch.copy_to("controller/signer")?;
    orch.client("admin", identity::ADMIN)?;
    orch.client("monitor", identity::MONITOR)?;
    orch.client("enroller", identity::ENROLLER)?;
    orch.client("bridge", identity::BRIDGE)?;

    let etcd = open("etcd-ca", "orch etcd CA", "etcd")?;
    etcd.server("etcd", ETCD_MEMBER, hosts(&options.etcd_host, &options.etcd))?;
    etcd.client("etcd-root", roles::ROOT)?;
    etcd.client("etcd-extension", roles::EXTENSION)?;
    etcd.client("controller/etcd", roles::CONTROLLER)?;
    etcd.client("controller/agent-etcd", roles::AGENT)?;

    let secrets_key = dir.join("controller/secrets.key");
    // A later key would open none of the cluster's secrets, and could be copied over the one that does.
    if is_new && !secrets_key.exists() {
        Keyring::create_if_absent(&secrets_key)?;
        say(format_args!("made {}", secrets_key.display()));
    }
    write_kubeconfig(options)?;
    if secrets_key.exists() {
        say(format_args!("{} has every credential", dir.display()));
    } else {
        let path = secrets_key.display();
        say(format_args!("{path} is missing, and is made only with a new CA: keep the one that the controllers have"));
    }
    Ok(())
}

fn write_kubeconfig(options: &InitOptions) -> anyhow::Result<()> {
    let path = options.dir.join("admin.kubeconfig");
    let old_server = path.exists().then(|| server_in(&path)).transpose()?;
    if let (Some(old), false) = (&old_server, options.renew) {
        let is_same = options.server.as_ref().is_none_or(|server| server == old);
        ensure!(is_same, "{} names the server {old:?}: add --renew to change it", path.display());
        return Ok(());
    }
    let by_host = options.host.iter().find(|host| !host.starts_with('*')).map(|host| match host.contains(':') {
        true => format!("https://[{host}]:7646"),
        false => format!("https://{host}:7646"),
    });
    let server = options.server.clone().or(old_server).or(by_host).unwrap_or_else(|| DEFAULT_SERVER.into());
    let data = |file| files::read(&options.dir.join("admin").join(file)).map(|pem| BASE64_STANDARD.encode(pem));
    let cluster = json!({"server": server, "certificate-authority-data": data(AUTHORITIES_FILE)?});
    let user = json!({"client-certificate-data": data(CERTIFICATE_FILE)?, "client-key-data": data(KEY_FILE)?});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "orch", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "orch", "context": {"cluster": "orch", "user": "admin", "namespace": DEFAULT_NAMESPACE}}],
        "current-context": "orch",
    });
    files::write_private(&path, &manifest::to_yaml(&config))?;
    say(format_args!("made {} for {server}", path.display()));
    Ok(())
}

fn server_in(kubeconfig: &Path) -> anyhow::Result<String> {
    let text = files::read(kubeconfig)?;
    let server = text.lines().find_map(|line| line.trim().strip_prefix("server:"));
    let server = server.with_context(|| format!("{} names no server: delete it", kubeconfig.display()))?;
    Ok(server.trim().trim_matches(['"', '\'']).into())
}

/// Those that were named, those of `urls`, and this machine.
fn hosts(named: &[String], urls: &[String]) -> BTreeSet<String> {
    let of_url = |url: &String| Some(Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned());
    let local = ["localhost", "127.0.0.1"].map(String::from);
    named.iter().cloned().chain(urls.iter().filter_map(of_url)).chain(local).collect()
}

fn host(text: &str) -> Result<String, &'static str> {
    if let Ok(ip) = text.parse::<IpAddr>() {
        return Ok(ip.to_string());
    }
    match rustls::pki_types::DnsName::try_from(text.strip_prefix("*.").unwrap_or(text)) {
        Ok(_) => Ok(text.to_ascii_lowercase()),
        Err(_) => Err("write a host name or an IP address, with no scheme or port"),
    }
}

pub(super) fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

//! What an enrolled node keeps in `credentials/` of its data folder.

pub(super) mod renewal;
mod request;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use request::{Failure, ask, send};

use crate::model::{ClusterAddresses, EnrolAnswer, EnrolRequest, TlsFiles, identity};
use crate::net::pki::{Key, certificates, files, subject_of};
use crate::net::tls::{AUTHORITIES_FILE, CERTIFICATE_FILE, Credentials, KEY_FILE};
use crate::store::clock;

const SETTINGS_FILE: &str = "cluster.json";
const ETCD_VERSION_PREFIX: &str = "etcd.";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    pub name: String,
    /// What `orchd join` was given. It still leads to a controller when etcd no longer lets the agent look for one.
    pub joined_at: String,
    #[serde(flatten)]
    pub addresses: ClusterAddresses,
}

#[derive(Clone, Debug)]
pub(crate) struct Wallet(PathBuf);

impl Wallet {
    pub fn of(data_dir: &Path) -> Self {
        Self(data_dir.join("credentials"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn tls(&self) -> PathBuf {
        self.0.join("tls")
    }

    /// A link, so that a new key, certificate and CA come in one step.
    pub fn etcd(&self) -> PathBuf {
        self.0.join("etcd")
    }

    /// `None` unless the node has joined.
    pub fn settings(&self) -> anyhow::Result<Option<Settings>> {
        let path = self.0.join(SETTINGS_FILE);
        if !path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(None);
        }
        serde_json::from_str(&files::read(&path)?).map(Some).with_context(|| format!("{} is damaged", path.display()))
    }

    pub fn has_valid_certificate(&self) -> bool {
        Credentials::open(&self.tls()).is_ok_and(|tls| tls.subject().not_after > clock::now().unix_millis() / 1000)
    }

    /// The key is made once, and never leaves the machine.
    pub fn request(&self) -> anyhow::Result<EnrolRequest> {
        let csr = Key::read_or_make(&self.tls().join(KEY_FILE))?.signing_request()?;
        Ok(EnrolRequest { csr, certificate: files::read(&self.tls().join(CERTIFICATE_FILE)).unwrap_or_default() })
    }

    /// Writes what has changed. The settings come last, as they say that the node has joined.
    pub fn store(&self, name: &str, joined_at: &str, answer: &EnrolAnswer) -> anyhow::Result<Settings> {
        certificates(&answer.authorities).context("cannot use the CAs that the controller sent")?;
        let is_own = subject_of(&answer.certificate).is_some_and(|subject| subject.name == identity::of_node(name));
        ensure!(is_own, "the controller sent no certificate for node {name}");
        files::write_public(&self.tls().join(AUTHORITIES_FILE), &answer.authorities)?;
        files::write_public(&self.tls().join(CERTIFICATE_FILE), &answer.certificate)?;
        if let Some(etcd) = &answer.etcd_tls {
            self.store_etcd(etcd).context("cannot store the credential for etcd")?;
        }
        let settings = Settings { name: name.into(), joined_at: joined_at.into(), addresses: answer.addresses.clone() };
        files::write_public(&self.0.join(SETTINGS_FILE), &(serde_json::to_string_pretty(&settings)? + "\n"))?;
        Ok(settings)
    }

    fn store_etcd(&self, new: &TlsFiles) -> anyhow::Result<()> {
        if files::read_tls_folder(&self.etcd()).is_ok_and(|old| old == *new) {
            return Ok(());
        }
        let draft = tempfile::TempDir::with_prefix_in(ETCD_VERSION_PREFIX, &self.0)?;
        files::write_public(&draft.path().join(AUTHORITIES_FILE), &new.authorities)?;
        files::write_public(&draft.path().join(CERTIFICATE_FILE), &new.certificate)?;
        files::write_private(&draft.path().join(KEY_FILE), &new.key)?;
        Credentials::open(draft.path())?;

        let (version, link) = (draft.path().file_name().unwrap_or_default().to_owned(), draft.path().join("link"));
        std::os::unix::fs::symlink(&version, &link)?;
        fs::rename(link, self.etcd())?;
        let _ = draft.keep();
        fs::File::open(&self.0)?.sync_all()?;
        for entry in fs::read_dir(&self.0)?.flatten() {
            if entry.file_name() != version && entry.file_name().to_string_lossy().starts_with(ETCD_VERSION_PREFIX) {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}

/// The real places of those that exist, without any that lies in another.
pub(super) fn folders(paths: [Option<&Path>; 3]) -> Vec<PathBuf> {
    let mut real: Vec<_> = paths.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    real.sort();
    real.dedup_by(|later, earlier| later.starts_with(earlier));
    real
}

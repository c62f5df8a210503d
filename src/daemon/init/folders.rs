//! The TLS folders under one certificate authority.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::say;
use crate::model::Duration;
use crate::net::pki::{Authority, Key, Profile, Usage, certificates, files, hosts_of};
use crate::net::tls::{AUTHORITIES_FILE, CERTIFICATE_FILE, KEY_FILE};
use crate::store::clock;

/// In a CA's folder: other CAs to trust as well, as during a rotation.
const OTHERS_FILE: &str = "others.crt";

pub(super) struct Issuing<'a> {
    root: &'a Path,
    folder: PathBuf,
    authority: Authority,
    trusted: String,
    renew: bool,
    lifetime: Duration,
}

impl<'a> Issuing<'a> {
    /// Makes the CA if it is missing, unless the folder `witness` shows that there has been one.
    pub fn open(
        root: &'a Path,
        folder: &str,
        name: &str,
        witness: &str,
        renew: bool,
        lifetime: Duration,
    ) -> anyhow::Result<Self> {
        let (folder, witness) = (root.join(folder), root.join(witness).join(CERTIFICATE_FILE));
        if !folder.join(CERTIFICATE_FILE).exists() {
            let (place, signed) = (folder.display(), witness.display());
            ensure!(!witness.exists(), "the CA that signed {signed} is missing from {place}: put it back");
            Authority::make(&folder, name)?;
            say(format_args!("made {place}"));
        }
        let authority = Authority::read(&folder)?;
        let (mut trusted, others) = (format!("{}\n", authority.pem.trim_end()), folder.join(OTHERS_FILE));
        if others.exists() {
            let pem = files::read(&others)?;
            certificates(&pem).with_context(|| format!("cannot use {}", others.display()))?;
            trusted += &pem;
        }
        Ok(Self { root, folder, authority, trusted, renew, lifetime })
    }

    pub fn client(&self, folder: &str, name: &str) -> anyhow::Result<()> {
        self.fill(&self.root.join(folder), name, Usage::Client)
    }

    /// A host that its certificate has is never dropped.
    pub fn server(&self, folder: &str, name: &str, mut hosts: BTreeSet<String>) -> anyhow::Result<()> {
        let folder = self.root.join(folder);
        let path = folder.join(CERTIFICATE_FILE);
        if path.exists() {
            let old = hosts_of(&files::read(&path)?).with_context(|| format!("cannot use {}", path.display()))?;
            if let Some(new) = hosts.iter().find(|host| !old.contains(host)) {
                ensure!(self.renew, "{} is not for {new}: add --renew to issue it again", path.display());
            }
            hosts.extend(old);
        }
        self.fill(&folder, name, Usage::ClientAndServer(&Vec::from_iter(hosts)))
    }

    /// Copies the CA, with its key.
    pub fn copy_to(&self, folder: &str) -> anyhow::Result<()> {
        let (key, certificate) = (self.root.join(folder).join(KEY_FILE), self.root.join(folder).join(CERTIFICATE_FILE));
        if self.renew || !key.exists() || !certificate.exists() {
            files::write_private(&key, &files::read(&self.folder.join(KEY_FILE))?)?;
            files::write_public(&certificate, &self.authority.pem)?;
        }
        Ok(())
    }

    /// The key is kept, so that a process that follows the folder never sees a pair that does not match.
    fn fill(&self, folder: &Path, name: &str, usage: Usage<'_>) -> anyhow::Result<()> {
        let [authorities, certificate, key] = [AUTHORITIES_FILE, CERTIFICATE_FILE, KEY_FILE].map(|it| folder.join(it));
        if self.renew || !authorities.exists() {
            files::write_public(&authorities, &self.trusted)?;
        }
        if !key.exists() && certificate.exists() {
            std::fs::remove_file(&certificate).with_context(|| format!("cannot replace {}", certificate.display()))?;
        }
        if self.renew || !certificate.exists() {
            let profile = Profile { name, usage, lifetime: self.lifetime.into() };
            files::write_public(&certificate, &self.authority.issue(&profile, &Key::read_or_make(&key)?)?)?;
            say(format_args!("made {} for {name}, until {}", folder.display(), clock::now() + self.lifetime));
        }
        Ok(())
    }
}

//! The controller's keys, and sealing with them. No message here quotes a key or a value.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

use crate::model::{ObjectMeta, SealedSecret, SecretData, from_base64, to_base64};

const KEY_BYTES: usize = 32;
const LARGEST_FILE: u64 = 64 << 10;
/// Sealed among the values, under a name that no key can have.
pub(super) const APPLIED_COPY: &str = "/last-applied";
const HOW_TO_MAKE: &str = "make the file with `(umask 077; openssl rand -base64 32 > FILE)`";

/// The first key seals, and all open. It is empty when the controller was given no file.
#[derive(Default)]
pub(crate) struct Keyring(Vec<SealingKey>);

struct SealingKey {
    /// From a hash of the key, so that equal keys have equal IDs on every controller.
    id: String,
    cipher: LessSafeKey,
}

impl Keyring {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let (file, mut bytes) = (File::open(path)?, Vec::new());
            (&file).take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than {} KiB", LARGEST_FILE >> 10);
            let keyring = Self::parse(&String::from_utf8_lossy(&bytes))?;
            if file.metadata()?.permissions().mode() & 0o004 != 0 {
                tracing::warn!("every user of this machine may read {}: run `chmod 600` on it", path.display());
            }
            Ok(keyring)
        };
        read().map_err(|error| anyhow!("cannot use --secrets-key {}: {error}; {HOW_TO_MAKE}", path.display()))
    }

    /// Writes a file with one new key, which only its owner can read, unless there is one.
    pub fn create_if_absent(path: &Path) -> anyhow::Result<()> {
        let create = || {
            let (mut key, folder) = ([0; KEY_BYTES], path.parent().unwrap_or(path));
            SystemRandom::new().fill(&mut key).ok().context("the system gives no random numbers")?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", BASE64_STANDARD.encode(key))?;
            // It must be on the disk before anything that it seals is.
            file.as_file().sync_all()?;
            file.persist_noclobber(path)?;
            anyhow::Ok(File::open(folder)?.sync_all()?)
        };
        if path.exists() { Ok(()) } else { create().with_context(|| format!("cannot make {}", path.display())) }
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let lines =
            (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let key = |(number, line): (usize, &str)| {
            let key = BASE64_STANDARD.decode(line).ok().and_then(|bytes| SealingKey::new(&bytes));
            key.with_context(|| format!("line {number} is not {KEY_BYTES} bytes in base64"))
        };
        let keys: Vec<_> = lines.map(key).collect::<anyhow::Result<_>>()?;
        ensure!(!keys.is_empty(), "it holds no key");
        Ok(Self(keys))
    }

    pub fn ids(&self) -> String {
        self.0.iter().map(|key| key.id.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub fn seals_with(&self, id: &str) -> bool {
        self.0.first().is_some_and(|key| key.id == id)
    }

    pub fn seal(&self, metadata: ObjectMeta, values: &SecretData) -> Result<SealedSecret, String> {
        let key = self.0.first().ok_or_else(|| {
            format!(
                "this controller has no key to encrypt secrets with: {HOW_TO_MAKE}, and start every controller with \
                 --secrets-key FILE"
            )
        })?;
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).map_err(|_| "the system gives no random numbers")?;
        let mut text = serde_json::to_vec(&to_base64(values)).map_err(|_| "cannot encode the secret")?;
        key.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), bound_to(&metadata), &mut text)
            .map_err(|_| "cannot encrypt the secret")?;
        let sealed = BASE64_STANDARD.encode([&nonce[..], &text].concat());
        Ok(SealedSecret::new(
            metadata,
            values.keys().filter(|name| *name != APPLIED_COPY).cloned().collect(),
            key.id.clone(),
            sealed,
        ))
    }

    pub fn open(&self, secret: &SealedSecret) -> Result<SecretData, String> {
        let mut values = self.open_all(secret)?;
        values.remove(APPLIED_COPY);
        Ok(values)
    }

    /// With what is under [`APPLIED_COPY`].
    pub(super) fn open_all(&self, secret: &SealedSecret) -> Result<SecretData, String> {
        let (ObjectMeta { namespace, name, .. }, id) = (&secret.metadata, &secret.sealed_with);
        let Some(key) = self.0.iter().find(|key| key.id == *id) else {
            let has = match self.ids() {
                ids if ids.is_empty() => "was started without --secrets-key".into(),
                ids => format!("has only {ids} in its --secrets-key file"),
            };
            return Err(format!(
                "secret {namespace}/{name} is sealed with key {id:.16}, and this controller {has}: give it that key"
            ));
        };
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(&secret.sealed).ok()?;
            let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
            let text = key.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), bound_to(&secret.metadata), text);
            from_base64(&serde_json::from_slice(text.ok()?).ok()?)
        };
        open().ok_or_else(|| {
            format!(
                "secret {namespace}/{name} was altered in etcd, or copied from another name: restore its value there"
            )
        })
    }
}

impl SealingKey {
    fn new(bytes: &[u8]) -> Option<Self> {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, bytes).ok()?);
        let hash = digest(&SHA256, &[b"orch secrets key ID\0", bytes].concat());
        Some(Self { id: hash.as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect(), cipher })
    }
}

/// Neither part can have a slash, so no two secrets share it.
fn bound_to(metadata: &ObjectMeta) -> Aad<String> {
    Aad::from(format!("secrets/{}/{}", metadata.namespace, metadata.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyring(keys: &[u8]) -> Keyring {
        let lines: Vec<_> = keys.iter().map(|byte| BASE64_STANDARD.encode([*byte; KEY_BYTES])).collect();
        Keyring::parse(&format!("# newest first\n\n{}\r\n", lines.join("\n"))).unwrap()
    }

    #[test]
    fn a_secret_opens_only_with_its_key_and_under_its_own_name() {
        let values = SecretData::from([("a".into(), vec![0, 255])]);
        let seal = || keyring(&[1, 2]).seal(ObjectMeta::named("shop", "db"), &values).unwrap();
        assert_ne!(seal().sealed, seal().sealed);
        assert_eq!(keyring(&[3, 1]).open(&seal()).unwrap(), values);
        assert!(keyring(&[2]).open(&seal()).unwrap_err().contains("has only"));
        assert!(Keyring::default().open(&seal()).unwrap_err().contains("without --secrets-key"));

        let edits: [fn(&mut SealedSecret); 4] = [
            |secret| secret.metadata.name = "other".into(),
            |secret| secret.metadata.namespace = "other".into(),
            |secret| secret.sealed.insert_str(20, "AAAA"),
            |secret| secret.sealed.truncate(4),
        ];
        for edit in edits {
            let mut secret = seal();
            edit(&mut secret);
            assert!(keyring(&[1]).open(&secret).unwrap_err().contains("was altered"));
        }
    }

    #[test]
    fn a_malformed_file_is_refused_by_line() {
        let good = BASE64_STANDARD.encode([1; KEY_BYTES]);
        for (text, why) in [
            ("# nothing\n".to_owned(), "it holds no key"),
            (format!("{good}\nhunter2\n"), "line 2 is not 32 bytes in base64"),
            (BASE64_STANDARD.encode([1; 16]), "line 1 is not 32 bytes in base64"),
        ] {
            assert_eq!(Keyring::parse(&text).err().unwrap().to_string(), why);
        }
    }
}

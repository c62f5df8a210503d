//! Files that a reader, or a power cut, finds either old or new.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::Context;

use crate::model::TlsFiles;
use crate::net::tls::{AUTHORITIES_FILE, CERTIFICATE_FILE, KEY_FILE};

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn write_public(path: &Path, text: &str) -> anyhow::Result<()> {
    write(path, text, 0o644)
}

pub(crate) fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    write(path, text, 0o600)
}

/// Makes a folder that only its owner can enter, unless it is there, and waits to be the only one who works in it.
pub(crate) fn lock_private_folder(path: &Path) -> anyhow::Result<File> {
    let lock = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let folder = File::open(path)?;
        folder.lock().map(|()| folder)
    };
    lock().with_context(|| format!("cannot use the folder {}", path.display()))
}

/// Leaves a file alone that has that text already.
fn write(path: &Path, text: &str, mode: u32) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let replace = || {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn read_tls_folder(folder: &Path) -> anyhow::Result<TlsFiles> {
    Ok(TlsFiles {
        authorities: read(&folder.join(AUTHORITIES_FILE))?,
        certificate: read(&folder.join(CERTIFICATE_FILE))?,
        key: read(&folder.join(KEY_FILE))?,
    })
}

//! Where tasks' secrets lie: in a private folder on a tmpfs that the machine has anyway. That takes no privilege,
//! and no mount that a killed agent would leave behind.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::access::gate;

const TMPFS_MAGIC: u64 = 0x0102_1994;

pub(in crate::agent) struct SecretsRoot {
    /// It has a folder for each allocation that is running.
    pub path: PathBuf,
}

impl SecretsRoot {
    /// `anchor` is a link to the folder, or the folder itself where there is no tmpfs.
    pub fn open(anchor: &Path) -> io::Result<Self> {
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
        Self::open_in(anchor, ["/run".into(), "/dev/shm".into()].into_iter().chain(runtime))
    }

    fn open_in(anchor: &Path, places: impl IntoIterator<Item = PathBuf>) -> io::Result<Self> {
        match fs::read_link(anchor) {
            Ok(path) if is_ours(&path) => return Ok(Self { path }),
            // A reboot took it, and anybody can have taken its name since.
            Ok(_) => fs::remove_file(anchor)?,
            // Running tasks use the one on the disk.
            Err(_) if fs::remove_dir(anchor).is_err() && anchor.is_dir() => return Ok(Self { path: anchor.into() }),
            Err(_) => {}
        }
        let name = format!("orch-secrets-{}", uuid::Uuid::new_v4().simple());
        for path in places.into_iter().filter(|place| is_tmpfs(place)).map(|place| place.join(&name)) {
            symlink(&path, anchor)?;
            if gate(&path, true).is_ok() {
                return Ok(Self { path });
            }
            fs::remove_file(anchor)?;
        }
        gate(anchor, true).map(|_| Self { path: anchor.into() })
    }

    pub fn in_memory(&self) -> Result<(), String> {
        is_tmpfs(&self.path).then_some(()).ok_or_else(|| {
            format!(
                "none of /run, /dev/shm and $XDG_RUNTIME_DIR was a writable tmpfs, so they are in {}",
                self.path.display()
            )
        })
    }

    pub fn allocation_ids(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }
}

impl Drop for SecretsRoot {
    fn drop(&mut self) {
        // It fails, as it should, while any task has secrets in it.
        let _ = fs::remove_dir(&self.path);
    }
}

fn is_ours(path: &Path) -> bool {
    let me = rustix::process::geteuid().as_raw();
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir() && found.uid() == me && found.mode() & 0o066 == 0)
}

fn is_tmpfs(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|found| u64::try_from(found.f_type) == Ok(TMPFS_MAGIC))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_tmpfs_secrets_lie_in_the_data_folder_and_a_folder_that_others_can_write_is_not_reused() {
        use std::os::unix::fs::PermissionsExt;
        let data = tempfile::tempdir().unwrap();
        let (anchor, squatted) = (data.path().join("secrets"), data.path().join("squatted"));
        fs::create_dir(&squatted).unwrap();
        fs::set_permissions(&squatted, fs::Permissions::from_mode(0o777)).unwrap();
        symlink(&squatted, &anchor).unwrap();
        let root = SecretsRoot::open_in(&anchor, []).unwrap();
        assert!(root.path == anchor && is_ours(&anchor));
        assert_eq!(root.in_memory().is_ok(), is_tmpfs(data.path()));
    }
}

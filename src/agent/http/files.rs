//! Lists a task's folders and streams its files. The task decides what is in them, so nothing there is trusted.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::target::Target;
use super::{Parameters, Refusal, raw_bytes};
use crate::model::{EntryType, Folder, FolderEntry, Timestamp};

const SHARED: &str = "alloc";
const MOST_ENTRIES: usize = 50_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    task: String,
    path: String,
}

pub(super) async fn read(target: Target, Parameters(options): Parameters<Options>) -> Result<Response, Refusal> {
    let (dir, path) = (&target.0.dir, plain(&options.path)?);
    let tasks: Vec<_> = target.0.assignment().group.tasks.iter().map(|task| dir.task(&task.name)).collect();
    let secrets = tasks.iter().flat_map(|task| [task.work().join("secrets"), task.vault().into()]).collect();
    let (view, path) = match path.strip_prefix(SHARED) {
        Ok(rest) => {
            if !options.task.is_empty() {
                target.task(&options.task)?;
            }
            (View { root: dir.shared(), shared: None, secrets }, rest.to_owned())
        }
        Err(_) => {
            let task = target.task(&options.task)?;
            (View { root: dir.task(&task.name).work(), shared: Some(dir.shared()), secrets }, path)
        }
    };
    if !view.root.exists() {
        return Err(Refusal::conflict(format!(
            "allocation {} has no such folder, as it has not started{}",
            target.0.id,
            target.explanation()
        )));
    }
    let found = tokio::task::spawn_blocking(move || view.open(&path)).await.unwrap_or_else(|error| Err(error.into()));
    match found.map_err(|error| refusal(&options.path, &error))? {
        Found::Folder(folder) => Ok(Json(folder).into_response()),
        Found::File(file, length) => {
            // A file that grows must not keep the answer going for ever.
            let bytes = tokio::fs::File::from_std(file).take(length);
            Ok(raw_bytes(Body::from_stream(ReaderStream::with_capacity(bytes, 64 << 10))))
        }
    }
}

/// The path without empty and `.` parts. A leading slash means the working folder, as it does in a container.
fn plain(path: &str) -> Result<PathBuf, Refusal> {
    let parts = || path.split('/').filter(|part| !matches!(*part, "" | "."));
    if parts().any(|part| part == "..") || path.contains('\0') {
        return Err(Refusal::bad_request(format!("{path:?} is not a path inside the task's folder, without `..`")));
    }
    Ok(parts().collect())
}

fn refusal(path: &str, error: &io::Error) -> Refusal {
    let code = match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => StatusCode::NOT_FOUND,
        io::ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    Refusal(code, format!("cannot read {path:?}: {error}"))
}

/// A folder that may be read.
struct View {
    root: PathBuf,
    /// Listed in the root as `alloc`.
    shared: Option<PathBuf>,
    /// For each of the allocation's tasks, `secrets` as the task names it and where it really is.
    secrets: Vec<PathBuf>,
}

enum Found {
    Folder(Folder),
    File(File, u64),
}

impl View {
    fn open(&self, path: &Path) -> io::Result<Found> {
        let secret = || io::Error::new(io::ErrorKind::PermissionDenied, "secrets/ is never served");
        if self.secrets.iter().any(|secrets| self.root.join(path).starts_with(secrets)) {
            return Err(secret());
        }
        // O_PATH pins the file without opening it, which would wait on a FIFO or stir a device. All that follows is
        // about this very file, whatever the task renames meanwhile.
        let mut pin = OpenOptions::new();
        pin.read(true).custom_flags(OFlags::PATH.bits().cast_signed());
        let root = Dir::open_ambient_dir(&self.root, ambient_authority())?;
        let pinned = root.open_with(Path::new(".").join(path), &pin).map_err(explain_escape)?.into_std();
        let (facts, itself) = (pinned.metadata()?, PathBuf::from(format!("/proc/self/fd/{}", pinned.as_raw_fd())));
        if self.is_secret(&fs::read_link(&itself)?, &facts) {
            Err(secret())
        } else if facts.is_file() {
            Ok(Found::File(File::open(itself)?, facts.len()))
        } else if facts.is_dir() {
            list(&itself, self.shared.as_deref().filter(|_| path.as_os_str().is_empty())).map(Found::Folder)
        } else {
            Err(io::Error::other("it is a FIFO, socket or device, and only files and folders are served"))
        }
    }

    fn is_secret(&self, real_path: &Path, facts: &Metadata) -> bool {
        let has_other_names = facts.is_file() && facts.nlink() > 1;
        let mut folders = self.secrets.iter().filter_map(|secrets| secrets.canonicalize().ok());
        folders.any(|secrets| real_path.starts_with(&secrets) || (has_other_names && holds(secrets, facts)))
    }
}

/// cap-std's own refusal is the only error here that does not come from the system.
fn explain_escape(error: io::Error) -> io::Error {
    match (error.kind(), error.raw_os_error()) {
        (kind @ io::ErrorKind::PermissionDenied, None) => {
            io::Error::new(kind, "a link on the way is absolute or leads out of the folder")
        }
        _ => error,
    }
}

/// Whether a file is anywhere under a folder, on the same file system.
fn holds(folder: PathBuf, file: &Metadata) -> bool {
    let mut folders = vec![folder];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(facts) if facts.dev() != file.dev() => {}
                Ok(facts) if facts.ino() == file.ino() => return true,
                Ok(facts) if facts.is_dir() => folders.push(entry.path()),
                _ => {}
            }
        }
    }
    false
}

fn list(folder: &Path, shared: Option<&Path>) -> io::Result<Folder> {
    let mut inside = fs::read_dir(folder)?.flatten().filter(|it| shared.is_none() || it.file_name() != SHARED);
    let describe = |it: fs::DirEntry| entry(it.file_name().to_string_lossy().into(), &it.path());
    let mut entries: Vec<_> = inside.by_ref().take(MOST_ENTRIES).filter_map(describe).collect();
    entries.extend(shared.and_then(|shared| entry(SHARED.into(), shared)));
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Folder { entries, truncated: inside.next().is_some() })
}

/// `None` when it has gone meanwhile.
fn entry(name: String, path: &Path) -> Option<FolderEntry> {
    /// The end of the year 9999. A task can give a file any time.
    const LATEST: i64 = 253_402_300_799;
    let facts = path.symlink_metadata().ok()?;
    let entry_type = match facts.file_type() {
        it if it.is_file() => EntryType::File,
        it if it.is_dir() => EntryType::Folder,
        it if it.is_symlink() => EntryType::Link,
        _ => EntryType::Special,
    };
    let target = facts.is_symlink().then(|| fs::read_link(path).ok()).flatten();
    Some(FolderEntry {
        name,
        entry_type,
        mode: facts.mode() & 0o7777,
        size: facts.len(),
        modified: Timestamp::from_unix_millis(facts.mtime().clamp(0, LATEST) * 1000),
        target: target.map(|target| target.to_string_lossy().into()),
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_reaches_a_secret_on_disk_or_leaves_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (work, outside) = (folder.path().join("work"), folder.path().join("outside"));
        fs::create_dir_all(work.join("secrets/deep")).unwrap();
        fs::create_dir(work.join("local")).unwrap();
        for file in [&outside, &work.join("secrets/deep/key"), &work.join("local/plain")] {
            fs::write(file, "text").unwrap();
        }
        for (target, link) in [
            ("../secrets", "local/folder"),
            ("../secrets/deep/key", "local/soft"),
            ("..", "local/up"),
            ("../../outside", "local/out"),
            ("plain", "local/fine"),
        ] {
            symlink(target, work.join(link)).unwrap();
        }
        symlink(&outside, work.join("local/absolute")).unwrap();
        fs::hard_link(work.join("secrets/deep/key"), work.join("local/hard")).unwrap();
        fs::hard_link(work.join("local/plain"), work.join("local/twin")).unwrap();

        let view = View { root: work.clone(), shared: None, secrets: vec![work.join("secrets")] };
        let open = |path: &str| view.open(&plain(path).unwrap());
        let complaint = |path: &str| open(path).err().unwrap().to_string();
        for path in
            ["secrets", "//./secrets/none", "local/folder", "local/soft", "local/up/secrets/deep/key", "local/hard"]
        {
            assert_eq!(complaint(path), "secrets/ is never served", "{path}");
        }
        for path in ["local/out", "local/absolute"] {
            assert!(complaint(path).contains("leads out"), "{path}");
        }
        for path in ["local/fine", "/local/twin", "local/up/local/plain"] {
            assert!(matches!(open(path), Ok(Found::File(_, 4))), "{path}");
        }
        assert!(plain("local/../secrets").is_err());
    }
}

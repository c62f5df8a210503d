//! The data folder. Its layout is a stored format, which `docs/agent.md` describes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::record::Record;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    #[serde(default)]
    id: String,
}

/// A data folder that no other agent is using.
pub(super) struct DataDir {
    pub root: PathBuf,
    allocations: PathBuf,
    pub node_id: String,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let unusable = || format!("cannot use {} as the data folder (choose another with --data-dir)", path.display());
        fs::create_dir_all(path).with_context(unusable)?;
        let root = path.canonicalize().with_context(unusable)?;
        let lock = File::create(root.join("agent.lock")).with_context(unusable)?;
        match lock_patiently(&lock) {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another agent is using the data folder {}", root.display()),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        }
        let node_id = node_id(&root.join("node.json"))?;
        let allocations = root.join("allocations");
        // Specs and logs can hold what other users should not read.
        DirBuilder::new().recursive(true).mode(0o700).create(&allocations).with_context(unusable)?;
        Ok(Self { root, allocations, node_id, _lock: lock })
    }

    pub fn allocation(&self, id: &str) -> AllocationDir {
        AllocationDir(self.allocations.join(id))
    }

    pub fn allocation_ids(&self) -> io::Result<Vec<String>> {
        let folders = fs::read_dir(&self.allocations)?.flatten().filter(|entry| entry.path().is_dir());
        Ok(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }
}

/// A process that a killed agent was just starting holds its lock, and its port, a moment longer.
fn lock_patiently(lock: &File) -> Result<(), TryLockError> {
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
            result => return result,
        }
    }
}

fn node_id(path: &Path) -> anyhow::Result<String> {
    match fs::read(path).map(|json| serde_json::from_slice::<Identity>(&json)) {
        Ok(Ok(Identity { format, .. })) if format > FORMAT => {
            bail!("{} is of format {format} and this orchd knows only {FORMAT}: upgrade it", path.display())
        }
        Ok(Ok(Identity { id, .. })) if !id.is_empty() => return Ok(id),
        Ok(_) => tracing::warn!("{} is damaged, so this node takes a new ID", path.display()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
    let identity = Identity { format: FORMAT, id: uuid::Uuid::new_v4().to_string() };
    replace(path, &identity).and_then(|()| sync(path)).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(identity.id)
}

#[derive(Clone)]
pub(super) struct AllocationDir(PathBuf);

impl AllocationDir {
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// Whether an agent died between making it and first saving to it, and so before starting anything.
    pub fn is_unused(&self) -> bool {
        !self.state().exists() && !self.0.join("tasks").exists()
    }

    pub fn task(&self, name: &str) -> TaskDir {
        TaskDir(self.0.join("tasks").join(name))
    }

    /// What its tasks share.
    pub fn shared(&self) -> PathBuf {
        self.0.join("alloc")
    }

    pub fn load(&self) -> io::Result<Record> {
        let record: Record = serde_json::from_slice(&fs::read(self.state())?)?;
        if record.is_consistent() { Ok(record) } else { Err(io::Error::other("its state does not match its spec")) }
    }

    /// Survives the agent's death at once, and the machine's after [`AllocationDir::sync`].
    pub fn save(&self, record: &Record) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        replace(&self.state(), record)
    }

    pub fn sync(&self) -> io::Result<()> {
        sync(&self.state())
    }

    pub fn remove(&self) -> io::Result<()> {
        let removed = fs::remove_dir_all(&self.0).or_else(|_| {
            make_writable(&self.0);
            fs::remove_dir_all(&self.0)
        });
        removed.or_else(|error| if self.exists() { Err(error) } else { Ok(()) })
    }

    fn state(&self) -> PathBuf {
        self.0.join("state.json")
    }
}

pub(super) struct TaskDir(PathBuf);

impl TaskDir {
    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub fn local(&self) -> PathBuf {
        self.work().join("local")
    }

    pub fn secrets(&self) -> PathBuf {
        self.work().join("secrets")
    }

    /// A file of the agent's own about this task, out of the task's sight.
    pub fn private(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn journal(&self, run: u64) -> PathBuf {
        self.0.join(format!("journal.{run}"))
    }

    pub fn control(&self, run: u64) -> PathBuf {
        self.0.join(format!("control.{run}"))
    }
}

/// Whether a name from etcd can be a folder's name.
pub(super) fn is_folder_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 255 && !name.contains(['/', '\0'])
}

fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("new");
    File::create(&draft)?.write_all(&serde_json::to_vec(value)?)?;
    fs::rename(draft, path)
}

fn sync(path: &Path) -> io::Result<()> {
    path.ancestors().take(2).try_for_each(|path| File::open(path)?.sync_all())
}

/// Tasks leave read-only folders behind, as Go's module cache does. Links are not followed.
fn make_writable(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_data_folder_serves_one_agent_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let _first = DataDir::open(folder.path()).unwrap();
        assert!(DataDir::open(folder.path()).err().unwrap().to_string().contains("another agent"));
    }

    #[test]
    fn a_node_keeps_its_id_and_refuses_a_newer_format() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("node.json");
        assert_eq!(node_id(&path).unwrap(), node_id(&path).unwrap());
        fs::write(&path, r#"{"format": 2}"#).unwrap();
        assert!(node_id(&path).unwrap_err().to_string().contains("upgrade"));
    }
}

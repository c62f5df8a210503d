//! The data folder. Its layout is a stored format, which `docs/agent.md` describes.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::folders::SecretsRoot;
use super::record::Record;

const FORMAT: u32 = 1;
/// The folder that a group's tasks share. It lies beside theirs, so no task can have this name.
pub(super) const SHARED: &str = "alloc";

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
    pub secrets: SecretsRoot,
    pub node_id: String,
    _lock: Option<File>,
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
        fs::create_dir_all(&allocations).with_context(unusable)?;
        // Tasks' users pass through it. Each allocation guards what is its own.
        fs::set_permissions(&allocations, Permissions::from_mode(0o711)).with_context(unusable)?;
        let secrets = SecretsRoot::open(&root.join("secrets")).with_context(unusable)?;
        Ok(Self { root, allocations, secrets, node_id, _lock: Some(lock) })
    }

    /// For a simulated node: a place where nothing is, and nothing can be made.
    pub fn nowhere(node_id: String) -> Self {
        let root = PathBuf::from("/dev/null/orch");
        let (allocations, secrets) = (root.join("allocations"), SecretsRoot { path: root.join("secrets") });
        Self { root, allocations, secrets, node_id, _lock: None }
    }

    pub fn allocation(&self, id: &str) -> AllocationDir {
        AllocationDir { path: self.allocations.join(id), secrets: self.secrets.path.join(id) }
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
pub(super) struct AllocationDir {
    path: PathBuf,
    secrets: PathBuf,
}

impl AllocationDir {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Whether an agent died between making it and first saving to it, and so before starting anything.
    pub fn is_unused(&self) -> bool {
        !self.state().exists() && !self.private().exists()
    }

    pub fn task(&self, name: &str) -> TaskDir {
        TaskDir { private: self.private().join(name), work: self.files().join(name), vault: self.secrets.join(name) }
    }

    /// What the agent keeps about its tasks.
    pub fn private(&self) -> PathBuf {
        self.path.join("tasks")
    }

    /// Holds each task's working folder and the shared one.
    pub fn files(&self) -> PathBuf {
        self.path.join("files")
    }

    /// What its tasks share.
    pub fn shared(&self) -> PathBuf {
        self.files().join(SHARED)
    }

    /// Holds its tasks' secrets.
    pub fn secrets(&self) -> &Path {
        &self.secrets
    }

    pub fn load(&self) -> io::Result<Record> {
        let record: Record = serde_json::from_slice(&fs::read(self.state())?)?;
        if record.is_consistent() { Ok(record) } else { Err(io::Error::other("its state does not match its spec")) }
    }

    /// Survives the agent's death at once, and the machine's after [`AllocationDir::sync`].
    pub fn save(&self, record: &Record) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        replace(&self.state(), record)
    }

    pub fn sync(&self) -> io::Result<()> {
        sync(&self.state())
    }

    pub fn wipe_secrets(&self) {
        if let Err(error) = remove_tree(&self.secrets) {
            tracing::warn!("cannot wipe {}: {error}", self.secrets.display());
        }
    }

    pub fn remove(&self) -> io::Result<()> {
        self.wipe_secrets();
        remove_tree(&self.path)
    }

    fn state(&self) -> PathBuf {
        self.path.join("state.json")
    }
}

pub(super) struct TaskDir {
    private: PathBuf,
    work: PathBuf,
    vault: PathBuf,
}

impl TaskDir {
    /// The task can replace what is in it, so the agent goes in only through `folders::open`.
    pub fn work(&self) -> PathBuf {
        self.work.clone()
    }

    pub fn local(&self) -> PathBuf {
        self.work.join("local")
    }

    /// The folder itself. `secrets` in the working folder is a link to it.
    pub fn secrets(&self) -> PathBuf {
        self.vault.join("secrets")
    }

    /// The agent's folder around [`TaskDir::secrets`], which is off the disk and wiped with it. The task's user may
    /// pass through, so a file in it needs mode 0600.
    pub fn vault(&self) -> &Path {
        &self.vault
    }

    /// A file of the agent's own about this task, out of the task's sight.
    pub fn private(&self, name: &str) -> PathBuf {
        self.private.join(name)
    }

    pub fn logs(&self) -> PathBuf {
        self.private("logs")
    }

    pub fn journal(&self, run: u64) -> PathBuf {
        self.private(&format!("journal.{run}"))
    }

    pub fn control(&self, run: u64) -> PathBuf {
        self.private(&format!("control.{run}"))
    }
}

/// Whether a name from etcd can be a folder's name.
pub(super) fn is_folder_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 255 && !name.contains(['/', '\0'])
}

fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    fs::rename(draft, path)
}

fn sync(path: &Path) -> io::Result<()> {
    path.ancestors().take(2).try_for_each(|path| File::open(path)?.sync_all())
}

fn remove_tree(root: &Path) -> io::Result<()> {
    let removed = fs::remove_dir_all(root).or_else(|_| {
        make_writable(root);
        fs::remove_dir_all(root)
    });
    removed.or_else(|error| if root.exists() { Err(error) } else { Ok(()) })
}

/// Tasks leave read-only folders behind, as Go's module cache does. Links are not followed.
fn make_writable(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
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

//! A node's data folder. One process at a time holds it, and only in a format that it knows.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The version of every layout in the folder.
const FORMAT: u32 = 1;
const FORMAT_PREFIX: &str = "weirlog data format ";

/// Why a data folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DataDirError {
    #[error("cannot use the data folder {path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "the data folder {0:?} is in use by another process; stop that one, or choose another --data-dir"
    )]
    InUse(PathBuf),
    #[error(
        "the data folder {path:?} is in format {found}, and this release reads format {FORMAT}; run a newer release"
    )]
    Newer { path: PathBuf, found: u32 },
    #[error(
        "the data folder {0:?} holds data, but its `format` file is missing or unreadable; restore that file, which for this release says `{FORMAT_PREFIX}{FORMAT}`"
    )]
    Unlabelled(PathBuf),
}

/// A data folder, locked until this is dropped or the process ends.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<DataDir, DataDirError> {
        let failed = |cause| DataDirError::Io { path: path.to_owned(), cause };
        // It holds every record and credential, whatever the ACLs say.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let lock =
            File::options().create(true).append(true).open(path.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataDirError::InUse(path.to_owned()),
            TryLockError::Error(cause) => failed(cause),
        })?;

        let dir = DataDir { path: path.to_owned(), _lock: lock };
        let label = match fs::read(path.join("format")) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            label => label.map_err(failed)?,
        };
        let label = String::from_utf8_lossy(&label);
        match label.trim().strip_prefix(FORMAT_PREFIX).and_then(|number| number.parse().ok()) {
            Some(FORMAT) => {}
            Some(found) if found > FORMAT => {
                return Err(DataDirError::Newer { path: dir.path, found });
            }
            _ if dir.metadata().exists() || dir.logs().exists() => {
                return Err(DataDirError::Unlabelled(dir.path));
            }
            _ => dir.label().map_err(failed)?,
        }
        Ok(dir)
    }

    fn label(&self) -> io::Result<()> {
        let mut file = File::create(self.path.join("format"))?;
        writeln!(file, "{FORMAT_PREFIX}{FORMAT}")?;
        file.sync_all()?;
        // The folder itself may be new.
        File::open(self.path.join(".."))?.sync_all()?;
        File::open(&self.path)?.sync_all()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn metadata(&self) -> PathBuf {
        self.path.join("metadata.redb")
    }

    pub fn ids(&self) -> PathBuf {
        self.path.join("ids.redb")
    }

    pub fn reserve(&self) -> PathBuf {
        self.path.join("reserve")
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }
}

//! The partition folders of a node. One is removed only when the metadata says that its topic was
//! deleted or that it has moved away, and never merely because the metadata does not know it.

use std::io;
use std::path::{Path, PathBuf};

use weirlog_cluster::Metadata;
use weirlog_log::Log;
use weirlog_records::PartitionId;

use super::Node;

/// A folder gets this ending before it is removed, so that a crash leaves no half of a partition.
const DELETED: &str = ".deleted";
/// A damaged one keeps this ending until a fresh copy is in sync.
const DAMAGED: &str = ".damaged";

#[derive(Debug, thiserror::Error)]
pub(crate) enum FolderError {
    #[error("cannot tidy {path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Ids(#[from] weirlog_dedup::Error),
    #[error(
        "{0:?} holds a partition that the metadata has never known, so metadata.redb is missing or is \
         not this folder's; restore it, or move the partition away"
    )]
    Stranger(PathBuf),
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> FolderError {
    move |cause| FolderError::Io { path: path.to_owned(), cause }
}

impl Node {
    /// The folder that holds the partitions, as clients are told of it.
    pub fn log_dir(&self) -> PathBuf {
        std::path::absolute(&self.logs_dir).unwrap_or_else(|_| self.logs_dir.clone())
    }

    pub(super) fn folder(&self, name: &str) -> PathBuf {
        self.logs_dir.join(name)
    }

    /// Finishes the deletions that a stop interrupted. It blocks.
    pub(super) fn sweep(&self, metadata: &Metadata) -> Result<(), FolderError> {
        let disk = &self.storage.disk;
        let is_gone = |id: PartitionId| {
            metadata.was_deleted(id.topic)
                || metadata.assignment(id).is_some_and(|held| !held.replicas.contains(&self.id))
        };
        for name in disk.list(&self.logs_dir).map_err(failed(&self.logs_dir))? {
            let dir = self.folder(&name);
            if name.ends_with(DELETED) {
                disk.remove_dir(&dir).map_err(failed(&dir))?;
            } else if let Ok(Some(id)) = Log::owner(disk.clone(), &dir) {
                if is_gone(id) {
                    self.wipe(&name, id)?;
                } else if metadata.topic_by_id(id.topic).is_none() {
                    return Err(FolderError::Stranger(dir));
                }
            }
        }
        let mut windows = self.storage.ids.partitions()?.into_iter();
        Ok(windows.try_for_each(
            |id| {
                if is_gone(id) { self.storage.ids.remove(id) } else { Ok(()) }
            },
        )?)
    }

    /// Removes a closed partition's folder and id window. It blocks.
    pub(super) fn wipe(&self, name: &str, id: PartitionId) -> Result<(), FolderError> {
        self.set_aside(name, id).and_then(|()| self.remove(id))
    }

    pub(super) fn damaged_folder(&self, id: PartitionId) -> PathBuf {
        self.folder(&format!("{id}{DAMAGED}"))
    }

    /// Whether a folder is there, or may be. It blocks.
    pub(super) fn has_folder(&self, dir: &Path) -> bool {
        !self.storage.disk.list(dir).is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    }

    /// Makes way for a fresh copy of a closed partition. Of two damaged copies it keeps the first, as
    /// the second never caught up. It blocks.
    pub(super) fn set_damaged_aside(&self, name: &str, id: PartitionId) -> Result<(), FolderError> {
        let (dir, aside) = (self.folder(name), self.damaged_folder(id));
        if self.has_folder(&dir) && !self.has_folder(&aside) {
            self.storage.disk.rename(&dir, &aside).map_err(failed(&dir))?;
        }
        self.wipe(name, id)
    }

    /// Removes a partition's damaged copy, if it has one. It blocks.
    pub(super) fn remove_damaged(&self, id: PartitionId) -> Result<(), FolderError> {
        self.remove_folder(&self.damaged_folder(id))
    }

    fn remove_folder(&self, dir: &Path) -> Result<(), FolderError> {
        match self.storage.disk.remove_dir(dir) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(failed(dir)(cause)),
            _ => Ok(()),
        }
    }

    /// Frees a closed partition's folder name. It is quick, and blocks.
    pub(super) fn set_aside(&self, name: &str, id: PartitionId) -> Result<(), FolderError> {
        let dir = self.folder(name);
        match self.storage.disk.rename(&dir, &self.folder(&format!("{id}{DELETED}"))) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(failed(&dir)),
        }
    }

    /// Removes a partition that was set aside, and its id window. It blocks.
    pub(super) fn remove(&self, id: PartitionId) -> Result<(), FolderError> {
        self.storage.disk.sync_dir(&self.logs_dir).map_err(failed(&self.logs_dir))?;
        self.remove_folder(&self.folder(&format!("{id}{DELETED}")))?;
        Ok(self.storage.ids.remove(id)?)
    }
}

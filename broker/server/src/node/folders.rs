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
        let (disk, dir) = (&self.storage.disk, self.folder(&format!("{id}{DELETED}")));
        disk.sync_dir(&self.logs_dir).map_err(failed(&self.logs_dir))?;
        match disk.remove_dir(&dir) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(failed(&dir)(cause)),
            _ => Ok(self.storage.ids.remove(id)?),
        }
    }
}

//! A partition's folder and its files, with errors that say which file failed at what.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use crate::LogError;
use crate::disk::{Access, Disk, File};
use crate::doubts::Doubts;

const COPY_BYTES: u64 = 1 << 20;

pub(crate) fn failed<'a>(
    action: &'static str,
    path: &'a Path,
) -> impl FnOnce(io::Error) -> LogError + 'a {
    move |cause| LogError::Io { action, path: path.to_owned(), cause }
}

/// A file named by a number, as Kafka names segments.
pub(crate) fn numbered(number: u64, extension: &str) -> String {
    format!("{number:020}.{extension}")
}

/// The inverse of [`numbered`].
pub(crate) fn parse_numbered(name: &str) -> Option<(u64, &str)> {
    let (number, extension) = name.split_once('.').filter(|(number, _)| number.len() == 20)?;
    Some((number.parse().ok()?, extension))
}

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub disk: Arc<dyn Disk>,
    pub dir: Arc<Path>,
    pub doubts: Doubts,
}

impl Folder {
    pub fn new(disk: Arc<dyn Disk>, dir: &Path) -> Folder {
        Folder { disk, dir: dir.into(), doubts: Doubts::default() }
    }

    /// The same, for a reader that deals with what it finds.
    pub fn undoubting(&self) -> Folder {
        Folder { doubts: Doubts::default(), ..self.clone() }
    }

    pub fn open(&self, name: &str, access: Access) -> Result<Handle, LogError> {
        let (path, doubts) = (self.dir.join(name), self.doubts.clone());
        let file = self.disk.open(&path, access).map_err(failed("open", &path));
        let file = file.map_err(|error| doubts.note(error))?;
        Ok(Handle { file, path: path.into(), doubts })
    }

    /// Opens a file with nothing in it, whatever a failed attempt left there.
    pub fn create(&self, name: &str) -> Result<Handle, LogError> {
        let file = self.open(name, Access::Write)?;
        if file.size()? > 0 {
            file.truncate(0)?;
        }
        Ok(file)
    }

    /// A file's size, or `None` if it is missing.
    pub fn size(&self, name: &str) -> Result<Option<u64>, LogError> {
        match self.open(name, Access::Read) {
            Err(error) if error.is_not_found() => Ok(None),
            file => file?.size().map(Some),
        }
    }

    /// The names of its files, sorted.
    pub fn list(&self) -> Result<Vec<String>, LogError> {
        let mut names = self.disk.list(&self.dir).map_err(failed("list", &self.dir))?;
        names.sort();
        Ok(names)
    }

    pub fn remove(&self, name: &str) -> Result<(), LogError> {
        let path = self.dir.join(name);
        self.disk.remove(&path).map_err(failed("remove", &path))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), LogError> {
        let path = self.dir.join(to);
        self.disk.rename(&self.dir.join(from), &path).map_err(failed("replace", &path))
    }

    pub fn sync(&self) -> Result<(), LogError> {
        self.disk.sync_dir(&self.dir).map_err(failed("sync", &self.dir))
    }

    pub fn damaged(&self, name: &str, at: u64, what: impl ToString) -> LogError {
        let (path, what) = (self.dir.join(name), what.to_string());
        self.doubts.note(LogError::Damaged { path, at, what })
    }
}

/// Files that a log has no more use for. Freeing a large one takes a while, so the caller does that
/// with no lock held. Whatever it leaves, the next opening removes.
#[derive(Debug)]
pub struct Trash {
    folder: Folder,
    names: Vec<String>,
    /// A file that has been replaced, and is freed when this is dropped.
    pub(crate) replaced: Option<Handle>,
}

impl Trash {
    pub(crate) fn new(folder: Folder, names: Vec<String>) -> Trash {
        Trash { folder, names, replaced: None }
    }

    /// Removes them. It blocks.
    pub fn empty(self) -> Result<(), LogError> {
        drop(self.replaced);
        self.names.iter().try_for_each(|name| match self.folder.remove(name) {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        })
    }
}

/// An open file of a partition. It stays readable after its log has closed it.
#[derive(Clone, Debug)]
pub struct Handle {
    file: Arc<dyn File>,
    path: Arc<Path>,
    doubts: Doubts,
}

impl Handle {
    /// Fills `out` from position `at`.
    pub fn read(&self, out: &mut [u8], at: u64) -> Result<(), LogError> {
        self.file.read(out, at).map_err(|cause| self.doubts.note(failed("read", &self.path)(cause)))
    }

    /// Its descriptor, for `sendfile`, if it is a real file.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }

    pub(crate) fn write(&self, parts: &[&[u8]], at: u64) -> Result<(), LogError> {
        self.file.write(parts, at).map_err(failed("write", &self.path))
    }

    pub(crate) fn size(&self) -> Result<u64, LogError> {
        self.file.size().map_err(failed("measure", &self.path))
    }

    pub(crate) fn truncate(&self, size: u64) -> Result<(), LogError> {
        self.file.truncate(size).map_err(failed("cut", &self.path))
    }

    pub(crate) fn sync(&self) -> Result<(), LogError> {
        self.file.sync().map_err(failed("sync", &self.path))
    }

    /// Writes bytes over themselves, so that the next sync covers them again.
    pub(crate) fn rewrite(&self, range: Range<u64>) -> Result<(), LogError> {
        for at in range.clone().step_by(COPY_BYTES as usize) {
            let mut bytes = vec![0; COPY_BYTES.min(range.end - at) as usize];
            self.read(&mut bytes, at)?;
            self.write(&[&bytes], at)?;
        }
        Ok(())
    }

    pub(crate) fn is(&self, other: &Handle) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
    }

    pub(crate) fn damaged(&self, at: u64, what: impl ToString) -> LogError {
        let (path, what) = (self.path.to_path_buf(), what.to_string());
        self.doubts.note(LogError::Damaged { path, at, what })
    }
}

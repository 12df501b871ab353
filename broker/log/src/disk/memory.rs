//! A disk in memory that is as unkind as a real one may be: it fails on demand, and a power cut
//! keeps any part of what was not synced.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::{Access, Disk, File};

/// A write is torn at multiples of this. It is far below a real sector, so that small tests tear too.
const SECTOR_BYTES: usize = 64;

/// Something that [`MemoryDisk::fail_when`] can make fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Creating, renaming or removing a file.
    Name,
    /// Writing. Half of the bytes are written before it fails.
    Write,
    /// Cutting a file.
    Truncate,
    /// Syncing. As on Linux, the writes that it covered are then never made durable.
    Sync,
}

type Rule = Box<dyn FnMut(Operation, &Path) -> bool + Send>;

#[derive(Clone, Default)]
struct Faults(Arc<Mutex<Option<Rule>>>);

impl Faults {
    fn check(&self, operation: Operation, path: &Path) -> io::Result<()> {
        let fails = self.0.lock().as_mut().is_some_and(|rule| rule(operation, path));
        if fails { Err(io::Error::other("injected disk fault")) } else { Ok(()) }
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Faults")
    }
}

/// A disk for tests and simulations. Clones share their files.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk {
    tree: Arc<Mutex<Tree>>,
    faults: Faults,
}

#[derive(Debug, Default)]
struct Tree {
    dirs: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Inode>,
    synced_files: BTreeMap<PathBuf, Inode>,
}

type Inode = Arc<Mutex<Contents>>;

#[derive(Debug, Default)]
struct Contents {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    dirty_from: usize,
}

#[derive(Debug)]
struct MemoryFile {
    inode: Inode,
    path: PathBuf,
    faults: Faults,
}

impl MemoryDisk {
    /// Makes every operation fail for which `rule` says so, in place of any earlier rule.
    pub fn fail_when(&self, rule: impl FnMut(Operation, &Path) -> bool + Send + 'static) {
        *self.faults.0.lock() = Some(Box::new(rule));
    }

    /// The disk as it might be after a power cut now. `choose(n)` picks a number below `n`; always
    /// picking zero loses everything that was not synced.
    pub fn after_power_cut(&self, mut choose: impl FnMut(usize) -> usize) -> MemoryDisk {
        let tree = self.tree.lock();
        let paths: BTreeSet<_> = tree.files.keys().chain(tree.synced_files.keys()).collect();
        let mut is_current: BTreeMap<_, _> =
            paths.iter().map(|path| (*path, choose(2) == 1)).collect();
        // A rename is atomic: a file loses its old name only if it has the new one.
        for (old, inode) in &tree.synced_files {
            let is_renamed =
                |(new, same): &(&PathBuf, &Inode)| *new != old && Arc::ptr_eq(inode, same);
            if let Some((new, _)) = tree.files.iter().find(is_renamed) {
                is_current.insert(old, is_current[new]);
            }
        }
        let mut files = BTreeMap::new();
        for (path, is_current) in is_current {
            if let Some(inode) = if is_current { &tree.files } else { &tree.synced_files }.get(path)
            {
                let bytes = inode.lock().after_power_cut(&mut choose);
                let contents = Contents { dirty_from: bytes.len(), synced: bytes.clone(), bytes };
                files.insert(path.clone(), Arc::new(Mutex::new(contents)));
            }
        }
        let tree = Tree { dirs: tree.dirs.clone(), synced_files: files.clone(), files };
        MemoryDisk { tree: Arc::new(Mutex::new(tree)), faults: Faults::default() }
    }
}

impl Contents {
    fn after_power_cut(&self, choose: &mut impl FnMut(usize) -> usize) -> Vec<u8> {
        let mut kept = self.synced.clone();
        let mode = choose(3);
        if mode == 0 {
            return kept;
        }
        let (short, long) = (kept.len().min(self.bytes.len()), kept.len().max(self.bytes.len()));
        kept.resize(short + choose(long - short + 1), 0);
        let end = kept.len().min(self.bytes.len());
        for at in (self.dirty_from..end).step_by(SECTOR_BYTES) {
            if mode == 1 || choose(8) > 0 {
                let sector = at..end.min(at + SECTOR_BYTES);
                kept[sector.clone()].copy_from_slice(&self.bytes[sector]);
            }
        }
        kept
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut tree = self.tree.lock();
        if !tree.files.contains_key(path) {
            if access == Access::Read || !path.parent().is_some_and(|dir| tree.dirs.contains(dir)) {
                return Err(io::ErrorKind::NotFound.into());
            }
            self.faults.check(Operation::Name, path)?;
        }
        let inode = tree.files.entry(path.to_owned()).or_default().clone();
        Ok(Arc::new(MemoryFile { inode, path: path.to_owned(), faults: self.faults.clone() }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let tree = self.tree.lock();
        if !tree.dirs.contains(dir) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let children =
            tree.dirs.iter().chain(tree.files.keys()).filter(|path| path.parent() == Some(dir));
        Ok(children
            .filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned()))
            .collect())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.tree.lock().dirs.extend(dir.ancestors().map(Path::to_owned));
        Ok(())
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        self.faults.check(Operation::Name, dir)?;
        let mut tree = self.tree.lock();
        tree.dirs.retain(|path| !path.starts_with(dir));
        tree.files.retain(|path, _| !path.starts_with(dir));
        tree.synced_files.retain(|path, _| !path.starts_with(dir));
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.faults.check(Operation::Name, path)?;
        self.tree.lock().files.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.faults.check(Operation::Name, to)?;
        let tree = &mut *self.tree.lock();
        if !tree.dirs.remove(from) {
            let inode = tree.files.remove(from).ok_or(io::ErrorKind::NotFound)?;
            tree.files.insert(to.to_owned(), inode);
            return Ok(());
        }
        tree.dirs.insert(to.to_owned());
        for files in [&mut tree.files, &mut tree.synced_files] {
            let moved = |path: PathBuf| {
                path.strip_prefix(from).map_or_else(|_| path.clone(), |name| to.join(name))
            };
            *files = std::mem::take(files)
                .into_iter()
                .map(|(path, inode)| (moved(path), inode))
                .collect();
        }
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.faults.check(Operation::Sync, dir)?;
        let tree = &mut *self.tree.lock();
        tree.synced_files.retain(|path, _| path.parent() != Some(dir));
        let named = tree.files.iter().filter(|(path, _)| path.parent() == Some(dir));
        tree.synced_files.extend(named.map(|(path, inode)| (path.clone(), inode.clone())));
        Ok(())
    }
}

impl File for MemoryFile {
    fn read(&self, out: &mut [u8], at: u64) -> io::Result<()> {
        let contents = self.inode.lock();
        let bytes = contents.bytes.get(at as usize..at as usize + out.len());
        out.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, parts: &[&[u8]], at: u64) -> io::Result<()> {
        let (mut bytes, at) = (parts.concat(), at as usize);
        let outcome = self.faults.check(Operation::Write, &self.path);
        if outcome.is_err() {
            bytes.truncate(bytes.len() / 2);
        }
        let mut contents = self.inode.lock();
        let size = contents.bytes.len().max(at + bytes.len());
        contents.dirty_from = contents.dirty_from.min(at);
        contents.bytes.resize(size, 0);
        contents.bytes[at..at + bytes.len()].copy_from_slice(&bytes);
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.inode.lock().bytes.len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.faults.check(Operation::Truncate, &self.path)?;
        let mut contents = self.inode.lock();
        contents.dirty_from = contents.dirty_from.min(size as usize);
        contents.bytes.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let outcome = self.faults.check(Operation::Sync, &self.path);
        let Contents { bytes, synced, dirty_from } = &mut *self.inode.lock();
        if outcome.is_ok() {
            synced.resize(bytes.len(), 0);
            synced[*dirty_from..].copy_from_slice(&bytes[*dirty_from..]);
        }
        *dirty_from = bytes.len();
        outcome
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

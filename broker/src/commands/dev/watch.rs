//! Notices changes to a pipeline file and the files that it names. It polls, which works alike for
//! editors that replace a file, for files that do not exist yet, and on mounted folders.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use weirlog_pipeline::file::PipelineFile;

use crate::exit::usage;
use crate::pipeline_file;

const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// A file's time, size and inode, if it exists.
type Stamp = Option<(SystemTime, u64, u64)>;

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len(), metadata.ino()))
}

/// A pipeline file, and how its files were when it was last read.
pub struct Watch {
    path: PathBuf,
    seen: BTreeMap<PathBuf, Stamp>,
}

impl Watch {
    pub fn new(path: PathBuf) -> Watch {
        Watch { seen: BTreeMap::from([(path.clone(), stamp(&path))]), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads the pipeline file, and from now on watches the files that this reading needed.
    pub fn read(&mut self) -> anyhow::Result<PipelineFile> {
        // Stamped first, a file that changes while it is read will count as changed.
        let before = self.stamps();
        let reading = pipeline_file::read(&self.path);
        let stamped = |path: PathBuf| {
            let stamp = before.get(&path).copied().unwrap_or_else(|| stamp(&path));
            (path, stamp)
        };
        self.seen = reading.files.into_iter().map(stamped).collect();
        reading.result.map_err(usage)
    }

    /// Waits until a file has changed and whoever writes it has paused, and names it.
    pub async fn changed(&self) -> PathBuf {
        let mut earlier = self.stamps();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let now = self.stamps();
            let changed = now.iter().find(|(path, stamp)| self.seen[*path] != **stamp);
            if let Some((path, _)) = changed.filter(|_| now == earlier) {
                return path.clone();
            }
            earlier = now;
        }
    }

    fn stamps(&self) -> BTreeMap<PathBuf, Stamp> {
        self.seen.keys().map(|path| (path.clone(), stamp(path))).collect()
    }
}

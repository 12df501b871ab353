//! What a data folder says about itself: which disk it is, which cluster it belongs to, and whether its
//! last node stopped cleanly. The file is replaced atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use weirlog_records::BrokerEpoch;

const NAME: &str = "node.json";
const TEMPORARY_NAME: &str = "node.json.new";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Papers {
    /// Drawn when the folder, or its `logs`, is new. The controller takes another for a wiped disk.
    pub storage: u64,
    pub cluster_id: Option<[u8; 16]>,
    pub clean_stop: Option<CleanStop>,
}

/// Every write was on disk when the node stopped.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CleanStop {
    /// The registration that it ran under. The next one makes this void.
    pub epoch: BrokerEpoch,
    /// How many names `logs` held, so that a folder which has gone since is noticed.
    pub folders: usize,
}

impl Papers {
    pub fn read(data_dir: &Path) -> io::Result<Option<Papers>> {
        match fs::read(data_dir.join(NAME)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => bytes
                .and_then(|bytes| Ok(Some(serde_json::from_slice(&bytes)?)))
                .map_err(|cause| named(data_dir, cause)),
        }
    }

    pub fn write(&self, data_dir: &Path) -> io::Result<()> {
        let write = || {
            let mut file = File::create(data_dir.join(TEMPORARY_NAME))?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all()?;
            fs::rename(data_dir.join(TEMPORARY_NAME), data_dir.join(NAME))?;
            File::open(data_dir)?.sync_all()
        };
        write().map_err(|cause| named(data_dir, cause))
    }
}

fn named(data_dir: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot use {:?}: {cause}", data_dir.join(NAME)))
}

//! What a data folder says about itself: which disk it is, which cluster it belongs to, and whether its
//! last node stopped cleanly. The file is replaced atomically. It says everything twice, a line each,
//! since a node that loses its number is taken to have lost its disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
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

/// A line of the file.
#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    /// That of the text of `papers`.
    crc: u32,
    #[serde(borrow)]
    papers: &'a RawValue,
}

impl Papers {
    pub fn read(data_dir: &Path) -> io::Result<Option<Papers>> {
        let bytes = match fs::read(data_dir.join(NAME)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| named(data_dir, cause))?,
        };
        let unseal = |line| {
            let Sealed { crc, papers } = serde_json::from_slice(line).ok()?;
            let text = Some(papers.get()).filter(|text| crc32c::crc32c(text.as_bytes()) == crc)?;
            serde_json::from_str(text).ok()
        };
        let papers = bytes.split(|byte| *byte == b'\n').find_map(unseal);
        if papers.is_none() {
            tracing::error!("{:?} is damaged, and is written again", data_dir.join(NAME));
        }
        Ok(papers)
    }

    pub fn write(&self, data_dir: &Path) -> io::Result<()> {
        let write = || {
            let mut file = File::create(data_dir.join(TEMPORARY_NAME))?;
            let papers = &to_raw_value(self)?;
            let crc = crc32c::crc32c(papers.get().as_bytes());
            let line = serde_json::to_string(&Sealed { crc, papers })?;
            // No one flip can join the lines.
            file.write_all(format!("{line}\n\n{line}\n").as_bytes())?;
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

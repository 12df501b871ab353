//! The outbox's payloads. They have files of their own so that, once delivered, they can be removed
//! without rewriting a journal.

use std::collections::{BTreeMap, BTreeSet};

use weirlog_records::{Parcel, Spooled};

use crate::LogError;
use crate::disk::Access;
use crate::folder::{Folder, Handle, numbered, parse_numbered};

pub(crate) const EXTENSION: &str = "outbox";
const FILE_BYTES: u64 = 16 << 20;

/// One run of bytes, in files that are named by the position of their first.
#[derive(Debug)]
pub(crate) struct Spool {
    folder: Folder,
    /// Each file's start and size.
    files: BTreeMap<u64, u64>,
    /// The last file, while it is being written.
    open: Option<(u64, Handle)>,
    pub end: u64,
}

impl Spool {
    /// Finds the files among `names`. Only what lies below `end` is known to be in use.
    pub fn find(folder: &Folder, names: &[String], end: u64) -> Result<Spool, LogError> {
        let mut files = BTreeMap::new();
        for name in names {
            if let Some((start, EXTENSION)) = parse_numbered(name) {
                files.insert(start, folder.size(name)?.unwrap_or(0));
            }
        }
        Ok(Spool { folder: folder.clone(), files, open: None, end })
    }

    /// The file that the next payloads go to, and whether it is new.
    pub fn writable(&mut self) -> Result<(Handle, bool), LogError> {
        if let Some((_, file)) =
            self.open.as_ref().filter(|(start, _)| self.end - start < FILE_BYTES)
        {
            return Ok((file.clone(), false));
        }
        let file = self.folder.create(&numbered(self.end, EXTENSION))?;
        self.files.insert(self.end, 0);
        self.open = Some((self.end, file.clone()));
        Ok((file, true))
    }

    /// How much of the writable file is in use.
    pub fn used_bytes(&self) -> u64 {
        self.open.as_ref().map_or(0, |(start, _)| self.end - start)
    }

    /// Where these parcels' payloads will be, once they are written.
    pub fn place(&self, parcels: &[Parcel]) -> impl Iterator<Item = Spooled> {
        parcels.iter().scan(self.end, |at, parcel| {
            let spooled = Spooled {
                at: *at,
                len: parcel.payload.len() as u32,
                crc: crc32c::crc32c(&parcel.payload),
            };
            *at += u64::from(spooled.len);
            Some(spooled)
        })
    }

    /// Accounts for a payload that is now in use.
    pub fn note(&mut self, payload: Spooled) {
        self.end = payload.at + u64::from(payload.len);
        if let Some((start, _)) = self.open {
            self.files.insert(start, self.end - start);
        }
    }

    /// Starts a new file at the next write, so that the present one can be removed.
    pub fn close(&mut self) {
        self.open = None;
    }

    pub fn read(&self, payload: Spooled) -> Result<Vec<u8>, LogError> {
        let end = payload.at.saturating_add(payload.len.into());
        let holder = self
            .files
            .range(..=payload.at)
            .next_back()
            .filter(|(start, size)| end - *start <= **size);
        let Some((&start, _)) = holder else {
            return Err(self.folder.damaged(
                &numbered(payload.at, EXTENSION),
                0,
                "an undelivered payload is missing",
            ));
        };
        let file = match &self.open {
            Some((open, file)) if *open == start => file.clone(),
            _ => self.folder.open(&numbered(start, EXTENSION), Access::Read)?,
        };
        let mut bytes = vec![0; payload.len as usize];
        file.read(&mut bytes, payload.at - start)?;
        if crc32c::crc32c(&bytes) != payload.crc {
            return Err(
                file.damaged(payload.at - start, "an undelivered payload does not match its CRC")
            );
        }
        Ok(bytes)
    }

    /// The files that begin at `from` or later, as all do that were written since a checkpoint there:
    /// each one's name, and the size that is in use.
    pub fn files_after(&self, from: u64) -> impl Iterator<Item = (String, u64)> {
        self.files.range(from..).map(|(start, size)| {
            (numbered(*start, EXTENSION), self.end.saturating_sub(*start).min(*size))
        })
    }

    /// Forgets whatever lies past the end, once the caller has cut the files to match.
    pub fn trim(&mut self) {
        self.files.retain(|start, size| {
            *size = self.end.saturating_sub(*start).min(*size);
            *size > 0
        });
    }

    /// Removes the files below `below` that hold none of the `needed` payloads.
    pub fn release(&mut self, below: u64, needed: &[Spooled]) -> Result<(), LogError> {
        let holder = |payload: &Spooled| {
            self.files.range(..=payload.at).next_back().map(|(start, _)| *start)
        };
        let holders: BTreeSet<u64> = needed.iter().filter_map(holder).collect();
        let spare: Vec<u64> = self.files.range(..below).map(|(start, _)| *start).collect();
        for start in spare.into_iter().filter(|start| !holders.contains(start)) {
            self.folder.remove(&numbered(start, EXTENSION))?;
            self.files.remove(&start);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

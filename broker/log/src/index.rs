//! A sparse index: pairs in ascending order of key, in a file of fixed-width rows.
//!
//! The newest rows stay in memory too, so that tailing reads no file and no file is held open.

use std::ops::Range;

use crate::LogError;
use crate::disk::Access;
use crate::folder::{Folder, Handle};

/// How many rows gather in memory before they are written, and how many stay there afterwards.
const TAIL_ROWS: usize = 128;
/// A search that has come down to this many rows reads them all at once.
const PAGE_ROWS: u32 = 256;

/// A key, and what it maps to.
pub(crate) type Row = (i64, u32);

#[derive(Debug)]
pub(crate) struct Index {
    name: String,
    key_bytes: usize,
    rows: u32,
    /// How many rows the file holds.
    written: u32,
    /// The last rows, which include all that the file lacks.
    tail: Vec<Row>,
}

impl Index {
    /// An index whose file holds `rows` rows, with keys of four or eight bytes.
    pub fn new(name: String, key_bytes: usize, rows: u32) -> Index {
        Index { name, key_bytes, rows, written: rows, tail: Vec::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn rows(&self) -> u32 {
        self.rows
    }

    pub fn written_rows(&self) -> usize {
        self.written as usize
    }

    fn row_bytes(&self) -> usize {
        self.key_bytes + 4
    }

    fn encode(&self, rows: &[Row]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (key, value) in rows {
            bytes.extend(&key.to_be_bytes()[8 - self.key_bytes..]);
            bytes.extend(value.to_be_bytes());
        }
        bytes
    }

    pub fn push(&mut self, folder: &Folder, row: Row) {
        self.tail.push(row);
        self.rows += 1;
        if ((self.rows - self.written) as usize).is_multiple_of(TAIL_ROWS) {
            // The rows stay in memory, and the next checkpoint reports a lasting failure.
            let _ = self.flush(folder);
        }
    }

    /// Writes the rows that the file lacks.
    pub fn flush(&mut self, folder: &Folder) -> Result<(), LogError> {
        if self.rows == self.written {
            return Ok(());
        }
        let bytes =
            self.encode(&self.tail[self.tail.len() - (self.rows - self.written) as usize..]);
        let (file, at) = (
            folder.open(&self.name, Access::Write)?,
            u64::from(self.written) * self.row_bytes() as u64,
        );
        file.write(&[&bytes], at)?;
        file.truncate(at + bytes.len() as u64)?;
        self.written = self.rows;
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_ROWS));
        Ok(())
    }

    /// Frees the memory of an index that was flushed and will grow no more.
    pub fn retire(&mut self) {
        if self.rows == self.written {
            self.tail = Vec::new();
        }
    }

    /// Whether the file is long enough for the rows that it should hold.
    pub fn is_whole(&self, folder: &Folder) -> Result<bool, LogError> {
        let needed = u64::from(self.written) * self.row_bytes() as u64;
        Ok(needed == 0 || folder.size(&self.name)?.is_some_and(|size| size >= needed))
    }

    /// Makes the file start with these rows. It blocks.
    pub fn mend(&self, folder: &Folder, rows: &[Row]) -> Result<(), LogError> {
        tracing::warn!("rebuilding {:?}, which was wrong or missing", folder.dir.join(&self.name));
        let file = folder.open(&self.name, Access::Write)?;
        file.write(&[&self.encode(rows)], 0).and_then(|()| file.sync())
    }

    /// Checks that the file starts with these rows.
    pub fn verify(&self, folder: &Folder, rows: &[Row]) -> Result<(), LogError> {
        const REMEDY: &str = "no record is lost, and a running node rebuilds it";
        let expected = self.encode(rows);
        let size = folder.size(&self.name)?.unwrap_or(0);
        let mut found = vec![0; size.min(expected.len() as u64) as usize];
        if !found.is_empty() {
            folder.open(&self.name, Access::Read)?.read(&mut found, 0)?;
        }
        match (0..expected.len()).find(|at| found.get(*at) != expected.get(*at)) {
            None => Ok(()),
            Some(at) => {
                let fault = if at < found.len() { "wrong" } else { "missing or short" };
                Err(folder.damaged(
                    &self.name,
                    at as u64,
                    format!("the index is {fault}; {REMEDY}"),
                ))
            }
        }
    }

    /// Whether [`Index::floor`] would read no file.
    pub fn has_at_hand(&self, key: i64) -> bool {
        self.tail.len() == self.rows as usize || self.tail.first().is_some_and(|row| row.0 <= key)
    }

    /// The last row whose key is at most `key`. It is a hint, so a file that cannot be read gives none.
    pub fn floor(&self, folder: &Folder, key: i64) -> Option<Row> {
        self.search(folder, key).finish()
    }

    /// Begins to look for that row. The rest needs no access to the index.
    pub fn search(&self, folder: &Folder, key: i64) -> Search {
        let known = self.tail[..self.tail.partition_point(|row| row.0 <= key)].last().copied();
        let rows = self.rows - self.tail.len() as u32;
        if known.is_some() || rows == 0 {
            return Search::Done(known);
        }
        match folder.open(&self.name, Access::Read) {
            Ok(file) => Search::InFile { file, rows, key_bytes: self.key_bytes, key },
            Err(_) => Search::Done(None),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Search {
    Done(Option<Row>),
    InFile { file: Handle, rows: u32, key_bytes: usize, key: i64 },
}

impl Search {
    /// It may block.
    pub fn finish(self) -> Option<Row> {
        let (file, mut high, key_bytes, key) = match self {
            Search::Done(row) => return row,
            Search::InFile { file, rows, key_bytes, key } => (file, rows, key_bytes, key),
        };
        let read = |rows: Range<u32>| {
            let row_bytes = key_bytes + 4;
            let mut bytes = vec![0; rows.len() * row_bytes];
            file.read(&mut bytes, u64::from(rows.start) * row_bytes as u64).ok()?;
            Some(Vec::from_iter(bytes.chunks(row_bytes).map(decode)))
        };
        let mut low = 0;
        while high - low > PAGE_ROWS {
            let middle = low.midpoint(high);
            *(if read(middle..middle + 1)?[0].0 <= key { &mut low } else { &mut high }) = middle;
        }
        let page = read(low..high)?;
        page[..page.partition_point(|row| row.0 <= key)].last().copied()
    }
}

fn decode(bytes: &[u8]) -> Row {
    let mut row = [0; 12];
    row[12 - bytes.len()..].copy_from_slice(bytes);
    let [key @ .., a, b, c, d] = row;
    (i64::from_be_bytes(key), u32::from_be_bytes([a, b, c, d]))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::*;
    use crate::disk::{Disk, MemoryDisk};

    #[test]
    fn every_key_finds_its_row_in_the_file_or_in_memory() {
        let (disk, dir) = (MemoryDisk::default(), Path::new("/log"));
        disk.create_dir(dir).unwrap();
        let folder = Folder::new(Arc::new(disk), dir);
        for key_bytes in [4, 8] {
            let mut index = Index::new(format!("{key_bytes}.index"), key_bytes, 0);
            let rows = Vec::from_iter((1..5 * PAGE_ROWS).map(|n| (2 * i64::from(n), n)));
            rows.iter().for_each(|row| index.push(&folder, *row));
            for key in 0..11 * i64::from(PAGE_ROWS) {
                assert_eq!(index.floor(&folder, key).as_ref(), rows.iter().rfind(|it| it.0 <= key));
            }
        }
    }
}

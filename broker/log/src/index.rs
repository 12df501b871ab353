//! A sparse index: pairs in ascending order of key, in a file of fixed-width rows.
//!
//! The newest rows stay in memory too, so that tailing reads no file and no file is held open.

use crate::LogError;
use crate::disk::Access;
use crate::folder::Folder;

/// How many rows gather in memory before they are written, and how many stay there afterwards.
const TAIL_ROWS: usize = 128;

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

    /// Checks that the file starts with these rows.
    pub fn verify(&self, folder: &Folder, rows: &[Row]) -> Result<(), LogError> {
        const REMEDY: &str =
            "no record is lost, and the next start rebuilds an index that is absent";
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

    /// The last row whose key is at most `key`. It is a hint, so a file that cannot be read gives none.
    pub fn floor(&self, folder: &Folder, key: i64) -> Option<Row> {
        self.search(folder, key).ok().flatten()
    }

    fn search(&self, folder: &Folder, key: i64) -> Result<Option<Row>, LogError> {
        if let Some(row) = self.tail[..self.tail.partition_point(|row| row.0 <= key)].last() {
            return Ok(Some(*row));
        }
        let (mut low, mut high, mut found) = (0, self.rows - self.tail.len() as u32, None);
        if high == 0 {
            return Ok(None);
        }
        let file = folder.open(&self.name, Access::Read)?;
        while low < high {
            let middle = low.midpoint(high);
            let mut row = [0; 12];
            file.read(&mut row[8 - self.key_bytes..], u64::from(middle) * self.row_bytes() as u64)?;
            let [key_bytes @ .., a, b, c, d] = row;
            let row = (i64::from_be_bytes(key_bytes), u32::from_be_bytes([a, b, c, d]));
            if row.0 <= key {
                (low, found) = (middle + 1, Some(row));
            } else {
                high = middle;
            }
        }
        Ok(found)
    }
}

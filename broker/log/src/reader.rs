//! Reads a file from front to back, and trusts no length that it is asked for.

use std::ops::Range;

use crate::{Handle, LogError};

/// Reads a range of a file from front to back, through a buffer.
#[derive(Debug)]
pub(crate) struct Reader {
    pub file: Handle,
    pub at: u64,
    pub end: u64,
    pub read_ahead_bytes: usize,
    buffer: Vec<u8>,
    buffer_at: u64,
}

impl Reader {
    pub fn new(file: Handle, range: Range<u64>, read_ahead_bytes: usize) -> Reader {
        Reader {
            file,
            at: range.start,
            end: range.end,
            read_ahead_bytes,
            buffer: Vec::new(),
            buffer_at: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.end
    }

    /// The next `len` bytes. A length past the end is damage, and is never allocated.
    pub fn peek(&mut self, len: usize) -> Result<&[u8], LogError> {
        let left = self.end.saturating_sub(self.at);
        if len as u64 > left {
            return Err(self.damaged(format!("{len} more bytes are needed, and {left} are left")));
        }
        if self.at < self.buffer_at
            || self.at + len as u64 > self.buffer_at + self.buffer.len() as u64
        {
            self.buffer.resize(left.min(len.max(self.read_ahead_bytes) as u64) as usize, 0);
            self.buffer_at = self.at;
            self.file.read(&mut self.buffer, self.at).inspect_err(|_| self.buffer_at = u64::MAX)?;
        }
        Ok(&self.buffer[(self.at - self.buffer_at) as usize..][..len])
    }

    /// The next `len` bytes, which it moves past.
    pub fn take(&mut self, len: usize) -> Result<&[u8], LogError> {
        self.peek(len)?;
        let start = (self.at - self.buffer_at) as usize;
        self.at += len as u64;
        Ok(&self.buffer[start..][..len])
    }

    pub fn damaged(&self, what: impl ToString) -> LogError {
        self.file.damaged(self.at, what)
    }
}

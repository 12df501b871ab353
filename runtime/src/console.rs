//! A guest's standard output and error, as escaped lines in the broker's log at a bounded rate.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    backtrace,
    text::{printable, quoted},
};

const MAX_LINE_BYTES: usize = 1024;
const MAX_LINES_PER_PERIOD: u32 = 100;
/// After a panic message, a line that begins so is a frame of the guest's own backtrace.
const FRAME_PREFIX: &[u8] = b"    at ";
const PERIOD: Duration = Duration::from_secs(10);

/// Hears each line that gets into the log. One that tells of a fault comes with its backtrace.
pub type Listener = Arc<dyn Fn(&str, Option<&[String]>) + Send + Sync>;

/// Where a plugin's words go.
pub struct Log<'a> {
    /// Names the plugin in the process's log.
    pub label: &'a str,
    /// Whoever else wants them.
    pub listener: Option<Listener>,
}

impl<'a> From<&'a str> for Log<'a> {
    fn from(label: &'a str) -> Self {
        Self { label, listener: None }
    }
}

/// The log of one plugin, which all of its instances share.
pub(crate) struct Logger {
    label: String,
    listener: Option<Listener>,
    lines: Mutex<Quota>,
    /// Apart from `lines`, so that a chatty plugin cannot hide its own faults.
    faults: Mutex<Quota>,
}

impl Logger {
    pub fn new(Log { label, listener }: Log<'_>) -> Self {
        let quota = || Mutex::new(Quota { since: Instant::now(), used: 0, skipped: 0 });
        Self { label: quoted(label), listener, lines: quota(), faults: quota() }
    }

    pub fn fault(&self, cause: &str, backtrace: &[String]) {
        let Some(skipped) = self.faults.lock().take(Instant::now()) else { return };
        tracing::warn!(
            plugin = %self.label,
            skipped = (skipped > 0).then_some(skipped),
            at = backtrace.first(),
            "{cause}",
        );
        self.tell(cause, Some(backtrace), skipped);
    }

    fn line(&self, line: &[u8]) {
        let Some(skipped) = self.lines.lock().take(Instant::now()) else { return };
        let line = printable(line, MAX_LINE_BYTES);
        tracing::info!(
            target: "weirlog_plugin",
            plugin = %self.label,
            skipped = (skipped > 0).then_some(skipped),
            "{line}",
        );
        self.tell(&line, None, skipped);
    }

    fn tell(&self, line: &str, backtrace: Option<&[String]>, skipped: u64) {
        let Some(listener) = &self.listener else { return };
        if skipped > 0 {
            listener(&format!("({skipped} more were left out)"), backtrace.map(|_| &[][..]));
        }
        listener(line, backtrace);
    }
}

struct Quota {
    since: Instant,
    used: u32,
    skipped: u64,
}

impl Quota {
    /// Allows a line or not. With an allowed one comes the count of those refused just before it.
    fn take(&mut self, now: Instant) -> Option<u64> {
        if now.duration_since(self.since) >= PERIOD {
            (self.since, self.used) = (now, 0);
        }
        if self.used == MAX_LINES_PER_PERIOD {
            self.skipped += 1;
            return None;
        }
        self.used += 1;
        Some(mem::take(&mut self.skipped))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stream {
    Output,
    Error,
}

/// Gathers one instance's writes into lines, and remembers the one that best explains a crash.
pub(crate) struct Console {
    logger: Arc<Logger>,
    unfinished: [Vec<u8>; 2],
    last_words: Vec<u8>,
    frames: Vec<String>,
}

impl Console {
    pub fn new(logger: Arc<Logger>) -> Self {
        Self { logger, unfinished: Default::default(), last_words: Vec::new(), frames: Vec::new() }
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        for (index, piece) in bytes.split(|&byte| byte == b'\n').enumerate() {
            if index > 0 {
                self.end_line(stream);
            }
            let line = &mut self.unfinished[stream as usize];
            line.extend_from_slice(&piece[..piece.len().min(MAX_LINE_BYTES - line.len())]);
        }
    }

    /// Forgets what earlier calls said, which explains nothing about the next.
    pub fn begin_call(&mut self) {
        self.last_words.clear();
        self.frames.clear();
    }

    pub fn add_frame(&mut self, frame: &[u8]) {
        if self.frames.len() < backtrace::MAX_FRAMES {
            self.frames.push(backtrace::frame(frame));
        }
    }

    /// This call's panic message, or else its last line on standard error, and the frames it gave.
    pub fn last_words(&mut self) -> (Option<String>, Vec<String>) {
        self.end_line(Stream::Output);
        self.end_line(Stream::Error);
        let words = (!self.last_words.is_empty())
            .then(|| printable(&self.last_words, MAX_LINE_BYTES).into());
        (words, mem::take(&mut self.frames))
    }

    fn end_line(&mut self, stream: Stream) {
        let line = mem::take(&mut self.unfinished[stream as usize]);
        let is_error = stream == Stream::Error;
        // What follows a panic message must not replace it.
        let has_panicked =
            [&b"panic"[..], b"fatal error"].iter().any(|it| self.last_words.starts_with(it));
        match line.strip_prefix(FRAME_PREFIX) {
            Some(frame) if is_error && has_panicked => self.add_frame(frame),
            _ if line.is_empty() => {}
            _ => {
                self.logger.line(&line);
                if is_error && !has_panicked {
                    self.last_words = line;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_quota_returns_after_its_period_and_counts_what_it_refused() {
        let start = Instant::now();
        let mut quota = Quota { since: start, used: 0, skipped: 0 };
        assert_eq!((0..130).filter_map(|_| quota.take(start)).count(), 100);
        assert_eq!(quota.take(start + PERIOD / 2), None);
        assert_eq!(quota.take(start + PERIOD), Some(31));
        assert_eq!(quota.take(start + PERIOD), Some(0));
    }
}

//! Turns records into lines, and writes them on a thread that knows how far it has got.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use anyhow::Context;
use tokio::sync::oneshot;
use weirlog_records::{Offset, PartitionIndex};

use crate::client::{Consumed, Positions};
use crate::input::whole_record;
use crate::terminal::{escape_bytes, output_error};

/// A pipe takes a write of up to this size whole or not at all, so a full one holds no part of a piece.
const PIECE_BYTES: usize = 4096;
const BUFFER_BYTES: usize = 1 << 20;

/// How a record is printed.
#[derive(Clone, Copy)]
pub struct Format {
    whole_records: bool,
    escaped: bool,
}

impl Format {
    pub fn new(whole_records: bool) -> Format {
        Format { whole_records, escaped: io::stdout().is_terminal() }
    }

    /// Replaces `line` with the record's.
    pub fn write(self, consumed: &Consumed<'_>, line: &mut Vec<u8>) -> anyhow::Result<()> {
        let Consumed { partition, offset, record } = consumed;
        line.clear();
        if self.whole_records {
            let whole = whole_record::to_json(Some(*partition), *offset, record);
            serde_json::to_writer(&mut *line, &whole)?;
        } else {
            line.extend_from_slice(record.body.value.unwrap_or_default());
        }
        if self.escaped {
            *line = escape_bytes(line).into_bytes();
        }
        line.push(b'\n');
        Ok(())
    }
}

/// Whole lines of one partition, and the position after them.
struct Piece {
    partition: PartitionIndex,
    lines: Vec<u8>,
    next: Offset,
}

/// The pieces are written until the receiver of the outcome is dropped.
type Job = (Vec<Piece>, oneshot::Sender<io::Result<()>>);

/// The position after the last line that standard output has taken, for each partition.
#[derive(Clone, Default)]
pub struct Written(Arc<Mutex<Positions>>);

impl Written {
    pub fn lock(&self) -> MutexGuard<'_, Positions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Standard output, which may block for ever without holding up the caller's other work, or its exit.
pub struct Output {
    pub written: Written,
    format: Format,
    line: Vec<u8>,
    pieces: Vec<Piece>,
    buffered_bytes: usize,
    jobs: mpsc::Sender<Job>,
}

impl Output {
    pub fn start(format: Format) -> anyhow::Result<Output> {
        let (written, (jobs, queue)) = (Written::default(), mpsc::channel::<Job>());
        let progress = written.clone();
        let work = move || {
            for (pieces, outcome) in queue {
                let mut wanted = pieces.into_iter().take_while(|_| !outcome.is_closed());
                let result = wanted.try_for_each(|piece| {
                    io::stdout().write_all(&piece.lines)?;
                    io::stdout().flush()?;
                    progress.lock().insert(piece.partition, piece.next);
                    Ok(())
                });
                let _ = outcome.send(result);
            }
        };
        std::thread::Builder::new().spawn(work).context("cannot start a thread for the output")?;
        Ok(Output {
            written,
            format,
            line: Vec::new(),
            pieces: Vec::new(),
            buffered_bytes: 0,
            jobs,
        })
    }

    pub async fn print(&mut self, record: &Consumed<'_>) -> anyhow::Result<()> {
        self.format.write(record, &mut self.line)?;
        let (partition, next) = (record.partition, record.offset + 1);
        match self.pieces.last_mut() {
            Some(last)
                if last.partition == partition
                    && last.lines.len() + self.line.len() <= PIECE_BYTES =>
            {
                last.lines.extend_from_slice(&self.line);
                last.next = next;
            }
            _ => self.pieces.push(Piece { partition, lines: self.line.clone(), next }),
        }
        self.buffered_bytes += self.line.len();
        if self.buffered_bytes >= BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Notes that all of a partition below `next` has been given to [`Output::print`].
    pub fn pass(&mut self, partition: PartitionIndex, next: Offset) {
        self.pieces.push(Piece { partition, lines: Vec::new(), next });
    }

    /// Waits until everything is written. Cancelling it drops all but the piece in hand.
    pub async fn flush(&mut self) -> anyhow::Result<()> {
        let (outcome, done) = oneshot::channel();
        self.buffered_bytes = 0;
        // If the thread has gone, so has the job, and the wait fails.
        let _ = self.jobs.send((std::mem::take(&mut self.pieces), outcome));
        done.await.context("the thread for the output has ended")?.map_err(output_error)
    }

    /// Drops the lines that are not yet being written, and waits for those that are.
    pub async fn settle(&mut self) -> anyhow::Result<()> {
        self.pieces.clear();
        self.flush().await
    }
}

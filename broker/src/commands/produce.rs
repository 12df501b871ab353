//! `weirlog produce`: sends lines to a topic. If it stops early, it says exactly what was sent.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::mpsc;
use weirlog_records::{Codec, PartitionIndex};

use super::{Connection, Patience, topic_name};
use crate::client::Bootstrap;
use crate::client::{self, Producer, Session};
use crate::exit::explain;
use crate::input::{Input, Outgoing, Pointer};
use crate::terminal::{counted, note, progress, say, say_json};

/// A chunk is at most one buffer's worth of lines, or one longer line.
const QUEUED_CHUNKS: usize = 4;
const MAX_CHUNK_RECORDS: usize = 2048;

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// One record a line, plain or gzipped [default: standard input]
    file: Option<PathBuf>,
    /// Read each line as a whole record in JSON, as for a file named *.records.jsonl
    #[arg(long)]
    records: bool,
    /// Take each record's key from this field of its value, as in /customer
    #[arg(long, value_name = "POINTER")]
    key_pointer: Option<Pointer>,
    /// Add this header to every record; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// Send every record to this partition [default: by key, as the Java client does]
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression: Codec,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("a header is written NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn codec(text: &str) -> Result<Codec, String> {
    let known = Codec::ALL.into_iter().find(|codec| codec.to_string() == text);
    known.ok_or_else(|| {
        format!("the codecs are {}", Codec::ALL.map(|codec| codec.to_string()).join(", "))
    })
}

/// Where records go, and how.
pub struct Target<'a> {
    pub bootstrap: &'a Bootstrap,
    pub topic: &'a str,
    pub partition: Option<PartitionIndex>,
    pub codec: Codec,
    pub patience: Duration,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let path = args.file.as_deref().unwrap_or(Path::new("-"));
    let input = Input {
        key_pointer: args.key_pointer,
        headers: args.header,
        ..Input::named(path, args.records)
    };
    let target = Target {
        bootstrap: &args.connection.bootstrap()?,
        topic: &args.topic,
        partition: args.partition.map(PartitionIndex),
        codec: args.compression,
        patience: args.patience.timeout,
    };
    let records = send(&input, &target).await?;
    if json {
        return say_json(&json!({ "topic": args.topic, "sent": records }));
    }
    say(format!("Sent {} to {}.", counted(records, "record"), args.topic))
}

/// Sends all of `input`, and gives the number of records.
pub async fn send(input: &Input, target: &Target<'_>) -> anyhow::Result<u64> {
    let Target { bootstrap, topic, partition, codec, patience } = *target;
    let survey = match &input.path {
        // One that is missing, or is a folder, is best found out before a topic is created for it.
        Some(path) if input.is_regular_file() || path.is_dir() || !path.exists() => {
            Some(check_whole(input, |_| Ok(()))?)
        }
        _ => None,
    };

    let mut client = client::connect(bootstrap).await?;
    let existed = client::describe(&mut client, topic).await.is_ok();
    let session = Session::open(bootstrap, topic, true, patience).await?;
    let report = client::describe(&mut client, topic).await?;
    if !existed {
        note(format!(
            "Created topic {topic} with {}.",
            counted(report.partitions.len() as u64, "partition")
        ));
    }
    let producer = Producer::start(session, codec, report.max_message_bytes, partition).await?;
    if survey.is_some_and(|survey| !producer.surely_fits(survey.largest_body_bytes)) {
        check_whole(input, |record| producer.check_size(record))?;
    }

    let bar = if input.path.is_none() && io::stdin().is_terminal() {
        note("Type one record a line, and Ctrl-D to end.");
        ProgressBar::hidden()
    } else {
        progress(&format!("Sending {input}"), "records", survey.map(|survey| survey.records))
    };
    let mut sending =
        Sending { producer, bar, offered: Mark::default(), acknowledged: Mark::default() };
    match sending.pump(input, survey.is_none()).await {
        Ok(()) => Ok(sending.acknowledged.records),
        Err(error) => Err(anyhow!("{}\n{}", explain(&error), sending.account())),
    }
}

#[derive(Clone, Copy, Default)]
struct Survey {
    records: u64,
    largest_body_bytes: usize,
}

fn check_whole(
    input: &Input,
    check: impl Fn(&Outgoing) -> anyhow::Result<()>,
) -> anyhow::Result<Survey> {
    let bar = progress(&format!("Checking {input}"), "records", None);
    let survey = input.open()?.try_fold(Survey::default(), |survey, record| {
        let record = record?;
        check(&record).map_err(|cause| input.at(record.line, cause))?;
        bar.inc(1);
        let largest_body_bytes = survey.largest_body_bytes.max(record.body.len());
        Ok(Survey { records: survey.records + 1, largest_body_bytes })
    });
    survey.map_err(|error: anyhow::Error| anyhow!("{error}\nNothing was sent."))
}

/// A point in the input: so many records, the last of them on this line.
#[derive(Clone, Copy, Default)]
struct Mark {
    records: u64,
    line: u64,
}

struct Sending {
    producer: Producer,
    bar: ProgressBar,
    offered: Mark,
    acknowledged: Mark,
}

impl Sending {
    /// With `live`, what has been read is sent whenever the input pauses.
    async fn pump(&mut self, input: &Input, live: bool) -> anyhow::Result<()> {
        let (mut chunks, mut warned) = (read_ahead(input.clone()), false);
        while let Some(chunk) = chunks.recv().await {
            for record in chunk {
                let checked = record.and_then(|record| match self.producer.check_size(&record) {
                    Ok(()) => Ok(record),
                    Err(cause) => Err(input.at(record.line, cause)),
                });
                let record = match checked {
                    Ok(record) => record,
                    Err(bad_line) => return self.flush().await.and(Err(bad_line)),
                };
                if let Some(doubt) = record.doubt.filter(|_| !warned) {
                    self.bar.suspend(|| note(format!("warning: {}", input.at(record.line, doubt))));
                    warned = true;
                }
                while !self.producer.offer(&record) {
                    self.flush().await?;
                }
                self.offered = Mark { records: self.offered.records + 1, line: record.line };
            }
            if live && chunks.is_empty() {
                self.flush().await?;
            }
        }
        self.flush().await
    }

    async fn flush(&mut self) -> anyhow::Result<()> {
        self.producer.flush().await?;
        self.acknowledged = self.offered;
        self.bar.set_position(self.acknowledged.records);
        Ok(())
    }

    fn account(&self) -> String {
        let Mark { records, line } = self.acknowledged;
        let sure = format!("Sent {}, up to and including line {line}", counted(records, "record"));
        let unsure = match (line + 1, self.offered.line) {
            (first, last) if first == last => format!("Line {last}"),
            (first, last) => format!("Lines {first} to {last}"),
        } + " may or may not be stored, and nothing later was sent.";
        match (records, self.offered.records - records) {
            (0, 0) => "Nothing was sent.".to_owned(),
            (_, 0) => format!("{sure}, and nothing after it."),
            (0, _) => unsure,
            _ => format!("{sure}. {unsure}"),
        }
    }
}

/// Reads on a thread of its own, which is not waited for: it may be blocked on a pipe for ever.
fn read_ahead(input: Input) -> mpsc::Receiver<Vec<anyhow::Result<Outgoing>>> {
    let (sender, chunks) = mpsc::channel(QUEUED_CHUNKS);
    std::thread::spawn(move || {
        let mut reader = match input.open() {
            Ok(reader) => reader,
            Err(error) => return sender.blocking_send(vec![Err(error)]),
        };
        let mut chunk = Vec::new();
        while let Some(record) = reader.next() {
            let failed = record.is_err();
            chunk.push(record);
            if failed {
                break;
            }
            if !reader.has_line_ready() || chunk.len() == MAX_CHUNK_RECORDS {
                sender.blocking_send(std::mem::take(&mut chunk))?;
            }
        }
        sender.blocking_send(chunk)
    });
    chunks
}

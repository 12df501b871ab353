//! `weirlog consume`: prints a topic's records. Only a terminal gets them escaped; a pipe or a file
//! gets each value byte for byte.

mod member;
mod output;

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use weirlog_records::{Offset, PartitionIndex};

pub use self::output::Format;
use super::{Connection, Patience, group_id, topic_name};
use crate::client::{self, Consumed, Consumer, DISCOVERY_INTERVAL, Edge, NO_END, Ranges, Session};
use crate::terminal::{note, output_error};

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Start at the first record, and not at the end. A group's committed offsets come first
    #[arg(long)]
    from_beginning: bool,
    /// Wait for new records, and do not stop at the end
    #[arg(long, short)]
    follow: bool,
    /// Print whole records as JSON, which `produce --records` reads
    #[arg(long)]
    records: bool,
    /// Read this partition alone
    #[arg(long, value_name = "N", conflicts_with = "group")]
    partition: Option<i32>,
    /// Share the partitions with this consumer group, and commit what is printed
    #[arg(long, value_parser = group_id)]
    group: Option<String>,
    /// How long the group waits for this member if it dies
    #[arg(long, value_name = "TIME", requires = "group", default_value = "30s")]
    #[arg(value_parser = humantime::parse_duration)]
    session_timeout: Duration,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let (bootstrap, topic) = (&args.connection.bootstrap()?, &args.topic);
    client::describe(&mut client::connect(bootstrap).await?, topic).await?;
    let session = Session::open(bootstrap, topic, false, args.patience.timeout).await?;
    let only = args.partition.map(PartitionIndex);
    only.map(|partition| session.check_partition(partition)).transpose()?;
    let partitions: Vec<_> =
        session.partitions().filter(|p| only.is_none_or(|only| only == *p)).collect();

    let mut consumer = Consumer::new(session);
    let mut held = Ranges::new();
    for partition in partitions {
        let start = consumer.edge(partition, Edge::Start).await?;
        held.insert(partition, start..consumer.edge(partition, Edge::Stable).await?);
    }
    let format = Format::new(args.records || json);
    if let Some(group) = &args.group {
        return member::run(&args, group, consumer, &held, format).await;
    }
    let mut printer = Printer::new(format);
    if args.follow {
        for range in held.values_mut() {
            *range = if args.from_beginning { range.start } else { range.end }..NO_END;
        }
        return follow(consumer, held, only.is_none(), printer).await;
    }

    let place =
        only.map_or(format!("Topic {topic}"), |only| format!("Partition {only} of {topic}"));
    if held.values().all(|range| range.is_empty()) {
        note(format!("{place} holds no records. Add --follow to wait for some."));
    } else if !args.from_beginning {
        note(format!(
            "{place} has nothing new. Add --from-beginning for the records it holds, or --follow to wait for more."
        ));
    } else {
        for (partition, range) in held {
            consumer.read(partition, range, &mut async |record| printer.print(&record)).await?;
        }
    }
    printer.flush()
}

async fn follow(
    mut consumer: Consumer,
    mut unread: Ranges,
    discover: bool,
    mut printer: Printer,
) -> anyhow::Result<()> {
    let mut looked = Instant::now();
    loop {
        consumer.poll(&mut unread, &mut async |record| printer.print(&record)).await?;
        printer.flush()?;
        if discover && looked.elapsed() > DISCOVERY_INTERVAL {
            for partition in consumer.partitions().await? {
                unread.entry(partition).or_insert(Offset(0)..NO_END);
            }
            looked = Instant::now();
        }
    }
}

/// Prints records to standard output.
pub struct Printer {
    out: BufWriter<io::Stdout>,
    format: Format,
    line: Vec<u8>,
}

impl Printer {
    pub fn new(format: Format) -> Printer {
        Printer { out: BufWriter::with_capacity(64 << 10, io::stdout()), format, line: Vec::new() }
    }

    pub fn print(&mut self, record: &Consumed<'_>) -> anyhow::Result<()> {
        self.format.write(record, &mut self.line)?;
        self.out.write_all(&self.line).map_err(output_error)
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        self.out.flush().map_err(output_error)
    }
}

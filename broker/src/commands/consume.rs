//! `weirlog consume`: prints a topic's records. Only a terminal gets them escaped; a pipe or a file
//! gets each value byte for byte.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::{Duration, Instant};

use weirlog_records::{Offset, PartitionIndex};

use super::{Connection, Patience, topic_name};
use crate::client::{self, Consumed, Consumer, Edge, Session};
use crate::input::whole_record;
use crate::terminal::{escape_bytes, note, output_error};

/// How often `--follow` looks for partitions that were added.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Start at the first record, and not at the end
    #[arg(long)]
    from_beginning: bool,
    /// Wait for new records, and do not stop at the end
    #[arg(long, short)]
    follow: bool,
    /// Print whole records as JSON, which `produce --records` reads
    #[arg(long, visible_alias = "json")]
    records: bool,
    /// Read this partition alone
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (bootstrap, topic) = (&args.connection.bootstrap, &args.topic);
    client::describe(&mut client::connect(bootstrap).await?, topic).await?;
    let session = Session::open(bootstrap, topic, false, args.patience.timeout).await?;
    let only = args.partition.map(PartitionIndex);
    only.map(|partition| session.check_partition(partition)).transpose()?;
    let partitions: Vec<_> =
        session.partitions().filter(|p| only.is_none_or(|only| only == *p)).collect();

    let mut consumer = Consumer::new(session);
    let mut ranges = BTreeMap::new();
    for partition in partitions {
        let start = consumer.edge(partition, Edge::Start).await?;
        ranges.insert(partition, start..consumer.edge(partition, Edge::End).await?);
    }
    let mut printer = Printer::new(args.records);
    if args.follow {
        let from = |start, end| if args.from_beginning { start } else { end };
        let positions =
            ranges.iter().map(|(partition, range)| (*partition, from(range.start, range.end)));
        return follow(consumer, positions.collect(), only.is_none(), printer).await;
    }

    let place =
        only.map_or(format!("Topic {topic}"), |only| format!("Partition {only} of {topic}"));
    if ranges.values().all(|range| range.is_empty()) {
        note(format!("{place} holds no records. Add --follow to wait for some."));
    } else if !args.from_beginning {
        note(format!(
            "{place} has nothing new. Add --from-beginning for the records it holds, or --follow to wait for more."
        ));
    } else {
        for (partition, range) in ranges {
            consumer.read(partition, range, &mut |record| printer.print(&record)).await?;
        }
    }
    printer.flush()
}

async fn follow(
    mut consumer: Consumer,
    mut positions: BTreeMap<PartitionIndex, Offset>,
    discover: bool,
    mut printer: Printer,
) -> anyhow::Result<()> {
    let mut looked = Instant::now();
    loop {
        consumer.poll(&mut positions, &mut |record| printer.print(&record)).await?;
        printer.flush()?;
        if discover && looked.elapsed() > DISCOVERY_INTERVAL {
            for partition in consumer.partitions().await? {
                positions.entry(partition).or_default();
            }
            looked = Instant::now();
        }
    }
}

struct Printer {
    out: BufWriter<Stdout>,
    whole_records: bool,
    escaped: bool,
    json: Vec<u8>,
}

impl Printer {
    fn new(whole_records: bool) -> Printer {
        let (out, escaped) =
            (BufWriter::with_capacity(64 << 10, io::stdout()), io::stdout().is_terminal());
        Printer { out, whole_records, escaped, json: Vec::new() }
    }

    fn print(
        &mut self,
        Consumed { partition, offset, record }: &Consumed<'_>,
    ) -> anyhow::Result<()> {
        let mut line = record.body.value.unwrap_or_default();
        if self.whole_records {
            self.json.clear();
            serde_json::to_writer(
                &mut self.json,
                &whole_record::to_json(Some(*partition), *offset, record),
            )?;
            line = &self.json;
        }
        let escaped = self.escaped.then(|| escape_bytes(line));
        let line = escaped.as_ref().map_or(line, String::as_bytes);
        self.out.write_all(line).and_then(|()| self.out.write_all(b"\n")).map_err(output_error)
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        self.out.flush().map_err(output_error)
    }
}

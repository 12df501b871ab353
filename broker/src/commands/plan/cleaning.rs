//! What a pipeline's retention and compaction stages would remove from the records that a topic holds.

use bytesize::ByteSize;
use serde::Serialize;
use weirlog_pipeline::TopicSpec;
use weirlog_server::admin::{self, Amount, Forecast, Outlook, Preview, Sample};
use weirlog_wire::Client;

use crate::commands::topic::PASS_TIMEOUT;
use crate::terminal::{counted, escape, excerpt, grouped, progress, say, share};

const SAMPLES: usize = 3;
const MAX_SHOWN_REMARKS: usize = 5;
const SHOWN_SAMPLE_CHARS: usize = 100;

#[derive(Default, Serialize)]
pub struct Cleaning {
    held: Amount,
    retention: Option<Stage>,
    /// Of what retention leaves.
    compaction: Option<Stage>,
    /// The partitions that could not be tried, and why.
    untried: Vec<String>,
}

#[derive(Default, Serialize)]
struct Stage {
    #[serde(flatten)]
    going: Amount,
    samples: Vec<Placed>,
    remarks: Vec<String>,
}

#[derive(Serialize)]
struct Placed {
    partition: usize,
    #[serde(flatten)]
    record: Sample,
}

impl Cleaning {
    /// There is none for a topic without such stages.
    pub async fn foresee(
        client: &mut Client,
        topic: &TopicSpec,
    ) -> anyhow::Result<Option<Cleaning>> {
        let pipeline = topic.pipeline.clone();
        let Some(pipeline) =
            pipeline.filter(|it| it.retention.is_some() || it.compaction.is_some())
        else {
            return Ok(None);
        };
        client.set_timeout(PASS_TIMEOUT);
        let _bar = progress(&format!("Reading all of {}", topic.name), "passes", Some(1));
        let forecasts =
            admin::call(client, &Preview { topic: topic.name.clone(), pipeline }).await?;
        let mut sum = Cleaning::default();
        for (partition, forecast) in forecasts.into_iter().enumerate() {
            match forecast {
                Ok(Forecast { held, retention, compaction }) => {
                    sum.held += held;
                    Stage::add(&mut sum.retention, partition, retention);
                    Stage::add(&mut sum.compaction, partition, compaction);
                }
                Err(cause) => sum.untried.push(format!("partition {partition}: {cause}")),
            }
        }
        Ok(Some(sum))
    }

    pub fn print(&self) -> anyhow::Result<()> {
        let held = self.held.records;
        for (name, stage) in [("Retention", &self.retention), ("Compaction", &self.compaction)] {
            let Some(Stage { going, samples, remarks }) = stage else { continue };
            let (count, size) = (grouped(going.records), ByteSize(going.bytes));
            let (of, share) = (counted(held, "stored record"), share(going.records, held));
            say(format!("\n  {name} would remove {count} of {of} ({share}), or {size}"))?;
            for Placed { partition, record: Sample { offset, key, value } } in samples {
                let value = value.as_deref().unwrap_or("(a tombstone)");
                let key = key.as_ref().map_or(String::new(), |key| format!("{key} "));
                let text = excerpt(&format!("{key}{value}"), SHOWN_SAMPLE_CHARS);
                say(format!("    {partition}@{offset}: {}", escape(&text)))?;
            }
            remarks
                .iter()
                .take(MAX_SHOWN_REMARKS)
                .try_for_each(|it| say(format!("    note: {}", escape(it))))?;
        }
        self.untried.iter().try_for_each(|it| say(format!("  Not tried: {}", escape(it))))
    }
}

impl Stage {
    fn add(sum: &mut Option<Stage>, partition: usize, outlook: Option<Outlook>) {
        let Some(Outlook { going, samples, remark }) = outlook else { return };
        let sum = sum.get_or_insert_default();
        sum.going += going;
        sum.samples.extend(samples.into_iter().map(|record| Placed { partition, record }));
        sum.samples.truncate(SAMPLES);
        sum.remarks.extend(remark.map(|remark| format!("partition {partition}: {remark}")));
    }
}

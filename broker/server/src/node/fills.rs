//! Fills a topic's id windows from its stored records, after a version that derives ids anew.
//!
//! The controller leads the work, and the partitions' leaders do it. Every step may be repeated, so
//! the next controller simply begins again; the metadata says only whether a fill is still owed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{sleep, timeout};
use weirlog_cluster::{Command, Topic};
use weirlog_log::Stretch;
use weirlog_pipeline::PipelineSpec;
use weirlog_records::{Offset, PartitionId, PipelineVersion, TopicId};

use super::Node;
use crate::admin::FillProgress;
use crate::partition::Reads;
use crate::peers::{Admit, Bounds, Derive, Inquiry, Settle};

const TICK: Duration = Duration::from_millis(500);
/// How many partitions are read at once.
const READERS: usize = 4;

pub(super) async fn run(node: Arc<Node>) {
    let mut views = node.view.subscribe();
    loop {
        let _ = timeout(TICK, views.changed()).await;
        let metadata = views.borrow_and_update().metadata.clone();
        for topic in metadata.topics().filter(|topic| is_filling(topic) && node.quorum.is_leader())
        {
            let fill = Fill { node: node.clone(), key: (topic.id, topic.pipeline_version) };
            if let Entry::Vacant(vacant) = node.fills.lock().entry(fill.key) {
                vacant.insert(FillProgress::default());
                node.spawn(fill.run(topic.clone()));
            }
        }
    }
}

fn is_filling(topic: &Topic) -> bool {
    topic.pipeline.as_ref().is_some_and(|pipeline| pipeline.is_filling)
}

struct Fill {
    node: Arc<Node>,
    key: (TopicId, PipelineVersion),
}

/// The fill is no longer wanted, or no longer this node's.
struct Stopped;

impl Fill {
    async fn run(self, topic: Arc<Topic>) {
        let (id, version) = self.key;
        if let Ok(faults) = self.fill(&topic).await {
            while self.check().is_ok()
                && self.node.propose(Command::Filled { topic: id, version, faults }).await.is_err()
            {
                sleep(TICK).await;
            }
            // Until the view shows it, the fill would be begun again.
            self.node.catch_up(tokio::time::Instant::now() + TICK, |_| false).await;
        }
        self.node.fills.lock().remove(&self.key);
    }

    /// Says how often the plugins faulted.
    async fn fill(&self, topic: &Topic) -> Result<u64, Stopped> {
        let definition = topic.pipeline.as_ref().map_or("", |pipeline| &pipeline.definition);
        let dedup = PipelineSpec::from_definition(definition).ok().and_then(|spec| spec.dedup);
        let within_ms = dedup.map(|dedup| dedup.window_ms);
        let partitions: Vec<_> = topic.assignments().map(|(id, _)| id).collect();
        // A record that the version before moved may land later than the switch, with its old id.
        for &partition in &partitions {
            self.insist(partition, Settle::Moved(self.key.1)).await?;
        }
        let mut unread = Vec::new();
        for partition in partitions {
            // Such a record may have landed behind a transaction that is still open, which is waited for.
            let offsets =
                self.insist(partition, Bounds { reads: Reads::Uncommitted, within_ms }).await?;
            self.report(|progress| progress.total_offsets += (offsets.end - offsets.start) as u64);
            unread.push((partition, offsets));
        }
        let read = |(partition, offsets)| self.read(partition, offsets);
        let reads = stream::iter(unread).map(read).buffer_unordered(READERS);
        reads.try_fold(0, |sum, faults| ready(Ok(sum + faults))).await
    }

    async fn read(
        &self,
        partition: PartitionId,
        mut offsets: Range<Offset>,
    ) -> Result<u64, Stopped> {
        let (version, mut faults) = (self.key.1, 0);
        while !offsets.is_empty() {
            let derived =
                self.insist(partition, Derive { version, offsets: offsets.clone() }).await?;
            let records = Stretch { partition, from: offsets.start, end: derived.next };
            let mut by_destination = BTreeMap::<_, Vec<_>>::new();
            for (_, index, id) in derived.ids {
                by_destination.entry(PartitionId { index, ..partition }).or_default().push(id);
            }
            let admit = |(to, ids)| self.insist(to, Admit { version, records, ids });
            try_join_all(by_destination.into_iter().map(admit)).await?;
            self.report(|progress| progress.done_offsets += (records.end - records.from) as u64);
            (offsets.start, faults) = (records.end, faults + derived.faults);
        }
        Ok(faults)
    }

    /// Asks until there is an answer, and shows meanwhile what is in the way.
    async fn insist<I: Inquiry + Clone>(
        &self,
        partition: PartitionId,
        inquiry: I,
    ) -> Result<I::Answer, Stopped> {
        let mut has_complained = false;
        loop {
            self.check()?;
            match self.node.ask_leader(partition, inquiry.clone()).await {
                Ok(answer) => {
                    self.report(|progress| drop(progress.trouble.take_if(|_| has_complained)));
                    return Ok(answer);
                }
                Err(cause) => {
                    self.check()?;
                    self.node.warn(format_args!("the id windows cannot be filled yet: {cause}"));
                    self.report(|progress| progress.trouble = Some(cause));
                    has_complained = true;
                }
            }
        }
    }

    fn check(&self) -> Result<(), Stopped> {
        let (metadata, (id, version)) = (self.node.quorum.metadata(), self.key);
        let topic = metadata.topic_by_id(id).filter(|topic| topic.pipeline_version == version);
        let is_wanted = topic.is_some_and(|topic| is_filling(topic));
        let is_ours = self.node.quorum.leader().is_none_or(|leader| leader == self.node.id);
        if is_wanted && is_ours { Ok(()) } else { Err(Stopped) }
    }

    fn report(&self, change: impl FnOnce(&mut FillProgress)) {
        self.node.fills.lock().get_mut(&self.key).map(change);
    }
}

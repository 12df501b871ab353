//! OffsetFetch: the offsets that groups have committed. Those of a deleted topic are never shown.
//! A client that asks for stable offsets is told to come again for one that an open transaction may change.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};
use weirlog_cluster::groups::{Committed, Groups, OffsetKey};
use weirlog_records::PartitionIndex;

use super::Call;
use super::groups::{Allowance, error_code, text};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_BATCHED_VERSION: i16 = 8;

/// Some partitions of each of some topics, or `None` for all that have an offset.
type Wanted = Option<Vec<(TopicName, Vec<i32>)>>;

pub(super) async fn handle(call: Call, request: OffsetFetchRequest) -> Result<Response, Hangup> {
    let (lookup, mut allowance) = (call.node.groups(), Allowance::new(&call.node));
    let asked: Vec<(_, Wanted)> = if call.version >= FIRST_BATCHED_VERSION {
        let groups = request.groups.into_iter().map(|group| {
            let topics =
                group.topics.map(|all| all.into_iter().map(|it| (it.name, it.partition_indexes)));
            (group.group_id, topics.map(Iterator::collect))
        });
        groups.collect()
    } else {
        let topics =
            request.topics.map(|all| all.into_iter().map(|it| (it.name, it.partition_indexes)));
        vec![(request.group_id, topics.map(Iterator::collect))]
    };

    let mut answers = Vec::new();
    for (id, wanted) in asked {
        let found = async {
            call.caller
                .needs(Operation::Describe, On::Group(&id))
                .map_err(|denied| denied.code())?;
            let found = lookup.of(&id).await.and_then(|shard| {
                let asked = (&wanted, request.require_stable);
                shard.read(|groups| find(&call, groups, &id, asked, &mut allowance))
            });
            found.map_err(|error| error_code(&error))
        };
        let found = found.await;
        let error_code = *found.as_ref().err().unwrap_or(&0);
        let topics = match found {
            Ok(topics) => topics?,
            Err(_) if call.version >= FIRST_VERSION_WITH_GROUP_ERROR => Vec::new(),
            Err(_) => {
                let refuse = |index| partition(index, None).with_error_code(error_code);
                let topics = wanted.into_iter().flatten();
                topics
                    .map(|(name, indexes)| topic(name, indexes.into_iter().map(refuse).collect()))
                    .collect()
            }
        };
        let group = OffsetFetchResponseGroup::default().with_group_id(id);
        answers.push(group.with_error_code(error_code).with_topics(topics));
    }
    call.respond(&match answers.pop_if(|_| call.version < FIRST_BATCHED_VERSION) {
        Some(only) => unbatched(only),
        None => OffsetFetchResponse::default().with_groups(answers),
    })
}

fn find(
    Call { node, caller, .. }: &Call,
    groups: &Groups,
    group: &str,
    (wanted, requires_stable): (&Wanted, bool),
    allowance: &mut Allowance,
) -> Result<Vec<OffsetFetchResponseTopics>, Hangup> {
    let metadata = &node.view().metadata;
    let is_live =
        |committed: &Committed| !committed.topic_id.is_some_and(|id| metadata.was_deleted(id));
    let mut show = |key: &OffsetKey, committed: Option<&Committed>| {
        allowance.spend(committed.map_or(0, |it| it.metadata.len()))?;
        Ok::<_, Hangup>(match requires_stable && groups.is_unstable(group, key) {
            true => partition(key.index.0, None)
                .with_error_code(ResponseError::UnstableOffsetCommit.code()),
            false => partition(key.index.0, committed),
        })
    };
    let Some(wanted) = wanted else {
        let is_shown = |key: &OffsetKey| caller.may(Operation::Describe, On::Topic(&key.topic));
        let all: Vec<_> =
            groups.offsets(group).filter(|(key, it)| is_live(it) && is_shown(key)).collect();
        let topics = all.chunk_by(|(one, _), (other, _)| one.topic == other.topic).map(|offsets| {
            let partitions = offsets.iter().map(|(key, committed)| show(key, Some(committed)));
            Ok(topic(text(&*offsets[0].0.topic).into(), partitions.collect::<Result<_, _>>()?))
        });
        return topics.collect();
    };
    let topics = wanted.iter().map(|(name, indexes)| {
        if let Err(denied) = caller.needs(Operation::Describe, On::Topic(name)) {
            let refuse = |index: &i32| partition(*index, None).with_error_code(denied.code());
            return Ok(topic(name.clone(), indexes.iter().map(refuse).collect()));
        }
        let mut key = OffsetKey { topic: name.as_str().into(), index: PartitionIndex(0) };
        let partitions = indexes.iter().map(|index| {
            key.index = PartitionIndex(*index);
            show(&key, groups.offset(group, &key).filter(|committed| is_live(committed)))
        });
        Ok(topic(name.clone(), partitions.collect::<Result<_, _>>()?))
    });
    topics.collect()
}

fn topic(
    name: TopicName,
    partitions: Vec<OffsetFetchResponsePartitions>,
) -> OffsetFetchResponseTopics {
    OffsetFetchResponseTopics::default().with_name(name).with_partitions(partitions)
}

fn partition(index: i32, committed: Option<&Committed>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_committed_offset(committed.map_or(-1, |it| it.offset.0))
        .with_committed_leader_epoch(committed.map_or(-1, |it| it.leader_epoch.0))
        .with_metadata(Some(text(committed.map_or("", |it| &it.metadata))))
}

/// The same answer in the shape of the versions that ask about one group.
fn unbatched(group: OffsetFetchResponseGroup) -> OffsetFetchResponse {
    let topics = group.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
                .with_error_code(partition.error_code)
        });
        OffsetFetchResponseTopic::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    OffsetFetchResponse::default().with_error_code(group.error_code).with_topics(topics.collect())
}

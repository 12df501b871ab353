//! The offsets that the group `g` commits in transactions.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};

use super::*;

fn group() -> GroupId {
    GroupId("g".into())
}

impl Writer {
    async fn commit_offset(&self, peer: &mut Peer, offset: i64) -> Answer<()> {
        peer.call_at(3, &FindCoordinatorRequest::default().with_key("g".into())).await.unwrap();
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(name("t"));
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer)
            .with_producer_epoch(self.epoch)
            .with_group_id(group())
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let version = if self.bumps { 5 } else { 4 };
        let commit = async || {
            let response = peer.call_at(version, &request).await.unwrap();
            answer(response.topics[0].partitions[0].error_code, ())
        };
        patiently(commit).await
    }
}

impl Peer {
    async fn group_offset(&mut self, requires_stable: bool) -> Answer<i64> {
        let topic = OffsetFetchRequestTopic::default().with_name(name("t"));
        let request = OffsetFetchRequest::default()
            .with_group_id(group())
            .with_topics(Some(vec![topic.with_partition_indexes(vec![0])]))
            .with_require_stable(requires_stable);
        let fetch = async || {
            let response = self.call_at(7, &request).await.unwrap();
            answer(response.error_code, response)
        };
        let partition = &patiently(fetch).await?.topics[0].partitions[0];
        answer(partition.error_code, partition.committed_offset)
    }

    async fn commit_plainly(&mut self, offset: i64) {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(name("t"));
        let request = OffsetCommitRequest::default()
            .with_group_id(group())
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        assert_eq!(self.call_at(9, &request).await.unwrap().topics[0].partitions[0].error_code, 0);
    }
}

#[tokio::test]
async fn an_offset_counts_from_its_commit_on_whenever_the_coordinator_restarts() {
    let (mut broker, mut peer) = start(&[], plain()).await;
    let mut writer = peer.writer("a", true, LONG_MS).await;
    for (offset, commits, before, after) in [(1, true, -1, 1), (2, false, 1, 1), (3, true, 1, 3)] {
        writer.commit_offset(&mut peer, offset).await.unwrap();
        for _ in 0..2 {
            assert_eq!(peer.group_offset(false).await, Ok(before));
            assert_eq!(peer.group_offset(true).await, Err(UnstableOffsetCommit));
            broker = broker.restart(|_| {}).await;
            peer = broker.connect().await;
        }
        writer.finish(&mut peer, commits).await;
        assert_eq!(peer.group_offset(true).await, Ok(after));
    }
}

#[tokio::test]
async fn the_later_offset_in_the_log_counts_whichever_transaction_ends_first() {
    let (broker, mut peer) = start(&[], plain()).await;
    let mut first = peer.writer("a", true, LONG_MS).await;
    let mut second = peer.writer("b", true, LONG_MS).await;
    first.commit_offset(&mut peer, 1).await.unwrap();
    second.commit_offset(&mut peer, 2).await.unwrap();
    second.finish(&mut peer, true).await;
    first.finish(&mut peer, true).await;
    assert_eq!(peer.group_offset(true).await, Ok(2));

    first.commit_offset(&mut peer, 3).await.unwrap();
    peer.commit_plainly(4).await;
    first.finish(&mut peer, true).await;
    assert_eq!(peer.group_offset(true).await, Ok(4));
    let broker = broker.restart(|_| {}).await;
    assert_eq!(broker.connect().await.group_offset(true).await, Ok(4));
}

#[tokio::test]
async fn an_offset_outside_its_transaction_is_refused_and_leaves_the_group_stable() {
    let (_broker, mut peer) = start(&[], plain()).await;
    let mut writer = peer.writer("a", true, LONG_MS).await;
    writer.commit_offset(&mut peer, 1).await.unwrap();
    let late = writer.clone();
    writer.finish(&mut peer, true).await;
    assert_eq!(late.commit_offset(&mut peer, 2).await, Err(InvalidProducerEpoch));
    let older = peer.writer("b", false, LONG_MS).await;
    assert_eq!(older.commit_offset(&mut peer, 3).await, Err(TransactionAbortable));
    assert_eq!(peer.group_offset(true).await, Ok(1));
}

//! What one node keeps of its groups, and for how long.

use futures_util::future::join_all;
use weirlog_log::disk::{Access, Disk, Operation};
use weirlog_records::{Batch, BatchBuilder, Codec, encode_body};

use super::*;

/// For each record of the offsets topic, whether it is a tombstone.
async fn stored(peer: &mut Peer) -> Vec<bool> {
    let (mut next, mut found, mut scratch) = (0, Vec::new(), Vec::new());
    loop {
        let bytes = peer.fetch(&fetch_request(OFFSETS_TOPIC, 0, next)).await.records;
        let Ok(batch) = Batch::parse(bytes.as_deref().unwrap_or_default()) else { return found };
        let records = batch.records(&mut scratch, usize::MAX).unwrap();
        found.extend(records.map(|record| record.unwrap().body.value.is_none()));
        next = batch.header().last_offset().0 + 1;
    }
}

async fn tombstones(peer: &mut Peer) -> usize {
    stored(peer).await.into_iter().filter(|is_tombstone| *is_tombstone).count()
}

#[tokio::test]
async fn members_and_offsets_outlive_a_restart_and_a_power_cut() {
    let (broker, mut peer) = start(&[]).await;
    let joined = peer.settle_in().await;
    peer.commit(commit_as(&joined, 1)).await.unwrap();
    let before = peer.described().await;

    let broker = broker.restart(|_| {}).await;
    let mut peer = ready(broker.connect().await).await;
    assert_eq!(peer.committed().await, Ok(vec![1]));
    peer.commit(commit_as(&joined, 2)).await.unwrap();

    let broker = broker.power_cut(0).await;
    let mut peer = ready(broker.connect().await).await;
    assert_eq!((peer.committed().await, peer.heartbeat(&joined).await), (Ok(vec![2]), Ok(())));
    assert_eq!(peer.described().await, before);
}

#[tokio::test]
async fn a_log_of_several_segments_from_many_clients_at_once_is_read_whole() {
    let (broker, mut peer) = start(&[("offsets.topic.segment.bytes", "1048576")]).await;
    peer.create(creatable("wide").with_num_partitions(8)).await.unwrap();
    let commit_to = async |index| {
        let mut peer = broker.connect().await;
        for offset in 1..=100 {
            let mut request = commit_request(offset + i64::from(index));
            request.topics[0].name = name("wide");
            let partition = &mut request.topics[0].partitions[0];
            (partition.partition_index, partition.committed_metadata) =
                (index, Some("x".repeat(4096).into()));
            peer.commit(request).await.unwrap();
        }
    };
    peer.commit(commit_request(7)).await.unwrap();
    join_all((0..8).map(commit_to)).await;
    assert!(broker.count_files(&format!("{OFFSETS_TOPIC}-0"), ".log") > 1);

    let broker = broker.restart(|_| {}).await;
    let mut peer = ready(broker.connect().await).await;
    assert_eq!(peer.committed().await.unwrap(), [7, 100, 101, 102, 103, 104, 105, 106, 107]);
}

#[tokio::test]
async fn after_a_failed_write_or_sync_the_coordinator_shows_what_its_log_holds() {
    for operation in [Operation::Write, Operation::Sync] {
        let (broker, mut peer) = start(&[]).await;
        peer.commit(commit_request(1)).await.unwrap();
        broker.fail(operation, ".log");
        assert_eq!(peer.commit(commit_request(2)).await, Err(NotCoordinator));
        broker.heal();
        let mut peer = ready(peer).await;
        let shown = peer.committed().await.unwrap();
        assert!(shown == [1] || shown == [2] && operation == Operation::Sync, "{shown:?}");

        let broker = broker.power_cut(0).await;
        let mut peer = ready(broker.connect().await).await;
        assert_eq!(peer.committed().await.unwrap(), shown);
        peer.commit(commit_request(3)).await.unwrap();
    }
}

#[tokio::test]
async fn a_record_of_an_unknown_format_costs_no_other() {
    let (broker, mut peer) = start(&[]).await;
    peer.create(creatable("wide").with_num_partitions(3)).await.unwrap();
    let mut request = commit_request(0);
    let partition = request.topics[0].partitions.remove(0);
    request.topics[0].name = name("wide");
    request.topics[0].partitions = (0..3)
        .map(|at| partition.clone().with_partition_index(at).with_committed_offset(at.into()))
        .collect();
    peer.commit(request).await.unwrap();

    let stored = peer.fetch(&fetch_request(OFFSETS_TOPIC, 0, 0)).await.records.unwrap();
    let (batch, mut scratch, mut builder) =
        (Batch::parse(&stored).unwrap(), Vec::new(), BatchBuilder::default());
    let header = batch.header();
    for record in batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap) {
        let (mut value, mut body) = (record.body.value.unwrap().to_vec(), Vec::new());
        value[0] = u8::from(record.offset_delta == 1);
        encode_body(&mut body, record.body.key, Some(&value), std::iter::empty());
        builder.push(header.offset_of(&record), record.timestamp, &body);
    }
    let changed =
        builder.finish(Codec::None, None).unwrap().placed(header.base_offset, header.leader_epoch);
    let (disk, path) =
        (broker.disk.clone(), broker.logs().join(format!("{OFFSETS_TOPIC}-0/{:020}.log", 0)));
    let overwrite = |_: &std::path::Path| {
        disk.open(&path, Access::Write).unwrap().write(&[&changed.to_vec()], 0).unwrap()
    };
    let broker = broker.restart(overwrite).await;
    assert_eq!(ready(broker.connect().await).await.committed().await, Ok(vec![0, 2]));
}

#[tokio::test]
async fn a_compacted_log_gives_the_same_groups() {
    let eager = [
        ("log.cleaner.backoff.ms", "20"),
        ("log.cleaner.delete.retention.ms", "0"),
        ("log.cleaner.max.compaction.lag.ms", "1"),
        EAGER_CHECKPOINTS,
    ];
    let (broker, mut peer) = start(&eager).await;
    let deletion = DeleteGroupsRequest::default().with_groups_names(vec![group("h")]);
    peer.commit(commit_request(1).with_group_id(group("h"))).await.unwrap();
    let joined = peer.settle_in().await;
    assert_eq!(peer.call(&deletion).await.unwrap().results[0].error_code, 0);
    for offset in 1..=20 {
        peer.commit(commit_as(&joined, offset)).await.unwrap();
    }
    eventually("only g and its offset are left", async || stored(&mut peer).await == [false; 2])
        .await;

    let broker = broker.restart(|_| {}).await;
    let mut peer = ready(broker.connect().await).await;
    assert_eq!((peer.committed().await, peer.heartbeat(&joined).await), (Ok(vec![20]), Ok(())));
    assert_eq!(peer.call(&deletion).await.unwrap().results[0].error_code, GroupIdNotFound.code());
}

#[tokio::test]
async fn a_silent_member_is_removed() {
    let (_broker, mut peer) = start(&[]).await;
    peer.start_joining(10).await;
    let joined = peer.joined().await.unwrap();
    peer.until_state("Empty").await;
    assert_eq!(peer.heartbeat(&joined).await, Err(UnknownMemberId));
}

#[tokio::test]
async fn an_offset_expires_and_its_group_goes_with_it() {
    let (broker, mut peer) = start(&[("offsets.retention.check.interval.ms", "20")]).await;
    peer.commit_at(4, &commit_request(1).with_retention_time_ms(50)).await.unwrap();
    peer.until_state("Dead").await;
    assert_eq!((peer.committed().await, tombstones(&mut peer).await), (Ok(vec![]), 2));
    let broker = broker.restart(|_| {}).await;
    assert_eq!(&*ready(broker.connect().await).await.described().await.group_state, "Dead");
}

#[tokio::test]
async fn a_new_topic_does_not_inherit_the_offsets_of_a_deleted_one() {
    let (_broker, mut peer) = start(&[]).await;
    peer.commit(commit_request(9)).await.unwrap();
    peer.delete("t").await.unwrap();
    peer.create(creatable("t")).await.unwrap();
    assert_eq!(peer.committed().await, Ok(vec![]));
    eventually("the offset is removed from the log", async || tombstones(&mut peer).await == 1)
        .await;
    peer.commit(commit_request(1)).await.unwrap();
    assert_eq!(peer.committed().await, Ok(vec![1]));
}

#[tokio::test]
async fn nor_does_it_if_their_removal_was_never_written() {
    for (version, retention_ms) in [(9, -1), (4, 3_600_000)] {
        let (broker, mut peer) = start(&[]).await;
        peer.commit_at(version, &commit_request(9).with_retention_time_ms(retention_ms))
            .await
            .unwrap();
        broker.fail(Operation::Write, OFFSETS_TOPIC);
        peer.delete("t").await.unwrap();
        peer.create(creatable("t")).await.unwrap();
        let broker = broker.power_cut(0).await;
        assert_eq!(ready(broker.connect().await).await.committed().await, Ok(vec![]));
    }
}

#[tokio::test]
async fn groups_share_one_budget_and_a_deleted_one_makes_room() {
    let settings =
        [("weirlog.groups.memory.bytes", "20000"), ("offsets.topic.num.partitions", "2")];
    let (_broker, mut peer) = start(&settings).await;
    let mut taken = 0;
    eventually("the memory is used up", async || {
        let outcome = peer.commit(commit_request(1).with_group_id(group(&taken.to_string()))).await;
        taken += usize::from(outcome.is_ok());
        outcome == Err(CoordinatorNotAvailable)
    })
    .await;
    assert!((2..10).contains(&taken), "{taken}");
    peer.commit(commit_request(2).with_group_id(group("0"))).await.unwrap();
    peer.call(&DeleteGroupsRequest::default().with_groups_names(vec![group("0"), group("1")]))
        .await
        .unwrap();
    peer.commit(commit_request(1)).await.unwrap();
}

#[tokio::test]
async fn a_request_for_a_huge_answer_is_hung_up_on() {
    let settings =
        [("weirlog.groups.memory.bytes", "100000"), ("socket.request.max.bytes", "2097152")];
    let (broker, mut peer) = start(&settings).await;
    peer.settle_in().await;
    let request = |times| DescribeGroupsRequest::default().with_groups(vec![group("g"); times]);
    assert_eq!(peer.call(&request(100)).await.unwrap().groups.len(), 100);
    assert!(peer.call(&request(10_000)).await.is_err());
    assert_eq!(&*broker.connect().await.described().await.group_state, "Stable");
}

#[tokio::test]
async fn a_waiting_join_is_sent_elsewhere_when_the_node_stops() {
    let (broker, mut peer) = start(&[]).await;
    peer.settle_in().await;
    let mut second = broker.connect().await;
    second.start_joining(600_000).await;
    peer.until_state("PreparingRebalance").await;
    broker.server.shutdown().await.unwrap();
    assert_eq!(second.joined().await, Err(NotCoordinator));
}

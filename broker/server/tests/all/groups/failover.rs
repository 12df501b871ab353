//! The coordinator moves.

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};

use super::*;

async fn start_cluster(settings: &[(&str, &str)]) -> Cluster {
    let cluster = Cluster::start(&[&QUICK, settings].concat()).await;
    cluster.place("t", &[&NODES]).await;
    cluster.any().await.coordinator().await.unwrap();
    cluster.in_sync(OFFSETS_TOPIC, 0).await;
    cluster
}

/// Waits for a coordinator other than `former`, and connects to it.
async fn coordinator(cluster: &Cluster, former: i32) -> (i32, Peer) {
    let report = cluster.until((OFFSETS_TOPIC, 0), "another node leads", |it| {
        it.leader.is_some_and(|node| node.0 != former)
    });
    let node = report.await.leader.unwrap().0;
    assert_eq!(cluster.any().await.coordinator().await, Ok(node));
    (node, ready(cluster.connect(node).await).await)
}

fn others(node: i32) -> Vec<i32> {
    NODES.into_iter().filter(|other| *other != node).collect()
}

#[tokio::test]
async fn other_nodes_send_clients_to_the_coordinator() {
    let cluster = start_cluster(&[]).await;
    let (node, mut peer) = coordinator(&cluster, 0).await;
    let joined = peer.settle_in().await;
    let mut other = cluster.connect(others(node)[0]).await;
    assert_eq!(other.heartbeat(&joined).await, Err(NotCoordinator));
    assert_eq!(other.commit(commit_as(&joined, 1)).await, Err(NotCoordinator));
    assert_eq!(other.described().await.error_code, NotCoordinator.code());
    let listed = other.call(&ListGroupsRequest::default()).await.unwrap();
    assert_eq!((listed.error_code, listed.groups.len()), (0, 0));
}

#[tokio::test]
async fn a_group_carries_on_in_its_generation_however_its_coordinator_ends() {
    let mut cluster = start_cluster(&[]).await;
    let (mut node, mut peer) = coordinator(&cluster, 0).await;
    let joined = peer.settle_in().await;
    let before = peer.described().await;
    for (offset, end) in
        (1..).zip([Cluster::kill, Cluster::cut_power, Cluster::shut_down, Cluster::wipe])
    {
        peer.commit(commit_as(&joined, offset)).await.unwrap();
        let former = node;
        end(&mut cluster, former);
        (node, peer) = coordinator(&cluster, former).await;
        assert_eq!(
            (peer.committed().await, peer.heartbeat(&joined).await),
            (Ok(vec![offset]), Ok(()))
        );
        assert_eq!(peer.described().await, before);
        cluster.run(&[former]).await;
        cluster.in_sync(OFFSETS_TOPIC, 0).await;
    }
}

#[tokio::test]
async fn a_commit_that_a_replica_lacks_is_neither_acknowledged_nor_shown_until_it_lands() {
    let mut cluster = start_cluster(&[("offsets.commit.timeout.ms", "2000")]).await;
    let (node, mut peer) = coordinator(&cluster, 0).await;
    eventually("a commit is taken", async || peer.commit(commit_request(1)).await.is_ok()).await;
    // With no quorum left, nothing can take the followers out of the ISR.
    others(node).into_iter().for_each(|follower| cluster.kill(follower));
    let mut request = commit_request(2);
    request.topics[0].partitions[0].committed_metadata = Some("in doubt".into());
    assert_eq!(peer.commit(request).await, Err(CoordinatorNotAvailable));
    assert!(cluster.node(node).holds(&format!("{OFFSETS_TOPIC}-0"), "in doubt"));
    assert_eq!(peer.committed().await, Ok(vec![1]));

    cluster.run(&others(node)).await;
    eventually("it lands", async || peer.committed().await == Ok(vec![2])).await;
}

#[tokio::test]
async fn a_waiting_join_is_sent_elsewhere_when_the_leadership_moves() {
    let cluster = start_cluster(&[]).await;
    let (node, mut peer) = coordinator(&cluster, 0).await;
    let joined = peer.settle_in().await;
    let mut second = cluster.connect(node).await;
    second.start_joining(600_000).await;
    peer.until_state("PreparingRebalance").await;

    let replicas = others(node).into_iter().map(BrokerId).collect();
    let partition = ReassignablePartition::default().with_replicas(Some(replicas));
    let topic = ReassignableTopic::default()
        .with_name(name(OFFSETS_TOPIC))
        .with_partitions(vec![partition]);
    peer.call(&AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]))
        .await
        .unwrap();
    assert_eq!(second.joined().await, Err(NotCoordinator));
    assert_eq!(coordinator(&cluster, node).await.1.heartbeat(&joined).await, Ok(()));
}

//! Incremental fetch sessions, and the hints that a fetch gives.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{DeleteRecordsRequest, FetchRequest, FetchResponse};
use uuid::Uuid;

use crate::support::*;

const BY_ID: i16 = 17;

/// The client's end of a session on `t`.
struct Fetcher {
    peer: Peer,
    version: i16,
    topic_id: Uuid,
    id: i32,
    epoch: i32,
}

impl Fetcher {
    async fn new(mut peer: Peer, version: i16) -> Fetcher {
        let topic_id = Uuid::from_bytes(peer.describe().await.id.0);
        Fetcher { peer, version, topic_id, id: 0, epoch: 0 }
    }

    /// The next request, which names these partitions and offsets.
    fn next(&mut self, wanted: &[(i32, i64)]) -> FetchRequest {
        let partitions = wanted.iter().map(|&(index, offset)| {
            FetchPartition::default()
                .with_partition(index)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(i32::MAX)
        });
        let topic = FetchTopic::default()
            .with_topic(name("t"))
            .with_topic_id(self.topic_id)
            .with_partitions(partitions.collect());
        self.epoch += 1;
        FetchRequest::default()
            .with_session_id(self.id)
            .with_session_epoch(self.epoch - 1)
            .with_topics(vec![topic])
    }

    fn forgetting(&mut self, partitions: &[i32]) -> FetchRequest {
        let topic = ForgottenTopic::default().with_topic(name("t")).with_topic_id(self.topic_id);
        self.next(&[]).with_forgotten_topics_data(vec![topic.with_partitions(partitions.to_vec())])
    }

    async fn call(&mut self, request: &FetchRequest) -> Answer<Vec<PartitionData>> {
        let response = self.peer.call_at(self.version, request).await.unwrap();
        answer(response.error_code, ())?;
        self.id = response.session_id;
        Ok(partitions(response))
    }

    async fn fetch(&mut self, wanted: &[(i32, i64)]) -> Vec<String> {
        let request = self.next(wanted);
        told(&self.call(&request).await.unwrap())
    }
}

fn partitions(response: FetchResponse) -> Vec<PartitionData> {
    response.responses.into_iter().flat_map(|topic| topic.partitions).collect()
}

/// Each partition as `index:values`, or `index:error`.
fn told(partitions: &[PartitionData]) -> Vec<String> {
    let line = |data: &PartitionData| {
        let values = records(data.records.as_deref().unwrap_or_default());
        let what = match ResponseError::try_from_code(data.error_code) {
            Some(error) => format!("{error:?}"),
            None => values.into_iter().map(|(_, value)| value).collect(),
        };
        format!("{}:{what}", data.partition_index)
    };
    partitions.iter().map(line).collect()
}

async fn start(settings: &[(&str, &str)]) -> (Broker, Peer) {
    let broker = Broker::start(settings, &[]).await;
    let mut peer = broker.connect().await;
    peer.create(creatable("t").with_num_partitions(3)).await.unwrap();
    (broker, peer)
}

async fn put(peer: &mut Peer, partition: i32, value: &str) {
    let mut request = produce_request(-1, batch(&[value]));
    request.topic_data[0].partition_data[0].index = partition;
    base_offset(peer.call_at(BY_NAME, &request).await.unwrap()).unwrap();
}

const ALL: &[(i32, i64)] = &[(0, 0), (1, 0), (2, 0)];
const NOTHING: [&str; 0] = [];

#[tokio::test]
async fn a_session_tells_only_of_the_partitions_that_changed() {
    for version in [7, BY_NAME, BY_ID] {
        let (broker, mut producer) = start(&[]).await;
        let mut fetcher = Fetcher::new(broker.connect().await, version).await;
        assert_eq!(fetcher.fetch(ALL).await, ["0:", "1:", "2:"]);
        assert_ne!(fetcher.id, 0);
        assert_eq!(fetcher.fetch(&[]).await, NOTHING);
        put(&mut producer, 1, "a").await;
        assert_eq!(fetcher.fetch(&[]).await, ["1:a"]);
        assert_eq!(fetcher.fetch(&[]).await, ["1:a"], "only the client moves an offset");
        assert_eq!(fetcher.fetch(&[(1, 1)]).await, NOTHING);
        put(&mut producer, 1, "b").await;
        assert_eq!(fetcher.fetch(&[]).await, ["1:b"]);
        assert_eq!(fetcher.fetch(&[(1, 2)]).await, NOTHING);
        assert_eq!(fetcher.fetch(&[(1, 0)]).await, ["1:ab"]);
    }
}

#[tokio::test]
async fn an_idle_partition_ends_a_long_poll_when_it_is_written_to() {
    let (broker, mut producer) = start(&[]).await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_ID).await;
    fetcher.fetch(ALL).await;
    for offset in 0..20 {
        let request = fetcher.next(&[(2, offset)]).with_min_bytes(1).with_max_wait_ms(i32::MAX);
        let (answer, ()) = tokio::join!(fetcher.call(&request), put(&mut producer, 2, "a"));
        assert_eq!(told(&answer.unwrap()), ["2:a"]);
    }
}

#[tokio::test]
async fn an_idle_partition_is_told_of_once_when_its_start_moves() {
    let (broker, mut producer) = start(&[]).await;
    put(&mut producer, 0, "a").await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_ID).await;
    fetcher.fetch(&[(0, 1), (1, 0)]).await;
    assert_eq!(fetcher.fetch(&[]).await, NOTHING);
    let first = DeleteRecordsPartition::default().with_offset(1);
    let topic = DeleteRecordsTopic::default().with_name(name("t")).with_partitions(vec![first]);
    let deletion = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(20_000);
    producer.call(&deletion).await.unwrap();

    let mut starts = Vec::new();
    eventually("the new start is told", async || {
        let request = fetcher.next(&[]);
        starts.extend(fetcher.call(&request).await.unwrap().iter().map(|it| it.log_start_offset));
        !starts.is_empty()
    })
    .await;
    assert_eq!(starts, [1]);
    assert_eq!(fetcher.fetch(&[]).await, NOTHING);
    assert_eq!(fetcher.fetch(&[(0, 0)]).await, ["0:OffsetOutOfRange"]);
}

#[tokio::test]
async fn a_request_that_does_not_fit_its_session_is_refused_and_changes_nothing() {
    let (broker, _) = start(&[]).await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_ID).await;
    fetcher.fetch(ALL).await;
    let request = fetcher.next(&[]);
    for id in [0, -1, fetcher.id ^ 1] {
        let stranger = request.clone().with_session_id(id);
        assert_eq!(fetcher.call(&stranger).await, Err(FetchSessionIdNotFound));
    }
    for epoch in [2, -2, i32::MAX] {
        let astray = request.clone().with_session_epoch(epoch);
        assert_eq!(fetcher.call(&astray).await, Err(InvalidFetchSessionEpoch));
    }
    let by_name = fetcher.peer.call_at(BY_NAME, &request).await.unwrap();
    assert_eq!(by_name.error_code, FetchSessionTopicIdError.code());
    assert_eq!(fetcher.call(&request).await, Ok(vec![]));
    assert_eq!(fetcher.call(&request).await, Err(InvalidFetchSessionEpoch));
}

#[tokio::test]
async fn a_later_request_takes_the_session_from_one_that_waits() {
    let (broker, mut other) = start(&[]).await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_ID).await;
    fetcher.fetch(ALL).await;
    let waiting = fetcher.next(&[]).with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let later = fetcher.next(&[]);
    let taken = async || other.call_at(BY_ID, &later).await.unwrap().error_code == 0;
    let (answer, ()) = tokio::join!(fetcher.call(&waiting), eventually("it is taken", taken));
    assert_eq!(answer, Err(InvalidFetchSessionEpoch));
}

#[tokio::test]
async fn a_forgotten_partition_is_left_out_and_forgetting_the_last_ends_the_session() {
    let (broker, mut producer) = start(&[]).await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_NAME).await;
    fetcher.fetch(ALL).await;
    put(&mut producer, 0, "a").await;
    put(&mut producer, 1, "b").await;
    let request = fetcher.forgetting(&[0, 2, 7]);
    assert_eq!(told(&fetcher.call(&request).await.unwrap()), ["1:b"]);
    assert_eq!(fetcher.fetch(&[(1, 1), (2, 0)]).await, ["2:"]);

    let (request, after) = (fetcher.forgetting(&[1, 2]), fetcher.next(&[]));
    assert_eq!((fetcher.call(&request).await, fetcher.id), (Ok(vec![]), 0));
    assert_eq!(fetcher.call(&after).await, Err(FetchSessionIdNotFound));
}

#[tokio::test]
async fn byte_limits_starve_no_partition() {
    let (broker, mut producer) = start(&[]).await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_ID).await;
    fetcher.fetch(ALL).await;
    for (partition, value) in (0..3).flat_map(|index| [(index, "a"), (index, "b")]) {
        put(&mut producer, partition, value).await;
    }
    let mut moved = Vec::new();
    let expected: [&[&str]; 6] =
        [&["0:a", "1:", "2:"], &["1:a"], &["2:a"], &["0:b"], &["1:b"], &["2:b"]];
    for (turn, expected) in (0..).zip(expected) {
        let request = fetcher.next(&moved).with_max_bytes(1);
        assert_eq!(told(&fetcher.call(&request).await.unwrap()), expected);
        moved = vec![(turn % 3, i64::from(turn / 3 + 1))];
    }
}

#[tokio::test]
async fn a_recreated_topic_is_followed_by_its_name_and_not_by_its_old_id() {
    let (broker, mut producer) = start(&[]).await;
    let mut by_name = Fetcher::new(broker.connect().await, BY_NAME).await;
    let mut by_id = Fetcher::new(broker.connect().await, BY_ID).await;
    for fetcher in [&mut by_name, &mut by_id] {
        fetcher.fetch(&[(0, 0)]).await;
        assert_eq!(fetcher.fetch(&[]).await, NOTHING);
    }
    producer.delete("t").await.unwrap();
    for _ in 0..2 {
        assert_eq!(by_name.fetch(&[]).await, ["0:UnknownTopicOrPartition"]);
    }
    producer.create(creatable("t")).await.unwrap();
    assert_eq!(by_name.fetch(&[]).await, ["0:"]);
    assert_eq!(by_name.fetch(&[]).await, NOTHING);
    put(&mut producer, 0, "new").await;
    assert_eq!(by_name.fetch(&[]).await, ["0:new"]);
    assert_eq!(by_id.fetch(&[]).await, ["0:UnknownTopicId"]);

    let mut request = by_id.forgetting(&[0]);
    request.topics = Fetcher::new(producer, BY_ID).await.next(&[(0, 0)]).topics;
    assert_eq!(told(&by_id.call(&request).await.unwrap()), ["0:new"]);
}

#[tokio::test]
async fn with_no_slot_free_a_consumer_is_served_without_a_session() {
    let (broker, _) = start(&[("max.incremental.fetch.session.cache.slots", "1")]).await;
    let mut first = Fetcher::new(broker.connect().await, BY_ID).await;
    let mut second = Fetcher::new(broker.connect().await, BY_ID).await;
    first.fetch(ALL).await;
    let opening = second.next(ALL);
    assert_eq!((second.call(&opening).await.unwrap().len(), second.id), (3, 0));

    let closing = first.next(&[(0, 0)]).with_session_epoch(-1);
    assert_eq!((first.call(&closing).await.unwrap().len(), first.id), (1, 0));
    second.call(&opening).await.unwrap();
    assert_ne!(second.id, 0);
}

#[tokio::test]
async fn a_session_that_outgrows_the_memory_for_all_is_closed() {
    let (broker, _) = start(&[]).await;
    let mut fetcher = Fetcher::new(broker.connect().await, BY_NAME).await;
    fetcher.fetch(ALL).await;
    let mut request = fetcher.next(&(0..5000).map(|index| (index, 0)).collect::<Vec<_>>());
    request.topics[0].topic = name(&"n".repeat(30_000));
    assert_eq!(fetcher.call(&request).await, Err(FetchSessionIdNotFound));
    let after = fetcher.next(&[]);
    assert_eq!(fetcher.call(&after).await, Err(FetchSessionIdNotFound));
    let opening = request.with_session_epoch(0);
    assert_eq!((fetcher.call(&opening).await.unwrap().len(), fetcher.id), (5000, 0));
}

#[tokio::test]
async fn a_consumer_that_read_past_the_end_of_an_epoch_is_told_where_it_ends() {
    let (broker, mut producer) = start(&[]).await;
    put(&mut producer, 0, "a").await;
    let epoch = producer.describe().await.partitions[0].leader_epoch.0;
    let ask = async |offset, last_epoch| {
        let mut request =
            fetch_request("t", 0, offset).with_min_bytes(1).with_max_wait_ms(i32::MAX);
        request.topics[0].partitions[0].last_fetched_epoch = last_epoch;
        let data = broker.connect().await.fetch(&request).await;
        answer(data.error_code, (data.diverging_epoch.epoch, data.diverging_epoch.end_offset))
    };
    assert_eq!(ask(0, epoch).await, Ok((-1, -1)));
    assert_eq!(ask(5, epoch).await, Ok((epoch, 1)));
    assert_eq!(ask(0, epoch + 1).await, Err(OffsetOutOfRange));
}

#[tokio::test]
async fn a_node_that_does_not_lead_says_who_does_and_where() {
    let cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1, 2]]).await;
    let epoch = cluster.in_sync("t", 0).await.leader_epoch.0;
    for node in [2, 3] {
        let mut fetcher = Fetcher::new(cluster.connect(node).await, BY_ID).await;
        let request = fetcher.next(&[(0, 0)]);
        let response = fetcher.peer.call_at(BY_ID, &request).await.unwrap();
        let [endpoint] = &response.node_endpoints[..] else { panic!("{response:?}") };
        let address = format!("{}:{}", endpoint.host.as_str(), endpoint.port);
        assert_eq!(Peer::connect(address.parse().unwrap()).await.offset_at(-1).await, 0);
        let data = partitions(response).remove(0);
        assert_eq!(data.error_code, NotLeaderOrFollower.code());
        assert_eq!((data.current_leader.leader_id.0, data.current_leader.leader_epoch), (1, epoch));
        let older = fetcher.peer.call_at(15, &request).await.unwrap();
        assert_eq!(partitions(older)[0].current_leader.leader_id.0, -1);
    }
}

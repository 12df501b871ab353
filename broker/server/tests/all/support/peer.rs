//! A client, with short names for what most tests ask. They mean partition 0 of `t` unless they say.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, ListOffsetsRequest, ProduceRequest,
    ProduceResponse, TopicName,
};
use weirlog_pipeline::TopicSpec;
use weirlog_server::admin::{
    self, Apply, Describe, FillState, FillStatus, Manner, PartitionStatus, TopicReport,
};
use weirlog_wire::Client;

use super::{eventually, records};

/// The last version of Produce and of Fetch that takes a topic's name.
pub const BY_NAME: i16 = 12;

pub type Answer<T> = Result<T, ResponseError>;

pub fn answer<T>(code: i16, value: T) -> Answer<T> {
    ResponseError::try_from_code(code).map_or(Ok(value), Err)
}

pub fn name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

pub fn produce_request(acks: i16, batch: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(batch));
    let topic =
        TopicProduceData::default().with_name(name("t")).with_partition_data(vec![partition]);
    ProduceRequest::default().with_acks(acks).with_timeout_ms(20_000).with_topic_data(vec![topic])
}

pub fn base_offset(response: ProduceResponse) -> Answer<i64> {
    let partition = &response.responses[0].partition_responses[0];
    answer(partition.error_code, partition.base_offset)
}

pub fn fetch_request(topic: &str, partition: i32, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(i32::MAX);
    let topic = FetchTopic::default().with_topic(name(topic)).with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

pub fn offsets_request(timestamp: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default().with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default().with_name(name("t")).with_partitions(vec![partition]);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

pub fn creatable(topic: &str) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(1)
        .with_replication_factor(1)
}

pub struct Peer(pub Client);

impl Deref for Peer {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl DerefMut for Peer {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.0
    }
}

impl Peer {
    pub async fn connect(address: SocketAddr) -> Peer {
        Peer(Client::connect(&address.to_string(), "test").await.unwrap())
    }

    /// Produces with `acks=all`.
    pub async fn produce(&mut self, batch: Bytes) -> Answer<i64> {
        self.send(batch).await;
        self.acknowledgement().await
    }

    pub async fn send(&mut self, batch: Bytes) {
        self.send_at(BY_NAME, &produce_request(-1, batch)).await.unwrap();
    }

    pub async fn acknowledgement(&mut self) -> Answer<i64> {
        base_offset(self.receive::<ProduceRequest>(BY_NAME).await.unwrap())
    }

    /// Produces as a client does: again and again while the error is retriable.
    pub async fn insist(&mut self, batch: Bytes) -> i64 {
        let mut outcome = Ok(-1);
        eventually("the batch is taken", async || {
            outcome = self.produce(batch.clone()).await;
            !outcome.is_err_and(|error| error.is_retriable())
        })
        .await;
        outcome.unwrap()
    }

    pub async fn fetch(&mut self, request: &FetchRequest) -> PartitionData {
        self.call_at(BY_NAME, request).await.unwrap().responses.remove(0).partitions.remove(0)
    }

    /// Every record of a partition, with its offset.
    pub async fn read(&mut self, topic: &str, partition: i32) -> Vec<(i64, String)> {
        let mut found: Vec<(i64, String)> = Vec::new();
        loop {
            let next = found.last().map_or(0, |(offset, _)| offset + 1);
            let data = self.fetch(&fetch_request(topic, partition, next)).await;
            answer(data.error_code, ()).unwrap();
            if next == data.high_watermark {
                return found;
            }
            let more = records(&data.records.unwrap());
            assert!(!more.is_empty(), "a fetch below the end gives a record");
            found.extend(more);
        }
    }

    pub async fn values(&mut self, topic: &str, partition: i32) -> Vec<String> {
        self.read(topic, partition).await.into_iter().map(|(_, value)| value).collect()
    }

    pub async fn offset_at(&mut self, timestamp: i64) -> i64 {
        let response = self.call(&offsets_request(timestamp)).await.unwrap();
        let partition = &response.topics[0].partitions[0];
        answer(partition.error_code, partition.offset).unwrap()
    }

    pub async fn create(&mut self, topic: CreatableTopic) -> Answer<()> {
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        answer(self.call(&request).await.unwrap().topics[0].error_code, ())
    }

    pub async fn delete(&mut self, topic: &str) -> Answer<()> {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]);
        answer(self.call_at(5, &request).await.unwrap().responses[0].error_code, ())
    }

    pub async fn delete_records(&mut self, partition: i32, offset: i64) -> Answer<i64> {
        let partition =
            DeleteRecordsPartition::default().with_partition_index(partition).with_offset(offset);
        let topic =
            DeleteRecordsTopic::default().with_name(name("t")).with_partitions(vec![partition]);
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]);
        let result = self.call(&request).await.unwrap().topics.remove(0).partitions.remove(0);
        answer(result.error_code, result.low_watermark)
    }

    pub async fn apply(&mut self, topic: TopicSpec) -> Result<(), admin::Error> {
        admin::call(
            self,
            &Apply { topics: vec![topic], manner: Manner { force: true, ..Manner::default() } },
        )
        .await
        .map(drop)
    }

    pub async fn describe(&mut self) -> TopicReport {
        admin::call(self, &Describe { topic: Some("t".into()) }).await.unwrap().remove(0)
    }

    pub async fn status(&mut self) -> PartitionStatus {
        self.describe().await.partitions.remove(0).status.unwrap()
    }

    pub async fn is_filled(&mut self) -> bool {
        let state = admin::call(self, &FillStatus { topic: "t".into() }).await;
        matches!(state, Ok(FillState::Over { .. }))
    }

    pub async fn filled(&mut self) {
        eventually("the fill is over", async || self.is_filled().await).await;
    }

    /// Waits until the outbox is empty.
    pub async fn delivered(&mut self) {
        eventually("all is delivered", async || self.status().await.undelivered_parcels == 0).await;
    }
}

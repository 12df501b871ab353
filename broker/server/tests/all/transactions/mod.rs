//! Transactions. The helpers mean partition 0 of `t`, unless they say.

mod failover;
mod offsets;
mod pipelines;
mod reading;
mod stragglers;

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::*;
use weirlog_pipeline::TopicSpec;
use weirlog_records::{Batch, Codec, ProducerEpoch, ProducerStamp, Sequence};

use crate::support::*;

const ONE_PARTITION_EACH: [(&str, &str); 2] =
    [("transaction.state.log.num.partitions", "1"), ("offsets.topic.num.partitions", "1")];
const LONG_MS: i32 = 600_000;

/// A transactional producer. It follows KIP-890 if it `bumps` its epoch.
#[derive(Clone)]
struct Writer {
    id: TransactionalId,
    bumps: bool,
    producer: ProducerId,
    epoch: i16,
    sequence: i32,
}

async fn start(settings: &[(&str, &str)], topic: TopicSpec) -> (Broker, Peer) {
    let broker = Broker::start(&[&ONE_PARTITION_EACH, settings].concat(), &[topic]).await;
    let peer = broker.connect().await;
    (broker, peer)
}

/// Asks as a client does: again and again while the error is retriable.
async fn patiently<T>(mut ask: impl AsyncFnMut() -> Answer<T>) -> Answer<T> {
    let mut outcome = Err(UnknownServerError);
    eventually("there is an answer", async || {
        outcome = ask().await;
        !outcome.as_ref().is_err_and(|it| it.is_retriable() || *it == ConcurrentTransactions)
    })
    .await;
    outcome
}

fn committed_fetch(topic: &str, partition: i32, offset: i64) -> FetchRequest {
    fetch_request(topic, partition, offset).with_isolation_level(1)
}

impl Writer {
    fn batch(&mut self, values: &[&str]) -> Bytes {
        let stamp = ProducerStamp {
            id: weirlog_records::ProducerId(self.producer.0),
            epoch: ProducerEpoch(self.epoch),
            sequence: Sequence(self.sequence),
        };
        self.sequence += values.len() as i32;
        let bytes = build(values, Codec::None, Some(stamp), 1000);
        Batch::parse(&bytes).unwrap().into_transactional().to_vec().into()
    }

    /// Sends a batch once, and adds no partition first.
    async fn send(&self, peer: &mut Peer, batch: &Bytes) -> Answer<i64> {
        let request =
            produce_request(-1, batch.clone()).with_transactional_id(Some(self.id.clone()));
        base_offset(peer.call_at(if self.bumps { 12 } else { 11 }, &request).await.unwrap())
    }

    async fn add(&self, peer: &mut Peer) -> Answer<()> {
        let topic =
            AddPartitionsToTxnTopic::default().with_name(name("t")).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let topics = peer.call_at(3, &request).await.unwrap().results_by_topic_v3_and_below;
        answer(topics[0].results_by_partition[0].partition_error_code, ())
    }

    async fn write(&mut self, peer: &mut Peer, values: &[&str]) -> i64 {
        if !self.bumps {
            patiently(async || self.add(peer).await).await.unwrap();
        }
        let batch = self.batch(values);
        patiently(async || self.send(peer, &batch).await).await.unwrap()
    }

    async fn end(&mut self, peer: &mut Peer, commits: bool) -> Answer<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer)
            .with_producer_epoch(self.epoch)
            .with_committed(commits);
        let version = if self.bumps { 5 } else { 4 };
        let end = async || {
            let response = peer.call_at(version, &request).await.unwrap();
            answer(response.error_code, response)
        };
        let response = patiently(end).await?;
        if self.bumps {
            (self.epoch, self.sequence) = (response.producer_epoch, 0);
        }
        Ok(())
    }

    /// Ends its transaction, and waits for the markers.
    async fn finish(&mut self, peer: &mut Peer, commits: bool) {
        self.end(peer, commits).await.unwrap();
        self.until(peer, if commits { "CompleteCommit" } else { "CompleteAbort" }).await;
    }

    async fn until(&self, peer: &mut Peer, state: &str) {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![self.id.clone()]);
        eventually(state, async || {
            peer.call(&request).await.unwrap().transaction_states[0].transaction_state.as_str()
                == state
        })
        .await;
    }
}

impl Peer {
    async fn transaction_coordinator(&mut self) -> i32 {
        let request = FindCoordinatorRequest::default().with_key("a".into()).with_key_type(1);
        let find = async || {
            let response = self.call_at(3, &request).await.unwrap();
            answer(response.error_code, response.node_id.0)
        };
        patiently(find).await.unwrap()
    }

    async fn writer(&mut self, id: &str, bumps: bool, timeout_ms: i32) -> Writer {
        self.transaction_coordinator().await;
        let id = TransactionalId(id.to_owned().into());
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(id.clone()))
            .with_transaction_timeout_ms(timeout_ms);
        let init = async || {
            let response = self.call(&request).await.unwrap();
            answer(response.error_code, (response.producer_id, response.producer_epoch))
        };
        let (producer, epoch) = patiently(init).await.unwrap();
        Writer { id, bumps, producer, epoch, sequence: 0 }
    }

    /// What one `read_committed` fetch gives: the values, and the first offsets of the aborts.
    async fn stable(&mut self, offset: i64) -> (Vec<String>, Vec<i64>) {
        let data = self.fetch(&committed_fetch("t", 0, offset)).await;
        answer(data.error_code, ()).unwrap();
        let values = records(&data.records.unwrap_or_default()).into_iter().map(|(_, value)| value);
        let aborts = data.aborted_transactions.into_iter().flatten();
        (values.collect(), aborts.map(|abort| abort.first_offset).collect())
    }

    async fn last_stable_offset(&mut self) -> i64 {
        let response = self.call(&offsets_request(-1).with_isolation_level(1)).await.unwrap();
        let partition = &response.topics[0].partitions[0];
        answer(partition.error_code, partition.offset).unwrap()
    }
}

//! Retention, compaction, DeleteRecords and LogAppendTime.

use std::time::SystemTime;

use bytes::Bytes;
use kafka_protocol::ResponseError::{OffsetOutOfRange, PolicyViolation, UnknownTopicOrPartition};
use weirlog_log::disk::Operation;
use weirlog_pipeline::TopicSpec;
use weirlog_records::{Batch, BatchBuilder, Codec, Offset, Timestamp, encode_body};

use crate::support::*;

const EAGER: [(&str, &str); 3] = [
    ("log.cleaner.backoff.ms", "20"),
    ("log.retention.check.interval.ms", "20"),
    EAGER_CHECKPOINTS,
];
const COMPACT_AT_ONCE: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1"), ("delete.retention.ms", "0")];
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn with(mut topic: TopicSpec, settings: &[(&str, &str)]) -> TopicSpec {
    topic.settings.extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
    topic
}

/// A batch of `key=value` records, in which a bare key is a tombstone. A value is the whole text.
fn table(rows: &[impl AsRef<str>], codec: Codec) -> Bytes {
    let mut builder = BatchBuilder::default();
    for (index, row) in (0..).zip(rows.iter().map(AsRef::as_ref)) {
        let (key, value) =
            row.split_once('=').map_or((row, None), |(key, _)| (key, Some(row.as_bytes())));
        let mut body = Vec::new();
        encode_body(&mut body, Some(key.as_bytes()), value, std::iter::empty());
        builder.push(Offset(index), Timestamp(now_ms()), &body);
    }
    builder.finish(codec, None).unwrap().to_vec().into()
}

impl Peer {
    /// Every record from the start on, as `offset:value`, or `offset:key` for a tombstone.
    async fn rows(&mut self) -> Vec<String> {
        let (mut next, mut rows) = (self.offset_at(EARLIEST).await, Vec::new());
        loop {
            let data = self.fetch(&fetch_request("t", 0, next)).await;
            answer(data.error_code, ()).unwrap();
            if next == data.high_watermark {
                return rows;
            }
            let bytes = data.records.unwrap();
            let batch = Batch::parse(&bytes).unwrap();
            for record in batch.records(&mut Vec::new(), usize::MAX).unwrap().map(Result::unwrap) {
                let offset = batch.header().base_offset.0 + i64::from(record.offset_delta);
                let text = str::from_utf8(record.body.value.or(record.body.key).unwrap()).unwrap();
                rows.extend((offset >= next).then(|| format!("{offset}:{text}")));
            }
            next = batch.header().last_offset().0 + 1;
        }
    }

    async fn expect_rows(&mut self, rows: &[impl AsRef<str>]) {
        let rows: Vec<_> = rows.iter().map(AsRef::as_ref).collect();
        eventually(&format!("the log is {rows:?}"), async || self.rows().await == rows).await;
    }
}

#[tokio::test]
async fn deleted_records_are_out_of_range_by_offset_and_by_time_and_stay_so() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["a", "b", "c"])).await.unwrap();
    assert_eq!(peer.delete_records(0, 4).await, Err(OffsetOutOfRange));
    assert_eq!(peer.delete_records(0, -2).await, Err(OffsetOutOfRange));
    assert_eq!(peer.delete_records(1, 0).await, Err(UnknownTopicOrPartition));
    assert_eq!(peer.delete_records(0, 2).await, Ok(2));
    assert_eq!(peer.delete_records(0, 1).await, Ok(2));

    let broker = broker.power_cut(0).await;
    let mut peer = broker.connect().await;
    assert_eq!(peer.fetch(&fetch_request("t", 0, 1)).await.error_code, OffsetOutOfRange.code());
    assert_eq!((peer.offset_at(0).await, peer.rows().await), (2, vec!["2:c".to_owned()]));

    assert_eq!(peer.delete_records(0, LATEST).await, Ok(3));
    eventually("the file has gone", async || peer.status().await.size_bytes == 0).await;
    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    assert_eq!((peer.offset_at(EARLIEST).await, peer.offset_at(LATEST).await), (3, 3));
    assert_eq!(peer.produce(batch(&["d"])).await, Ok(3));
    assert_eq!(peer.rows().await, ["3:d"]);
}

#[tokio::test]
async fn records_of_a_topic_that_is_only_compacted_cannot_be_deleted_and_do_not_expire() {
    let settings =
        [("cleanup.policy", "compact"), ("retention.ms", "0"), ("max.compaction.lag.ms", "1")];
    let broker = Broker::start(&EAGER, &[with(plain(), &settings)]).await;
    let mut peer = broker.connect().await;
    peer.produce(table(&["a=1", "b=1", "b=2"], Codec::None)).await.unwrap();
    assert_eq!(peer.delete_records(0, 1).await, Err(PolicyViolation));
    peer.expect_rows(&["0:a=1", "2:b=2"]).await;
}

#[tokio::test]
async fn segments_expire_from_the_front_by_their_newest_record() {
    let hour_ms = 3_600_000;
    let topic = with(plain(), &[("retention.ms", "3600000"), ("segment.bytes", "1048576")]);
    let broker = Broker::start(&EAGER, &[with(topic.clone(), &[("retention.ms", "-1")])]).await;
    let mut peer = broker.connect().await;
    let filler = "x".repeat(600_000);
    for age_ms in [3 * hour_ms, 2 * hour_ms, 0, 2 * hour_ms] {
        peer.produce(build(&[&filler], Codec::None, None, now_ms() - age_ms)).await.unwrap();
    }
    peer.apply(topic).await.unwrap();
    eventually("two files are left", async || broker.count_files("t-0", ".log") == 2).await;
    assert_eq!((peer.offset_at(EARLIEST).await, peer.rows().await.len()), (2, 2));
}

#[tokio::test]
async fn retention_by_size_leaves_at_least_that_much() {
    let topic = with(plain(), &[("retention.bytes", "1300000"), ("segment.bytes", "1048576")]);
    let broker = Broker::start(&EAGER, &[topic]).await;
    let (mut peer, filler) = (broker.connect().await, "x".repeat(600_000));
    for _ in 0..6 {
        peer.produce(build(&[&filler], Codec::None, None, now_ms())).await.unwrap();
    }
    eventually("three files are left", async || broker.count_files("t-0", ".log") == 3).await;
    assert_eq!(peer.offset_at(EARLIEST).await, 3);
}

#[tokio::test]
async fn a_consumer_that_has_caught_up_stays_in_range_when_all_expires_behind_a_hole() {
    let broker = Broker::start(&EAGER, &[with(piped(), &[("retention.ms", "1")])]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["0a", "drop", "drop"])).await.unwrap();
    eventually("it has expired", async || peer.status().await.size_bytes == 0).await;
    let data = peer.fetch(&fetch_request("t", 0, 1)).await;
    assert_eq!((data.error_code, data.log_start_offset, data.high_watermark), (0, 1, 1));
}

#[tokio::test]
async fn deleting_all_records_frees_a_segment_that_ends_in_a_hole() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["0a", "drop", "drop"])).await.unwrap();
    assert_eq!(peer.delete_records(0, LATEST).await, Ok(1));
    eventually("the file has gone", async || peer.status().await.size_bytes == 0).await;
    assert_eq!(peer.produce(batch(&["0b"])).await, Ok(3));
    assert_eq!(peer.rows().await, ["3:0b"]);
}

#[tokio::test]
async fn ids_and_sequences_outlive_their_records_and_a_restart() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    peer.produce(stamped(0, 0, &["0a", "0b"])).await.unwrap();
    peer.delete_records(0, LATEST).await.unwrap();
    eventually("the file has gone", async || peer.status().await.size_bytes == 0).await;

    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    assert_eq!(peer.produce(stamped(0, 0, &["0a", "0b"])).await, Ok(0));
    assert_eq!(peer.produce(batch(&["0b", "0c"])).await, Ok(2));
    assert_eq!(peer.rows().await, ["3:0c"]);

    // With its id file lost and no other replica to ask, it waits to be told to go on without those.
    let broker = broker.restart(|dir| std::fs::remove_file(dir.join("ids.redb")).unwrap()).await;
    let mut peer = broker.connect().await;
    let why = peer.describe().await.partitions.remove(0).status.unwrap_err();
    assert!(why.contains("ids.redb has lost the ids of offsets 0 to 2"), "{why}");
    assert!(peer.produce(batch(&["0a"])).await.unwrap_err().is_retriable());
    // It still has the ids in its journal.
    peer.set(T, "unclean.leader.election.enable", "true").await;
    peer.insist(batch(&["0c", "0d"])).await;
    assert_eq!(peer.rows().await, ["3:0c", "5:0d"]);
}

#[tokio::test]
async fn a_write_with_undelivered_records_stays_on_disk_until_they_have_landed() {
    let broker = Broker::start(&EAGER, &[piped()]).await;
    let mut peer = broker.connect().await;
    broker.fail(Operation::Write, "dead-0");
    peer.produce(batch(&["bad", "0a"])).await.unwrap();
    assert_eq!(peer.delete_records(0, LATEST).await, Ok(2));
    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    assert!(peer.status().await.size_bytes > 0);

    broker.heal();
    eventually("the file has gone", async || peer.status().await.size_bytes == 0).await;
    assert_eq!(peer.values("dead", 0).await, ["bad"]);
}

#[tokio::test]
async fn compaction_keeps_the_last_of_each_key_at_its_offset_in_its_codec() {
    for codec in [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let broker = Broker::start(&EAGER, &[with(plain(), &COMPACT_AT_ONCE)]).await;
        let mut peer = broker.connect().await;
        peer.produce(table(&["a=1", "b=1", "c=1", "d=1"], codec)).await.unwrap();
        peer.produce(table(&["a=2", "d", "a=3"], codec)).await.unwrap();
        peer.expect_rows(&["1:b=1", "2:c=1", "6:a=3"]).await;
        let bytes = peer.fetch(&fetch_request("t", 0, 0)).await.records.unwrap();
        assert_eq!(Batch::parse(&bytes).unwrap().header().codec(), Ok(codec));

        let broker = broker.restart(|_| {}).await;
        let mut peer = broker.connect().await;
        assert_eq!(peer.produce(table(&["b=2"], codec)).await, Ok(7), "a pass takes no offset");
        peer.expect_rows(&["2:c=1", "6:a=3", "7:b=2"]).await;
    }
}

#[tokio::test]
async fn a_tombstone_stays_for_its_retention_and_for_as_long_as_it_is_the_last_record() {
    let topic = with(plain(), &COMPACT_AT_ONCE);
    let patient = with(topic.clone(), &[("delete.retention.ms", "3600000")]);
    let broker = Broker::start(&EAGER, &[patient]).await;
    let mut peer = broker.connect().await;
    peer.produce(table(&["a=1", "a", "b=1"], Codec::None)).await.unwrap();
    peer.expect_rows(&["1:a", "2:b=1"]).await;
    peer.produce(table(&["b"], Codec::None)).await.unwrap();
    peer.expect_rows(&["1:a", "3:b"]).await;

    peer.apply(topic).await.unwrap();
    peer.expect_rows(&["3:b"]).await;
    peer.produce(table(&["c=1"], Codec::None)).await.unwrap();
    peer.expect_rows(&["4:c=1"]).await;
}

#[tokio::test]
async fn neither_the_active_segment_nor_one_younger_than_the_least_lag_is_compacted() {
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.bytes", "1048576"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let topic = with(plain(), &settings);
    let young = with(topic.clone(), &[("min.compaction.lag.ms", "3600000")]);
    let witness = TopicSpec { name: "witness".into(), ..with(plain(), &[("retention.ms", "1")]) };
    let broker = Broker::start(&EAGER, &[young, witness]).await;
    let (mut peer, row) = (broker.connect().await, format!("a={}", "x".repeat(400_000)));
    for _ in 0..6 {
        peer.produce(table(&[&row], Codec::None)).await.unwrap();
    }
    // Each record of the witness that expires shows that the cleaner has been round again.
    for expired in 1..=3 {
        let mut request = produce_request(-1, batch(&["old"]));
        request.topic_data[0].name = name("witness");
        peer.call_at(BY_NAME, &request).await.unwrap();
        let from_start = fetch_request("witness", 0, expired - 1);
        eventually("it has expired", async || peer.fetch(&from_start).await.error_code != 0).await;
    }
    assert_eq!(peer.rows().await.len(), 6);

    peer.apply(topic).await.unwrap();
    let rows = [3, 4, 5].map(|offset| format!("{offset}:{row}"));
    eventually("the sealed segments are compacted", async || peer.rows().await == rows).await;
}

#[tokio::test]
async fn more_keys_than_fit_in_memory_are_compacted_in_several_passes() {
    let settings = [&EAGER[..], &[("log.cleaner.dedupe.buffer.size", "1024")]].concat();
    let broker = Broker::start(&settings, &[with(plain(), &COMPACT_AT_ONCE)]).await;
    let mut peer = broker.connect().await;
    let rows: Vec<_> = (0..400).map(|at| format!("k{}={at}", at % 150)).collect();
    peer.produce(table(&rows, Codec::Lz4)).await.unwrap();
    let last: Vec<_> = (250..400).map(|at| format!("{at}:{}", rows[at])).collect();
    peer.expect_rows(&last).await;
}

#[tokio::test]
async fn a_compacted_topic_with_a_pipeline_sheds_its_journal_and_keeps_its_ids() {
    let broker = Broker::start(&EAGER, &[with(piped(), &COMPACT_AT_ONCE)]).await;
    let mut peer = broker.connect().await;
    peer.produce(table(&["0a=1", "drop=1", "0a=2", "drop=2"], Codec::None)).await.unwrap();
    peer.expect_rows(&["2:0a=2"]).await;
    eventually("only the empty segment has a journal", async || {
        broker.count_files("t-0", ".journal") == 1
    })
    .await;

    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    peer.produce(table(&["0a=1", "0b=1"], Codec::None)).await.unwrap();
    peer.expect_rows(&["2:0a=2", "5:0b=1"]).await;
}

#[tokio::test]
async fn a_replica_that_missed_a_tombstone_or_was_wiped_copies_the_compacted_records_and_the_ids() {
    for is_wiped in [false, true] {
        let mut cluster = Cluster::start(&EAGER).await;
        cluster.place("t", &[&[1, 2, 3]]).await;
        let only_dedup = piped_with(|spec| spec.dead_letter = None);
        let topic = TopicSpec { partitions: Some(1), ..only_dedup };
        cluster.apply(with(topic, &COMPACT_AT_ONCE)).await;
        let mut peer = cluster.led_by(1).await;
        peer.insist(table(&["a=1", "b=1", "c=1", "c=2"], Codec::None)).await;
        eventually("it is compacted", async || !cluster.node(2).holds("t-0", "c=1")).await;
        if is_wiped {
            cluster.wipe(2)
        } else {
            cluster.kill(2)
        }
        peer.insist(table(&["a", "d=1"], Codec::None)).await;
        peer.expect_rows(&["1:b=1", "3:c=2", "5:d=1"]).await;

        cluster.run(&[2]).await;
        cluster.until(("t", 0), "it is back in sync", |it| it.isr.len() == 3).await;
        assert!(!cluster.node(2).holds("t-0", "a=1"));
        cluster.shut_down(1);
        let mut peer = cluster.led_by(2).await;
        peer.insist(table(&["a=1", "e=1"], Codec::None)).await;
        assert_eq!(peer.rows().await, ["1:b=1", "3:c=2", "5:d=1", "7:e=1"]);
    }
}

#[tokio::test]
async fn log_append_time_replaces_any_time_of_the_producer_and_a_retry_gets_the_first() {
    for topic in [plain(), piped()] {
        let broker =
            Broker::start(&[], &[with(topic, &[("message.timestamp.type", "LogAppendTime")])])
                .await;
        let (mut peer, before_ms) = (broker.connect().await, now_ms());
        let mut send = async |batch| {
            let mut response = peer.call_at(BY_NAME, &produce_request(-1, batch)).await.unwrap();
            response.responses.remove(0).partition_responses.remove(0).log_append_time_ms
        };
        let first_ms = send(stamped(0, 0, &["0a", "drop"])).await;
        assert!((before_ms..=now_ms()).contains(&first_ms));
        eventually("the clock moves on", async || now_ms() > first_ms).await;
        assert_eq!(send(stamped(0, 0, &["0a", "drop"])).await, first_ms);
        let second_ms = send(build(&["0b"], Codec::Gzip, None, i64::MAX / 2)).await;
        assert!((first_ms + 1..=now_ms()).contains(&second_ms));

        let bytes = peer.fetch(&fetch_request("t", 0, 0)).await.records.unwrap();
        let header = *Batch::parse(&bytes).unwrap().header();
        assert_eq!((header.has_log_append_time(), header.max_timestamp.0), (true, first_ms));
        assert_eq!((peer.offset_at(first_ms).await, peer.offset_at(second_ms).await), (0, 2));
    }
}
